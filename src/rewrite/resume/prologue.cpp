#include "rewrite/resume/prologue.h"

#include <algorithm>
#include <bit>

#include "rewrite/ir/edit.h"

namespace longhaul::rewrite {
namespace {

using protocol::SlotHeader;
using protocol::Status;

// The deciding thread passes these words to the others.
enum Message : std::uint8_t { kBlockX, kBlockY, kBlockZ, kBlocks, kStart, kWorkIndex, kMessageWords };
constexpr std::uint32_t kMessageBytes = 4 * kMessageWords;

// Returns a shared variable that can hold the message. If the program has none, it is in dynamic shared
// memory.
ptx::Variable borrow_scratch(ptx::Module& module) {
  ptx::Variable* best = nullptr;
  for (ptx::Variable& variable : module.variables) {
    if (variable.space != Space::Shared || variable.bytes() < kMessageBytes) continue;
    if (best == nullptr || variable.effective_alignment() > best->effective_alignment()) best = &variable;
  }
  if (best != nullptr) {
    best->alignment = std::max(best->effective_alignment(), 4U);
    return *best;
  }
  ptx::Variable dynamic = byte_array("__longhaul_scratch", Space::Shared, 0, 4);
  dynamic.linkage = ptx::Linkage::Extern;
  if (module.variable(dynamic.name) == nullptr) module.variables.push_back(dynamic);
  return dynamic;
}

class Prologue {
 public:
  Prologue(SlicedKernel& kernel, const SavedState& state, Guards guards, ptx::Variable scratch)
      : kernel_(kernel),
        frame_(kernel.frame),
        state_(state),
        guards_(guards),
        scratch_(std::move(scratch)),
        build_(kernel.function, 0) {}

  void run() {
    kernel_.function.blocks[0].code.clear();
    const Value thread = thread_in_block(build_);
    build_.when(build_.compare("eq", thread, 0), [&] { decide(); });
    synchronise();
    for (const Message axis : {kBlockX, kBlockY, kBlockZ})
      build_.assign(frame_.block_index[axis], receive(axis));
    build_.assign(frame_.blocks_left, receive(kBlocks));
    build_.assign(frame_.start, receive(kStart));
    const Value work_index = receive(kWorkIndex);
    if (uses_shared()) synchronise();

    const BlockId unused = build_.new_block();
    Builder(kernel_.function, unused).emit("ret", {}, {});
    build_.jump_if(build_.compare("eq", frame_.blocks_left, 0), unused);
    build_.assign(frame_.resume_word, 0);
    build_.assign(frame_.warp_word, 0);
    build_.assign(frame_.cycle_offset, 0);
    build_.assign(frame_.live_threads, threads_in_block(build_));
    if (guards_.at_collectives) build_.assign(frame_.live_lanes, build_.ballot(build_.truth(), ~0U));
    if (!kernel_.sites.empty())
      build_.when(is_resumed(work_index), [&] { restore(work_index, thread, unused); });
    build_.jump(kernel_.top);
  }

 private:
  bool uses_shared() const {
    return std::ranges::any_of(kernel_.module.variables, [](const ptx::Variable& variable) {
      return variable.space == Space::Shared && variable.name != "__longhaul_scratch";
    });
  }

  void synchronise() { build_.emit("bar", {"sync"}, {Value(0).operand}); }
  void send(Message word, const Value& value) { build_.store(at(scratch_, std::int64_t{4} * word), value); }
  Value receive(Message word) { return build_.load(Type::U32, at(scratch_, std::int64_t{4} * word)); }
  Value is_resumed(const Value& work_index) {
    return build_.compare("lt", work_index, LONGHAUL_PARAMETER(kernel_, build_, resumed));
  }

