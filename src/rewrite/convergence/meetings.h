// Keeps the lanes of a warp together across a suspension.
//
// Lanes that part at a branch wait for each other at a *meeting point*: where two paths join, or at a loop's
// exit. A suspended lane exits, which releases those that wait for it. So a meeting point that lanes can
// reach from a poll gets a *hold*, a poll of its own, and the lanes that waited there suspend too.
//
// The way back (resume.h) leads all of them to the meeting point's *gate*, the last block that they passed
// together. From there the held lanes go straight to the meeting point, and wait again.
//
//   if (i < n) {                   gate:  if (resuming) goto loop, or goto met;
//     do { ... } while (c);   ->          if (i < n) {
//   }                              loop:    do { ...; poll; } while (c);
//   m = activemask;                       }
//                                  met:   if (slice is over && !excused) suspend, to resume at met;
//                                         m = activemask;
//
// The lanes of a warp that resume at its earliest safepoint have nobody to wait for. They are *excused* from
// their hold, so that even a slice of no length makes progress.
//
// ptxas alone decides where lanes really meet, so every place where it might gets a hold. Where lanes can
// also leave by an `exit`, ptxas chooses one place, and prefers a place with a collective. So the meeting
// point gets an *anchor*, which is `__syncwarp(__activemask())` and waits for nobody. masked_waits.h says
// where it must.
//
// A lane that spins on another makes progress as it does natively, since its loop yields. The released lanes
// get past their hold only in a slice that is not over yet, so SlicePlan lengthens a slice now and then
// (Manifest::holds_may_block).
#pragma once

#include "rewrite/frame/endings.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// Gives each loop one block that leads into it from outside, which can be the gate of its exits.
void add_preheaders(SlicedKernel& kernel);

// Adds the holds and fills in SlicedKernel::gates. Call it once the kernel's divergent blocks are known.
OrRefusal<void> hold_meetings(SlicedKernel& kernel, const Endings& endings);

// Call this after the guards are placed, which would take an anchor for one of the program's collectives.
void add_anchors(SlicedKernel& kernel);

// Returns true if a loop, a barrier or a collective might wait for a lane that is held.
bool holds_may_block(const SlicedKernel& kernel, const Endings& endings);

}  // namespace longhaul::rewrite
