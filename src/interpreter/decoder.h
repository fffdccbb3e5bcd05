#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "interpreter/layout.h"
#include "interpreter/program.h"
#include "ptx/ir.h"

namespace longhaul::interpreter {

Program decode(const KernelLayout& layout, const Symbols& symbols);

// Turns instructions into Ops, with the help of one function for each opcode (ops/opcodes.h).
//
// That function must take every modifier that it understands. An instruction with one left over, or that is
// rejected, becomes an Op that faults when it is executed: nothing is guessed.
class Decoder {
 public:
  using Names = std::initializer_list<std::string_view>;

  Decoder(const KernelLayout& layout, const Symbols& symbols);
  Program decode_kernel() &&;

  std::string_view opcode() const { return instruction_->opcode; }
  const ptx::Instruction& instruction() const { return *instruction_; }
  [[noreturn]] static void reject(std::string reason = {});

  bool take(std::string_view modifier);
  // The place in `choices` of the first modifier that is one of them.
  std::optional<unsigned> take_one_of(Names choices);
  unsigned require_one_of(Names choices);
  void ignore(Names modifiers);
  void ignore_prefixed(std::string_view prefix);
  ptx::Type take_type();
  // An Op with `type`, `bits` and `is_signed` set from the next type modifier.
  Op take_typed_op();
  ptx::Space take_space();  // kGeneric for none.
  unsigned take_vector_width();
  std::optional<Rounding> take_rounding();

  std::size_t operand_count() const { return instruction_->operands.size(); }
  const ptx::Operand& operand(std::size_t index) const;
  std::uint64_t immediate(std::size_t index) const;
  // `type` says how to read a literal.
  Row source(const ptx::Operand& value, ptx::Type type);
  Row source(std::size_t index, ptx::Type type) { return source(operand(index), type); }
  Row destination(const ptx::Operand& place) const;
  Row destination(std::size_t index) const { return destination(operand(index)); }
  // One row for each element of a vector or for a scalar, and two for `.b128`.
  std::vector<Row> sources(const ptx::Operand& values, ptx::Type type);
  std::vector<Row> destinations(const ptx::Operand& places, ptx::Type type) const;
  // Sets `d` and `p` from the first operand.
  void set_results(Op& op) const;
  // Sets `a` and `offset`, and `space` if the operand names a variable.
  void set_address(Op& op, const ptx::Operand& address);
  ptx::Type register_type(const ptx::Operand& value) const;
  Slot slot(const ptx::Operand& value, ptx::Type type);
  Slot frame() const { return {frame_row_, true, 0, function_->frame_bytes}; }

  Row constant(std::uint64_t value);
  // Holds its value only within the current instruction.
  Row scratch();

  // Under the instruction's guard.
  void emit(Op op);
  // With `d` from the first operand, and `a`, `b`, `c` and `e` from exactly `inputs` more of the Op's type.
  void emit(Op op, Handler handler, std::size_t inputs);

  Program& program() { return program_; }
  const Symbols& symbols() const { return *symbols_; }
  bool in_kernel() const { return function_->function->is_kernel; }
  std::uint32_t routine_index(const ptx::Function* function) const;
  ptx::BlockId label(const ptx::Operand& target) const;
  // The same number for the same text.
  std::uint32_t intern(const std::string& text);

 private:
  void decode_function(const FunctionLayout& function, Routine& routine);
  void decode_instruction(const ptx::Instruction& next);
  void assign_rows(const FunctionLayout& function, Routine& routine);
  Slot own_slot(const ptx::Variable& variable) const;
  const Placement& placement(const std::string& name) const;
  Row register_row(ptx::RegisterId id) const;
  Row symbol_value(const ptx::Operand& symbol);
  Row special_value(const std::string& name);

  const KernelLayout* layout_;
  const Symbols* symbols_;
  Program program_;
  std::unordered_map<const ptx::Function*, std::uint32_t> routine_indices_;
  std::unordered_map<std::uint64_t, Row> constant_rows_;
  std::unordered_map<std::string, Row> special_rows_;
  std::unordered_map<std::string, std::uint32_t> interned_;
  std::vector<Row> scratch_rows_;

  const FunctionLayout* function_ = nullptr;
  std::vector<Row> register_rows_;
  Row frame_row_ = 0;

  const ptx::Instruction* instruction_ = nullptr;
  std::vector<std::string_view> modifiers_;  // Not taken yet.
  std::size_t scratch_used_ = 0;
};

}  // namespace longhaul::interpreter