  void decide() {
    const BlockId decided = build_.new_block();
    send(kBlocks, 0);
    const Value work_index = build_.special("%ctaid.x");
    const Value wave =
        build_.max(LONGHAUL_PARAMETER(kernel_, build_, wave), LONGHAUL_PARAMETER(kernel_, build_, resumed));
    const Value start = build_.copy(0);
    const Value counter = build_.copy(0);
    build_.when(build_.compare("ge", work_index, wave), [&] {
      take_number(start, counter, decided);
      build_.assign(work_index, build_.add(wave, build_.bit_and(counter, protocol::kWorkIndexMask)));
    });
    build_.when(build_.bit_not(has(counter, protocol::kChecked)), [&] {
      // The whole block waits for this thread, so the two accesses to memory are made to overlap.
      const Previous previous = read_previous();
      agree_on_start(start, counter);
      skip_unless_finished(previous, decided);
      build_.when(build_.compare("eq", build_.special("%ctaid.x"), 0),
                  [&] { kernel_.change_work_counter(build_, "or", protocol::kChecked); });
    });
    send(kStart, start);
    const Value fresh_index = build_.sub(work_index, LONGHAUL_PARAMETER(kernel_, build_, resumed));
    const Value ticket = build_.scaled_add(LONGHAUL_PARAMETER(kernel_, build_, first_ticket), fresh_index, 1);
    if (!kernel_.sites.empty()) {
      build_.when(build_.compare("ne", LONGHAUL_PARAMETER(kernel_, build_, keeps_places), 0), [&] {
        build_.store(field_of(state_.block_progress_address(build_, Transfer::Save, work_index), 0), 0);
      });
      build_.when(is_resumed(work_index), [&] {
        rotate(work_index);
        const Value threads = build_.load(
            Type::U32, field_of(state_.block_progress_address(build_, Transfer::Restore, work_index), 0));
        build_.jump_if(build_.compare("eq", threads, 0), decided);
        const Value slot = state_.slot_address(build_, Transfer::Restore, work_index);
        build_.assign(ticket, build_.load(Type::U64, field_of(slot, offsetof(SlotHeader, ticket))));
      });
      const Value record = record_address(kernel_, build_);
      build_.store(field_of(record, offsetof(protocol::Record, slot)), Value(0).as(Type::U64));
      build_.store(field_of(record, offsetof(protocol::Record, ticket)), ticket);
    }
    send(kWorkIndex, work_index);
    send_position(state_.mode().batched ? open_batch(ticket) : ticket);
    if (!state_.mode().batched) send(kBlocks, 1);
    build_.jump(decided);
    build_.move_to(decided);
  }

  Place start_and_counter() { return kernel_.status(build_, offsetof(Status, start)); }
  Value has(const Value& counter, std::uint32_t flag) {
    return build_.compare("ne", build_.bit_and(counter, flag), 0);
  }

  void unpack(const Value& both, const Value& start, const Value& counter) {
    const std::vector<Value> words = build_.to_words(both);
    build_.assign(start, words[0]);
    build_.assign(counter, words[1]);
  }

  // A number taken from a closed counter is given back, so that the counter ends as the count of work
  // indices.
  void take_number(const Value& start, const Value& counter, BlockId decided) {
    unpack(build_.atomic("add", start_and_counter(), {Value(std::int64_t{1} << 32).as(Type::U64)}), start,
           counter);
    const BlockId too_late = build_.new_block();
    build_.jump_if(has(counter, protocol::kClosed), too_late);
    Builder leaving(kernel_.function, too_late);
    kernel_.change_work_counter(leaving, "add", ~0U);
    leaving.jump(decided);
  }

  void rotate(const Value& work_index) {
    const Value sum = build_.add(work_index, LONGHAUL_PARAMETER(kernel_, build_, rotation));
    // If the sum is below the count, the difference wraps around to something larger.
    build_.assign(work_index, build_.min(sum, build_.sub(sum, LONGHAUL_PARAMETER(kernel_, build_, resumed))));
  }

  struct Previous {
    Value address, later_work_indices, slots;
  };

  // With no job before it, the slice reads its own status, which saves a branch.
  Previous read_previous() {
    const Value address = LONGHAUL_PARAMETER(kernel_, build_, previous_status);
    const Value read =
        build_.select(build_.compare("ne", address, 0), address, LONGHAUL_PARAMETER(kernel_, build_, status));
    return {address, build_.load(Type::U32, field_of(read, offsetof(Status, later_work_indices)), true),
            build_.load(Type::U32, field_of(read, offsetof(Status, slots)), true)};
  }

  void skip_unless_finished(const Previous& previous, BlockId decided) {
    const Value unstarted =
        build_.compare("ne", build_.bit_and(previous.later_work_indices, protocol::kWorkIndexMask),
                       LONGHAUL_PARAMETER(kernel_, build_, previous_work_indices));
    const Value unfinished = build_.bit_or(unstarted, build_.compare("ne", previous.slots, 0));
    const BlockId skip = build_.new_block();
    build_.jump_if(build_.bit_and(unfinished, build_.compare("ne", previous.address, 0)), skip);
    Builder skipping(kernel_.function, skip);
    skipping.store(kernel_.status(skipping, offsetof(Status, slots)), protocol::kSkipped);
    skipping.jump(decided);
  }

  // Sets Status::start unless another block has. The arguments hold what the status is thought to be, and
  // afterwards what it is. Only a block that takes a number before the start is set can cause a second try.
  void agree_on_start(const Value& start, const Value& counter) {
    build_.when(build_.compare("eq", start, 0), [&] {
      const BlockId again = build_.block();
      const Value now = build_.bit_or(build_.sub(build_.special("%globaltimer_lo"), protocol::kStartBias), 1);
      const Value expected = build_.fresh(Type::U64);
      const Value wanted = build_.fresh(Type::U64);
      build_.from_words(expected, {start, counter});
      build_.from_words(wanted, {now, counter});
      const Value found = build_.atomic("cas", start_and_counter(), {expected, wanted});
      unpack(build_.select(build_.compare("eq", found, expected), wanted, found), start, counter);
      build_.jump_if(build_.compare("eq", start, 0), again);
    });
  }

