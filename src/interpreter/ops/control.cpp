// Branches, calls, the stack, and the ways in which a thread ends or pauses.
#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "interpreter/ops/lanewise.h"
#include "interpreter/ops/system_calls.h"
#include "interpreter/ops/waiting.h"
#include "interpreter/symbols.h"

namespace longhaul::interpreter {
namespace {

// What a return address would take, so that recursion without variables overflows too.
constexpr std::uint64_t kFrameOverhead = 16;
constexpr std::uint64_t kLongestSleepNs = 1'000'000;

void exit_lanes(Context& context, const Op& /*op*/, LaneMask lanes) {
  context.warp->alive &= ~lanes;
  if (context.warp->alive == 0) --context.block->live_warps;
  recheck_collectives(context);
  recheck_barriers(context);
}

void trap(Context& context, const Op& /*op*/, LaneMask lanes) {
  context.fault(FaultKind::Trap, first_lane(lanes), "the kernel aborted itself");
}

void jump_by_index(Context& context, const Op& op, LaneMask lanes) {
  const std::vector<std::uint32_t>& targets = context.program().jump_tables[op.target];
  for (const unsigned lane : Lanes{lanes}) {
    const auto index = static_cast<std::uint32_t>(context.cell(op.a, lane));
    if (index >= targets.size())
      context.fault(FaultKind::BadJump, lane, fmt::format("index {} into {} targets", index, targets.size()));
    context.warp->pc[lane] = targets[index];
  }
}

void sleep_warp(Context& context, const Op& op, LaneMask lanes) {
  std::uint64_t longest = 0;
  for (const unsigned lane : Lanes{lanes}) longest = std::max(longest, extend(op, context.cell(op.a, lane)));
  context.warp->wake_time = context.now() + std::min(longest, kLongestSleepNs);
}

// The values of arguments or results on their way, while frames and rows change hands.
class Transfer {
 public:
  void read(const Context& context, unsigned lane, const std::vector<Slot>& slots) {
    slots_ = &slots;
    words_.clear();
    for (const Slot& slot : slots) {
      const std::size_t start = words_.size();
      words_.resize(start + word_count(slot));
      copy(context, lane, slot, start, slot.bytes, Access::Read);
    }
  }

  void write(const Context& context, unsigned lane, const std::vector<Slot>& slots) {
    std::size_t start = 0;
    for (std::size_t i = 0; i < std::min(slots.size(), slots_->size()); ++i) {
      copy(context, lane, slots[i], start, std::min(slots[i].bytes, (*slots_)[i].bytes), Access::Write);
      start += word_count((*slots_)[i]);
    }
  }

  // Replaces the arguments with the function's one result.
  void call_system(Context& context, unsigned lane, std::string_view name) {
    static const auto* const kOneWord = new std::vector<Slot>{{.bytes = 8}};
    words_ = {system_call(context, lane, name, words_)};
    slots_ = kOneWord;
  }

 private:
  static std::size_t word_count(const Slot& slot) { return (slot.bytes + 7) / 8; }

  void copy(const Context& context, unsigned lane, const Slot& slot, std::size_t start, std::size_t bytes,
            Access access) {
    for (std::size_t done = 0; done < bytes; done += 8) {
      void* place = slot.in_frame
                        ? in_frame(context, lane, slot) + done
                        : static_cast<void*>(&context.cell(slot.row + static_cast<Row>(done / 8), lane));
      void* word = &words_[start + done / 8];
      std::memcpy(access == Access::Read ? word : place, access == Access::Read ? place : word,
                  std::min<std::size_t>(bytes - done, 8));
    }
  }

  static std::byte* in_frame(const Context& context, unsigned lane, const Slot& slot) {
    return &context.thread(lane).local[context.cell(slot.row, lane) - kLocalBase + slot.offset];
  }

