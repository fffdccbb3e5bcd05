#include "rewrite/resume/epilogue.h"

#include "rewrite/ir/extract.h"
#include "rewrite/resume/batch.h"

namespace longhaul::rewrite {
namespace {

using protocol::BlockProgress;
using protocol::Record;
using protocol::SlotHeader;

// CUDA events around a chained launch would cost more than the launch, so the kernel times itself.
void stamp_end(const SlicedKernel& kernel, Builder& build) {
  const Value threshold = LONGHAUL_PARAMETER(kernel, build, stamp_after);
  build.when(build.compare("ne", threshold, 0), [&] {
    const Value elapsed = build.sub(build.special("%globaltimer_lo"), kernel.frame.start);
    const Value is_last =
        build.compare("eq", build.add(build.special("%ctaid.x"), 1), build.special("%nctaid.x"));
    build.when(build.bit_or(is_last, build.compare("ge", elapsed, threshold)), [&] {
      build.when(build.leads(build.active_lanes()), [&] {
        build.reduce("max", kernel.status(build, offsetof(protocol::Status, end)), elapsed);
      });
    });
  });
}

void open_slot(const SlicedKernel& kernel, const SavedState& state, Builder& build, const Value& record) {
  // The fence below makes the closed counter visible before any thread exits suspended.
  kernel.change_work_counter(build, "or", protocol::kClosed);
  const Value next = build.atomic("add", kernel.status(build, offsetof(protocol::Status, slots)), {1});
  const Value index = build.select(build.compare("ne", LONGHAUL_PARAMETER(kernel, build, keeps_places), 0),
                                   build.special("%ctaid.x"), next);
  build.trap_if(build.compare("ge", index, LONGHAUL_PARAMETER(kernel, build, slot_count)));
  const Value slot = state.slot_address(build, Transfer::Save, index);
  build.store(field_of(slot, offsetof(SlotHeader, ticket)),
              build.load(Type::U64, field_of(record, offsetof(Record, ticket)), true));
  build.store(field_of(slot, offsetof(SlotHeader, shared_saved)), 0);
  const Value progress = state.block_progress_address(build, Transfer::Save, index);
  for (const std::size_t offset : {0, 8}) build.store(field_of(progress, offset), Value(0).as(Type::U64));
  // The resume words are cleared two at a time, and the slot is padded for that.
  build.count(0, threads_in_block(build), 2, [&](const Value& thread) {
    build.store(resume_word_of(build, slot, thread), Value(0).as(Type::U64));
  });
  build.fence("gl");
  build.atomic("exch", field_of(record, offsetof(Record, slot)), {build.add(index, protocol::kFirstSlot)});
}

// The first warp to ask opens the block's slot, and the others wait for it. Only one lane of each asks, and
// the rest meet it again before they wait, since before Volta a lane cannot wait for another of its warp.
Value find_slot(const SlicedKernel& kernel, const SavedState& state, Builder& build) {
  const Value record = record_address(kernel, build);
  const Place claim = field_of(record, offsetof(Record, slot));
  build.when(build.leads(build.active_lanes()), [&] {
    const Value found = build.atomic("cas", claim, {protocol::kNoSlot, protocol::kSlotPending});
    build.when(build.compare("eq", found, protocol::kNoSlot),
               [&] { open_slot(kernel, state, build, record); });
  });
  build.synchronise_active_lanes();
  const BlockId wait = build.new_block();
  build.jump(wait);
  build.move_to(wait);
  const Value slot = build.load(Type::U32, claim, true);
  build.jump_if(build.compare("lt", slot, protocol::kFirstSlot), wait);
  build.fence("gl");
  return build.sub(slot, protocol::kFirstSlot);
}

// The digest is mixed once more, so that changes in two threads do not cancel out in the block's sum.
Value finish_digest(const SlicedKernel& kernel, Builder& build, bool batched) {
  const Value& digest = kernel.report.digest;
  add_to_digest(kernel, build, thread_in_block(build));
  if (batched) add_to_digest(kernel, build, kernel.frame.blocks_left);
  add_to_digest(kernel, build, build.shr(digest, 15));
  return build.compute(Type::U32, "xor", {"b32"}, {digest, build.shr(digest, 13)});
}

// Atomic additions to one address run one after another, so one lane adds for its warp.
void add_to_block_progress(const SlicedKernel& kernel, Builder& build, const Value& progress, bool batched) {
  const Report& report = kernel.report;
  const bool sums_lanes = kernel.module.sm() >= 80;
  Value digest = finish_digest(kernel, build, batched);
  const auto add_digest = [&] {
    build.reduce("add", field_of(progress, offsetof(BlockProgress, digest)), digest);
  };
  const Value lanes = build.active_lanes();
  if (sums_lanes) {
    digest = build.compute(Type::U32, "redux", {"sync", "add", "u32"}, {digest, lanes});
  } else {
    add_digest();
  }
  const Value knowing = build.ballot(build.compare("ge", report.fraction.as(Type::S32), 0), lanes);
  const Value speaker = build.lowest_lane(build.select(build.compare("ne", knowing, 0), knowing, lanes));
  build.when(build.compare("eq", build.special("%laneid"), speaker), [&] {
    const Value threads = build.popcount(lanes);
    const Value measured = build.popcount(knowing);
    const Value later = batched ? build.mul(build.sub(kernel.frame.blocks_left, 1), threads) : 0;
    const Value counts = build.fresh(Type::U64);
    build.from_words(counts, {build.add(threads, build.shl(measured, 16)),
                              build.add(report.may_end_sooner, build.shl(later, 16))});
    build.reduce("add", field_of(progress, offsetof(BlockProgress, threads)), counts);
    const Value weight = build.compute(Type::F32, "cvt", {"rn", "f32", "u32"}, {measured});
    build.reduce("add", field_of(progress, offsetof(BlockProgress, fractions)),
                 build.compute(Type::F32, "mul", {"rn", "f32"}, {report.fraction, weight}));
    if (sums_lanes) add_digest();
  });
}

void count_out(const SlicedKernel& kernel, Builder& build) {
  bool copies_asynchronously = false;
  for_each_instruction(kernel.function, [&](const Instruction& instruction) {
    copies_asynchronously = copies_asynchronously || instruction.opcode == "cp";
  });
  if (copies_asynchronously) build.emit("cp", {"async", "wait_all"}, {});
  build.fence("cta");
  // One lane adds for its warp. ptxas would arrange that in a kernel, but this code may move into a function.
  const Value lanes = build.active_lanes();
  build.when(build.leads(lanes), [&] {
    build.reduce("add", field_of(record_address(kernel, build), offsetof(Record, threads_gone)),
                 build.popcount(lanes));
  });
}

void save_shared_if_last(const SlicedKernel& kernel, const SavedState& state, Builder& build) {
  const Value claimed = build.copy(protocol::kNoSlot);
  build.when(build.leads(build.synchronise_active_lanes()), [&] {
    build.fence("gl");
    const Value record = record_address(kernel, build);
    const Value gone = build.load(Type::U32, field_of(record, offsetof(Record, threads_gone)), true);
    build.when(build.compare("eq", gone, threads_in_block(build)), [&] {
      build.assign(claimed,
                   build.atomic("exch", field_of(record, offsetof(Record, slot)), {protocol::kNoSlot}));
      build.fence("gl");
    });
  });
  // The lanes that run together with the one that claimed the slot share the copying.
  const Value lanes = build.synchronise_active_lanes();
  const Value claimant = build.ballot(build.compare("ne", claimed, protocol::kNoSlot), lanes);
  const Value published = build.from_lane(
      claimed, build.lowest_lane(build.select(build.compare("ne", claimant, 0), claimant, lanes)), lanes);
  build.when(build.compare("ne", published, protocol::kNoSlot), [&] {
    const Value slot = state.slot_address(build, Transfer::Save, build.sub(published, protocol::kFirstSlot));
    const Value rank = build.popcount(build.bit_and(lanes, build.special("%lanemask_lt")));
    state.move_shared(build, Transfer::Save, slot, rank, build.popcount(lanes));
    build.store(field_of(slot, offsetof(SlotHeader, shared_saved)), 1);
  });
}

}  // namespace

void add_epilogue(SlicedKernel& kernel, const SavedState& state, BlockId suspended) {
  kernel.function.blocks[kernel.finish].code.clear();
  Builder build(kernel.function, kernel.finish);
  if (state.mode().batched) {
    const BlockId done = build.new_block();
    advance_in_batch(kernel, build, state.mode().whole_warps, done);
    build.move_to(done);
  }
  stamp_end(kernel, build);

  if (state.has_shared()) count_out(kernel, build);
  // Until the slice is over no thread has suspended, and any that does will exit later than this one.
  const BlockId late = build.new_block();
  build.jump_if(kernel.slice_is_over(build), late);
  build.emit("ret", {}, {});

  const BlockId last_check = build.new_block();
  build.move_to(late);
  build.when(build.leads(build.active_lanes()),
             [&] { kernel.change_work_counter(build, "or", protocol::kClosed); });
  build.jump(last_check);

  build.move_to(last_check);
  if (state.has_shared()) save_shared_if_last(kernel, state, build);
  build.emit("exit", {}, {});

  kernel.function.blocks[suspended].code.clear();
  build.move_to(suspended);
  const Value& word = kernel.frame.resume_word;
  state.move_common(build, Transfer::Save);
  const Value index = find_slot(kernel, state, build);
  const Value slot = state.slot_address(build, Transfer::Save, index);
  build.store(resume_word_of(build, slot, thread_in_block(build)), word);
  add_to_block_progress(kernel, build, state.block_progress_address(build, Transfer::Save, index),
                        state.mode().batched);
  if (state.has_shared()) count_out(kernel, build);
  build.jump(last_check);
}

}  // namespace longhaul::rewrite