  // A batch takes every `wave`th block, so that neighbouring blocks still run at the same time and a heavy
  // region is shared out. Returns the batch's first block.
  Value open_batch(const Value& ticket) {
    const Value wave = build_.convert(Type::U64, LONGHAUL_PARAMETER(kernel_, build_, wave));
    const Value batch = build_.convert(Type::U64, LONGHAUL_PARAMETER(kernel_, build_, batch));
    const Value group_start = build_.mul(build_.div(ticket, wave), wave);
    Value first = build_.add(build_.mul(group_start, batch), build_.sub(ticket, group_start));
    const Value after = build_.sub(build_.sub(LONGHAUL_PARAMETER(kernel_, build_, block_count), first), 1);
    send(kBlocks, build_.convert(Type::U32, build_.min(batch, build_.add(build_.div(after, wave), 1))));
    return first;
  }

  void send_position(const Value& block) {
    const auto extent = [&](Message axis) {
      return build_.convert(
          Type::U64, kernel_.parameter(build_, Type::U32,
                                       offsetof(protocol::Parameters, grid) + (std::size_t{4} * axis)));
    };
    send(kBlockX, build_.convert(Type::U32, block));
    send(kBlockY, 0);
    send(kBlockZ, 0);
    build_.when(build_.compare("ge", block, extent(kBlockX)), [&] {
      Value rest = block;
      for (const Message axis : {kBlockX, kBlockY}) {
        const Value quotient = build_.copy(Value(0).as(Type::U64));
        build_.when(build_.compare("ge", rest, extent(axis)),
                    [&] { build_.assign(quotient, build_.div(rest, extent(axis))); });
        send(axis, build_.convert(Type::U32, build_.sub(rest, build_.mul(quotient, extent(axis)))));
        rest = quotient;
      }
      send(kBlockZ, build_.convert(Type::U32, rest));
    });
  }

  // Finds the lanes with the lowest safepoint, one bit of its number at a time.
  void excuse_earliest_lanes(const Value& live) {
    const Value earliest = build_.copy(live);
    for (auto bit = std::bit_width(kernel_.sites.size()); bit-- > 0;) {
      const Value digit = build_.bit_and(frame_.resume_word, std::int64_t{1} << (protocol::kRowBits + bit));
      const Value lower = build_.bit_and(earliest, build_.compare("eq", digit, 0));
      build_.assign(
          earliest,
          build_.bit_or(lower, build_.bit_and(earliest, build_.bit_not(build_.any_lane(lower, ~0U)))));
    }
    build_.when(live, [&] {
      const Value row = state_.row_address(build_, Transfer::Restore, frame_.resume_word);
      build_.store(state_.excuse_in(row), build_.select(earliest, 1, 0));
    });
  }

  void restore(const Value& work_index, const Value& thread, BlockId leave) {
    const Value slot = state_.slot_address(build_, Transfer::Restore, work_index);
    build_.assign(frame_.resume_word, build_.load(Type::U32, resume_word_of(build_, slot, thread)));
    const Value live = build_.compare("ne", frame_.resume_word, 0);
    if (state_.has_shared()) {
      // Only a clock that ran backwards could leave shared memory unsaved. The kernel then traps, since its
      // result would be wrong.
      build_.trap_if(build_.compare(
          "eq", build_.load(Type::U32, field_of(slot, offsetof(SlotHeader, shared_saved))), 0));
      state_.move_shared(build_, Transfer::Restore, slot, thread, threads_in_block(build_));
      // Finished threads count themselves out here. If they went on to the epilogue for that, ptxas would
      // take every warp for split, and use no uniform register.
      const Place gone = field_of(record_address(kernel_, build_), offsetof(protocol::Record, threads_gone));
      build_.when(build_.bit_not(live), [&] { build_.atomic("add", gone, {1}); });
    }
    if (state_.has_shared() || guards_.at_barriers) {
      build_.assign(frame_.live_threads, build_.reduce_over_block("popc", 0, live));
    }
    if (guards_.at_collectives) build_.assign(frame_.live_lanes, build_.ballot(live, ~0U));
    if (state_.mode().whole_warps) {
      const Value leader = build_.lowest_lane(build_.ballot(live, ~0U));
      build_.assign(frame_.warp_word, build_.from_lane(frame_.resume_word, leader, ~0U));
    }
    if (kernel_.has_holds()) excuse_earliest_lanes(live);
    build_.jump_if(build_.bit_not(live), leave);
    state_.move_common(build_, Transfer::Restore);
  }

  SlicedKernel& kernel_;
  const Frame& frame_;
  const SavedState& state_;
  Guards guards_;
  ptx::Variable scratch_;
  Builder build_;
};

}  // namespace

std::uint32_t add_prologue(SlicedKernel& kernel, const SavedState& state, Guards guards) {
  const ptx::Variable scratch = borrow_scratch(kernel.module);
  Prologue(kernel, state, guards, scratch).run();
  return scratch.bytes() == 0 ? kMessageBytes : 0;
}

}  // namespace longhaul::rewrite
