// This pass gives each of two nested loops a header of its own, where they share one.
//
// ptxas takes a back edge for that of an inner loop if the blocks that lead to it have only one way on, and
// makes lanes meet there. With one poll for all back edges, they would meet only at that poll.
//
//   head:  A; if (a) goto head;            outer:
//          B; if (b) goto head;      ->    head:  A; if (a) goto head;
//                                                 B; if (b) goto outer;
#pragma once

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

void separate_nested_loops(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