  const std::vector<Slot>* slots_ = nullptr;
  std::vector<std::uint64_t> words_;
};

std::uint32_t callee_of(const Context& context, const Op& op, unsigned lane) {
  const Program& program = context.program();
  const CallSite& site = program.calls[op.target];
  if (site.routine != CallSite::kNoRoutine) return site.routine;
  const std::uint64_t pointer = context.cell(op.a, lane);
  const std::uint64_t place = pointer / Symbols::kPointerStep - 1;
  if (pointer % Symbols::kPointerStep != 0 || place >= program.routine_of_pointer.size() ||
      program.routine_of_pointer[place] == CallSite::kNoRoutine) {
    context.fault(FaultKind::BadJump, lane,
                  fmt::format("{:#x} is no pointer to a function of this module", pointer));
  }
  return program.routine_of_pointer[place];
}

void push_frame(const Context& context, unsigned lane, std::uint32_t index) {
  const Routine& routine = context.program().routines[index];
  Thread& thread = context.thread(lane);
  const bool reentered = std::any_of(thread.frames.rbegin(), thread.frames.rend(),
                                     [&](const Frame& frame) { return frame.routine == index; });
  thread.frames.push_back({context.warp->pc[lane], index, thread.local.size(), reentered});
  for (Row row = routine.frame_row; reentered && row < routine.end_row; ++row)
    thread.saved_rows.push_back(context.cell(row, lane));
  context.cell(routine.frame_row, lane) =
      context.grow_stack(lane, routine.frame_bytes + kFrameOverhead, routine.frame_alignment);
  context.warp->pc[lane] = routine.entry;
}

void pop_frame(const Context& context, unsigned lane) {
  Thread& thread = context.thread(lane);
  const Frame frame = thread.frames.back();
  const Routine& routine = context.program().routines[frame.routine];
  for (Row row = routine.end_row; frame.reentered && row > routine.frame_row; --row) {
    context.cell(row - 1, lane) = thread.saved_rows.back();
    thread.saved_rows.pop_back();
  }
  thread.frames.pop_back();
  thread.local.resize(frame.caller_local_bytes);
  context.warp->pc[lane] = frame.return_pc;
}

void call(Context& context, const Op& op, LaneMask lanes) {
  const CallSite& site = context.program().calls[op.target];
  Transfer transfer;
  for (const unsigned lane : Lanes{lanes}) {
    const std::uint32_t index = callee_of(context, op, lane);
    const Routine& routine = context.program().routines[index];
    transfer.read(context, lane, site.arguments);
    if (!routine.defined) {
      transfer.call_system(context, lane, routine.name);
      transfer.write(context, lane, site.results);
      continue;
    }
    if (routine.parameters.size() != site.arguments.size()) {
      context.fault(FaultKind::BadJump, lane,
                    fmt::format("{} takes {} arguments, but got {}", routine.name, routine.parameters.size(),
                                site.arguments.size()));
    }
    push_frame(context, lane, index);
    transfer.write(context, lane, routine.parameters);
  }
}

void return_to_caller(Context& context, const Op& /*op*/, LaneMask lanes) {
  const Program& program = context.program();
  Transfer transfer;
  for (const unsigned lane : Lanes{lanes}) {
    transfer.read(context, lane, program.routines[context.thread(lane).frames.back().routine].results);
    pop_frame(context, lane);
    transfer.write(context, lane, program.calls[program.code[context.warp->pc[lane] - 1].target].results);
  }
}

void allocate_on_stack(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes})
    context.cell(op.d, lane) = context.grow_stack(lane, extend(op, context.cell(op.a, lane)), op.mode);
}

void save_stack(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes})
    context.cell(op.d, lane) = kLocalBase + context.thread(lane).local.size();
}

// Row `b` points to the function's own frame, of `offset` bytes, which must stay.
void restore_stack(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    std::vector<std::byte>& local = context.thread(lane).local;
    const Address top = context.cell(op.a, lane) & kWindowMask;
    if (top < context.cell(op.b, lane) + op.offset || top > kLocalBase + local.size()) {
      context.fault(FaultKind::OutOfBounds, lane,
                    fmt::format("{:#x} did not come from stacksave in this call", top));
    }
    local.resize(top - kLocalBase);
  }
}

