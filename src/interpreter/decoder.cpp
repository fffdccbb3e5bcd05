// The walk over functions and blocks, and the modifiers. Operands are in decoder_operands.cpp.
#include "interpreter/decoder.h"

#include <algorithm>
#include <utility>

#include "interpreter/block_order.h"
#include "interpreter/context.h"
#include "interpreter/ops/opcodes.h"
#include "interpreter/symbols.h"

namespace longhaul::interpreter {
namespace {

struct Rejection {
  std::string reason;
};

void run_unsupported(Context& context, const Op& op, LaneMask lanes) {
  context.fault(FaultKind::Unsupported, first_lane(lanes), context.program().messages[op.target]);
}

std::string unsupported_message(const ptx::Instruction& instruction, const std::string& reason) {
  if (instruction.opcode == ptx::kUnreadableOpcode)
    return "the CPU device cannot read the PTX of this function; `longhaul inspect` says why";
  std::string name = instruction.opcode;
  for (const std::string& modifier : instruction.modifiers) name += "." + modifier;
  return fmt::format("the CPU device cannot run `{}`{}{}; run this kernel on a GPU", name,
                     reason.empty() ? "" : ": ", reason);
}

}  // namespace

Program decode(const KernelLayout& layout, const Symbols& symbols) {
  return Decoder(layout, symbols).decode_kernel();
}

Decoder::Decoder(const KernelLayout& layout, const Symbols& symbols) : layout_(&layout), symbols_(&symbols) {
  constant_rows_[0] = kZeroRow;
  program_.constants.push_back({kZeroRow, 0});
}

Program Decoder::decode_kernel() && {
  const std::vector<FunctionLayout>& functions = layout_->functions;
  for (std::uint32_t i = 0; i < functions.size(); ++i) {
    if (!functions[i].function->is_kernel) routine_indices_[functions[i].function] = i;
  }
  for (const ptx::Function* function : symbols_->pointed_to)
    program_.routine_of_pointer.push_back(routine_index(function));
  program_.routines.resize(functions.size());
  for (std::size_t i = 0; i < functions.size(); ++i) decode_function(functions[i], program_.routines[i]);
  return std::move(program_);
}

void Decoder::assign_rows(const FunctionLayout& function, Routine& routine) {
  routine.frame_row = frame_row_ = program_.rows++;
  if (in_kernel()) program_.constants.push_back({frame_row_, kLocalBase});
  register_rows_.clear();
  for (const ptx::Type type : function.function->registers) {
    register_rows_.push_back(program_.rows);
    program_.rows += type == ptx::Type::B128 ? 2 : 1;
  }
  routine.end_row = program_.rows;
}

void Decoder::decode_function(const FunctionLayout& function, Routine& routine) {
  const ptx::Function& source_function = *function.function;
  function_ = &function;
  routine.name = source_function.name;
  routine.defined = source_function.is_defined();
  if (!routine.defined) return;
  routine.entry = static_cast<std::uint32_t>(program_.code.size());
  routine.frame_bytes = function.frame_bytes;
  routine.frame_alignment = function.frame_alignment;
  assign_rows(function, routine);
  for (const ptx::Variable& each : source_function.signature.parameters)
    routine.parameters.push_back(own_slot(each));
  for (const ptx::Variable& each : source_function.signature.results)
    routine.results.push_back(own_slot(each));

  // Until every block has its place, targets are block numbers.
  const std::size_t first_table = program_.jump_tables.size();
  const std::vector<ptx::BlockId> order = convergence_order(source_function);
  const ptx::Instruction implicit_return = {.opcode = "ret", .line = source_function.line};
  std::vector<BlockSpan>& spans = routine.blocks;
  spans.resize(source_function.blocks.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    const ptx::Block& block = source_function.blocks[order[i]];
    const ptx::BlockId next = order[i] + 1;
    spans[order[i]].begin = static_cast<std::uint32_t>(program_.code.size());
    for (const ptx::Instruction& each : block.code) decode_instruction(each);
    spans[order[i]].end = static_cast<std::uint32_t>(program_.code.size());
    if (!falls_through(block) || (i + 1 < order.size() && order[i + 1] == next)) continue;
    if (next == spans.size()) {
      decode_instruction(implicit_return);
    } else {
      program_.code.push_back(
          {.flow = Flow::Branch, .target = next, .line = block.code.empty() ? 0 : block.code.back().line});
    }
  }
  for (Op& op : std::span(program_.code).subspan(routine.entry)) {
    if (op.flow == Flow::Branch) op.target = spans[op.target].begin;
  }
  for (std::vector<std::uint32_t>& table : std::span(program_.jump_tables).subspan(first_table)) {
    for (std::uint32_t& target : table) target = spans[target].begin;
  }
}

void Decoder::decode_instruction(const ptx::Instruction& next) {
  instruction_ = &next;
  modifiers_.assign(next.modifiers.begin(), next.modifiers.end());
  scratch_used_ = 0;
  const std::size_t start = program_.code.size();
  try {
    const DecodeFunction decode_opcode = find_opcode(next);
    if (decode_opcode == nullptr) reject();
    decode_opcode(*this);
    if (!modifiers_.empty())
      reject(fmt::format("the modifier .{} is not supported here", modifiers_.front()));
  } catch (const Rejection& rejection) {
    program_.code.resize(start);
    emit({.run = run_unsupported, .target = static_cast<std::uint32_t>(program_.messages.size())});
    program_.messages.push_back(unsupported_message(next, rejection.reason));
  }
  if (program_.code.size() > start) program_.code[start].instructions = 1;
}

void Decoder::emit(Op op) {
  if (const std::optional<ptx::Guard>& guard = instruction_->guard) {
    op.guard = register_rows_.at(guard->predicate);
    op.guard_negated = guard->negated;
  }
  op.line = instruction_->line;
  program_.code.push_back(std::move(op));
}

void Decoder::emit(Op op, Handler handler, std::size_t inputs) {
  if (operand_count() != inputs + 1)
    reject(fmt::format("it has {} operands, not {}", operand_count(), inputs + 1));
  op.run = handler;
  op.d = destination(0);
  const std::array<Row*, 4> rows = {&op.a, &op.b, &op.c, &op.e};
  for (std::size_t i = 0; i < inputs; ++i) *rows.at(i) = source(i + 1, op.type);
  emit(std::move(op));
}

void Decoder::reject(std::string reason) { throw Rejection{std::move(reason)}; }

std::uint32_t Decoder::routine_index(const ptx::Function* function) const {
  const auto found = routine_indices_.find(function);
  return found == routine_indices_.end() ? CallSite::kNoRoutine : found->second;
}

std::uint32_t Decoder::intern(const std::string& text) {
  return interned_.try_emplace(text, static_cast<std::uint32_t>(interned_.size())).first->second;
}

bool Decoder::take(std::string_view modifier) { return take_one_of({modifier}).has_value(); }

std::optional<unsigned> Decoder::take_one_of(Names choices) {
  const auto found = std::find_first_of(modifiers_.begin(), modifiers_.end(), choices.begin(), choices.end());
  if (found == modifiers_.end()) return std::nullopt;
  const auto index =
      static_cast<unsigned>(std::find(choices.begin(), choices.end(), *found) - choices.begin());
  modifiers_.erase(found);
  return index;
}

unsigned Decoder::require_one_of(Names choices) {
  const std::optional<unsigned> index = take_one_of(choices);
  if (!index) reject();
  return *index;
}

void Decoder::ignore(Names modifiers) {
  for (const std::string_view modifier : modifiers) take(modifier);
}

void Decoder::ignore_prefixed(std::string_view prefix) {
  std::erase_if(modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); });
}