void decode_branch(Decoder& decoder) {
  decoder.take("uni");
  decoder.emit({.flow = Flow::Branch, .target = decoder.label(decoder.operand(0))});
}

void decode_indexed_branch(Decoder& decoder) {
  decoder.ignore({"idx", "uni"});
  std::vector<std::uint32_t> targets;
  for (const ptx::Operand& target : decoder.operand(1).elements) targets.push_back(decoder.label(target));
  auto& tables = decoder.program().jump_tables;
  decoder.emit({.run = jump_by_index,
                .flow = Flow::Reschedule,
                .a = decoder.source(0, ptx::Type::U32),
                .target = static_cast<std::uint32_t>(tables.size())});
  tables.push_back(std::move(targets));
}

void decode_call(Decoder& decoder) {
  decoder.take("uni");
  Op op = {.run = call,
           .flow = Flow::Reschedule,
           .target = static_cast<std::uint32_t>(decoder.program().calls.size())};
  CallSite site;
  const ptx::Operand& target = decoder.operand(1);
  const ptx::Function* callee = nullptr;
  if (target.is(ptx::Operand::Kind::Symbol)) {
    callee = decoder.symbols().function(target.name);
    site.routine = decoder.routine_index(callee);
    if (site.routine == CallSite::kNoRoutine)
      Decoder::reject(fmt::format("{} is no device function", target.name));
  } else {
    op.a = decoder.source(target, ptx::Type::U64);
  }
  for (const ptx::Operand& argument : decoder.operand(2).elements) {
    const bool typed = callee != nullptr && site.arguments.size() < callee->signature.parameters.size();
    site.arguments.push_back(decoder.slot(
        argument, typed ? callee->signature.parameters[site.arguments.size()].type : ptx::Type::B64));
  }
  for (const ptx::Operand& result : decoder.operand(0).elements) {
    if (!result.is(ptx::Operand::Kind::Symbol)) decoder.destination(result);
    site.results.push_back(decoder.slot(result, ptx::Type::B64));
  }
  decoder.program().calls.push_back(std::move(site));
  decoder.emit(std::move(op));
}

void decode_leave(Decoder& decoder) {
  decoder.take("uni");
  const bool exits = decoder.opcode() == "exit" || decoder.in_kernel();
  decoder.emit({.run = exits ? exit_lanes : return_to_caller, .flow = Flow::Reschedule});
}

void decode_sleep(Decoder& decoder) {
  decoder.require_one_of({"u32"});
  decoder.emit({.run = sleep_warp,
                .flow = Flow::Reschedule,
                .cost = Op::kPollingCost,
                .a = decoder.source(0, ptx::Type::U32)});
}

void decode_alloca(Decoder& decoder) {
  decoder.take("local");
  Op op = take_integer_op(decoder);
  op.run = allocate_on_stack;
  op.d = decoder.destination(0);
  op.a = decoder.source(1, op.type);
  op.mode = std::max(decoder.operand_count() > 2 ? static_cast<std::uint32_t>(decoder.immediate(2)) : 0, 8U);
  decoder.emit(std::move(op));
}

void decode_restore_stack(Decoder& decoder) {
  const Slot frame = decoder.frame();
  decoder.emit({.run = restore_stack,
                .a = decoder.source(0, decoder.take_type()),
                .b = frame.row,
                .offset = frame.bytes});
}

}  // namespace

Opcodes control_opcodes() {
  return {
      {"bra", decode_branch},
      {"brx", decode_indexed_branch},
      {"call", decode_call},
      {"ret", decode_leave},
      {"exit", decode_leave},
      {"trap", [](Decoder& decoder) { decoder.emit({.run = trap}); }},
      {"brkpt", [](Decoder& decoder) { decoder.emit({.run = trap}); }},
      {"nanosleep", decode_sleep},
      {"alloca", decode_alloca},
      {"stacksave", [](Decoder& decoder) { decoder.emit(take_integer_op(decoder), save_stack, 0); }},
      {"stackrestore", decode_restore_stack},
  };
}

}  // namespace longhaul::interpreter