ptx::Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<ptx::Type> type = ptx::type_named(modifier)) {
      take(modifier);
      return *type;
    }
  }
  reject("its type is not supported");
}

Op Decoder::take_typed_op() {
  Op op;
  op.type = take_type();
  op.bits = static_cast<std::uint8_t>(8 * ptx::size_of(op.type));
  op.is_signed = ptx::is_signed(op.type);
  return op;
}

ptx::Space Decoder::take_space() {
  if (take("global")) return ptx::Space::Global;
  if (take("const")) return ptx::Space::Const;
  if (take("local")) return ptx::Space::Local;
  if (take_one_of({"shared", "shared::cta", "shared::cluster"})) return ptx::Space::Shared;
  return take_one_of({"param", "param::entry", "param::func"}) ? ptx::Space::Param : kGeneric;
}

unsigned Decoder::take_vector_width() {
  const std::optional<unsigned> index = take_one_of({"v2", "v4", "v8"});
  return index ? 2U << *index : 1;
}

std::optional<Rounding> Decoder::take_rounding() {
  const std::optional<unsigned> index = take_one_of({"rn", "rz", "rm", "rp", "rna"});
  return index ? std::optional(static_cast<Rounding>(*index)) : std::nullopt;
}

}  // namespace longhaul::interpreter
