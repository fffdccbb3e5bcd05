#include <bit>

#include "interpreter/decoder.h"
#include "interpreter/ops/lanewise.h"
#include "interpreter/special_registers.h"
#include "interpreter/symbols.h"

namespace longhaul::interpreter {
namespace {

using OperandKind = ptx::Operand::Kind;

std::uint64_t literal_bits(const ptx::Operand& literal, ptx::Type type) {
  const auto bits = static_cast<std::uint64_t>(literal.value);
  if (literal.is(OperandKind::Integer)) {
    if (type == ptx::Type::Pred) return bits != 0 ? 1 : 0;
    return type == ptx::Type::F32 || type == ptx::Type::F64
               ? narrow(format_of(type), static_cast<double>(literal.value))
               : bits;
  }
  const FloatFormat written = literal.is(OperandKind::Float32) ? kSingle : kDouble;
  const FloatFormat untyped = ptx::size_of(type) == 8 ? written : kSingle;
  const FloatFormat wanted = ptx::is_float(type) ? format_of(type) : untyped;
  return wanted.sign() == written.sign() ? bits : narrow(wanted, widen(written, bits));
}

std::span<const ptx::Operand> elements_of(const ptx::Operand& operand) {
  return operand.is(OperandKind::Vector) ? std::span(operand.elements) : std::span(&operand, 1);
}

}  // namespace

const ptx::Operand& Decoder::operand(std::size_t index) const {
  if (index >= operand_count()) reject("it has too few operands");
  return instruction_->operands[index];
}

std::uint64_t Decoder::immediate(std::size_t index) const {
  if (!operand(index).is(OperandKind::Integer))
    reject(fmt::format("operand {} must be an integer", index + 1));
  return static_cast<std::uint64_t>(operand(index).value);
}

ptx::BlockId Decoder::label(const ptx::Operand& target) const {
  if (!target.is(OperandKind::Label) || target.id >= function_->function->blocks.size())
    reject("its target is no label");
  return target.id;
}

Row Decoder::constant(std::uint64_t value) {
  const auto [entry, added] = constant_rows_.try_emplace(value, program_.rows);
  if (added) program_.constants.push_back({program_.rows++, value});
  return entry->second;
}

Row Decoder::scratch() {
  if (scratch_used_ == scratch_rows_.size()) scratch_rows_.push_back(program_.rows++);
  return scratch_rows_[scratch_used_++];
}

Row Decoder::register_row(ptx::RegisterId id) const {
  if (id >= register_rows_.size()) reject("it uses an undeclared register");
  return register_rows_[id];
}

ptx::Type Decoder::register_type(const ptx::Operand& value) const {
  if (!value.is(OperandKind::Register) || value.id >= register_rows_.size())
    reject("an operand must be a register");
  return function_->function->registers[value.id];
}

const Placement& Decoder::placement(const std::string& name) const {
  const auto found = function_->names.find(name);
  if (found == function_->names.end()) reject(fmt::format("{} has no storage in this module", name));
  return found->second;
}

Row Decoder::symbol_value(const ptx::Operand& symbol) {
  if (const auto pointer = symbols_->pointer_to(symbols_->function(symbol.name))) return constant(*pointer);
  const Placement& place = placement(symbol.name);
  const std::uint64_t address = place.address + static_cast<std::uint64_t>(symbol.value);
  if (!place.in_frame) return constant(address);
  const Row sum = scratch();
  emit({.run = lanewise<add_bits>, .d = sum, .a = frame_row_, .b = constant(address)});
  return sum;
}

Row Decoder::special_value(const std::string& name) {
  if (const Handler read_clock = find_clock_register(name)) {
    const Row time = scratch();
    emit({.run = read_clock, .d = time});
    return time;
  }
  if (const auto known = special_rows_.find(name); known != special_rows_.end()) return known->second;
  std::optional<SpecialRow> special = find_special_register(name);
  if (!special) reject(fmt::format("it reads {}", name));
  if (name.starts_with("%reserved_smem")) program_.uses_reserved_shared = true;
  special->row = program_.rows++;
  program_.specials.push_back(*special);
  return special_rows_[name] = special->row;
}

Row Decoder::source(const ptx::Operand& value, ptx::Type type) {
  switch (value.kind) {
    case OperandKind::Register: {
      if (!value.name.empty() || (value.negated && register_type(value) != ptx::Type::Pred)) reject();
      if (!value.negated) return register_row(value.id);
      const Row inverse = scratch();
      emit({.run = lanewise<not_bits>, .d = inverse, .a = register_row(value.id)});
      return inverse;
    }
    case OperandKind::Integer:
    case OperandKind::Float32:
    case OperandKind::Float64:
      return constant(literal_bits(value, type));
    case OperandKind::Symbol:
      return symbol_value(value);
    case OperandKind::Special:
      return special_value(value.name);
    default:
      reject("an operand has the wrong form");
  }
}

Row Decoder::destination(const ptx::Operand& place) const {
  if (place.is(OperandKind::Sink)) return kSinkRow;
  if (!place.is(OperandKind::Register) || !place.name.empty()) reject("its result must be a register");
  return register_row(place.id);
}

std::vector<Row> Decoder::sources(const ptx::Operand& values, ptx::Type type) {
  std::vector<Row> rows;
  for (const ptx::Operand& value : elements_of(values)) {
    rows.push_back(source(value, type));
    if (type != ptx::Type::B128) continue;
    if (register_type(value) != type) reject("an operand must be a .b128 register");
    rows.push_back(rows.back() + 1);
  }
  return rows;
}

std::vector<Row> Decoder::destinations(const ptx::Operand& places, ptx::Type type) const {
  std::vector<Row> rows;
  for (const ptx::Operand& place : elements_of(places)) {
    const Row row = destination(place);
    rows.push_back(row);
    if (type != ptx::Type::B128) continue;
    if (row != kSinkRow && register_type(place) != type) reject("its result must be a .b128 register");
    rows.push_back(row == kSinkRow ? row : row + 1);
  }
  return rows;
}

void Decoder::set_results(Op& op) const {
  const ptx::Operand& results = operand(0);
  const bool both = results.is(OperandKind::Pair) && results.elements.size() == 2;
  op.d = destination(both ? results.elements[0] : results);
  if (both) op.p = destination(results.elements[1]);
}

void Decoder::set_address(Op& op, const ptx::Operand& address) {
  if (!address.is(OperandKind::Address) || address.elements.size() > 1)
    reject("an operand must be an address");
  op.offset = static_cast<std::uint64_t>(address.value);
  if (address.elements.empty()) return;
  const ptx::Operand& base = address.elements.front();
  if (!base.is(OperandKind::Symbol)) {
    op.a = source(base, ptx::Type::U64);
    return;
  }
  const Placement& place = placement(base.name);
  if (op.space != kGeneric && op.space != place.space && op.space != place.variable->space) {
    reject(fmt::format("{} is in another state space", base.name));
  }
  op.space = place.space;
  op.a = place.in_frame ? frame_row_ : kZeroRow;
  op.offset += place.address + static_cast<std::uint64_t>(base.value);
}

Slot Decoder::own_slot(const ptx::Variable& variable) const {
  if (variable.space == ptx::Space::Reg) {
    return {register_rows_.at(variable.register_id), false, 0,
            ptx::size_of(function_->function->registers[variable.register_id])};
  }
  return {frame_row_, true, function_->names.at(variable.name).address, variable.bytes()};
}

Slot Decoder::slot(const ptx::Operand& value, ptx::Type type) {
  if (value.is(OperandKind::Register))
    return {source(value, type), false, 0, ptx::size_of(register_type(value))};
  if (value.is(OperandKind::Sink)) return {kSinkRow, false, 0, 8};
  if (value.is(OperandKind::Symbol)) {
    const Placement& place = placement(value.name);
    if (!place.in_frame || place.variable->space != ptx::Space::Param)
      reject(fmt::format("{} is no call parameter", value.name));
    return {frame_row_, true, place.address, place.variable->bytes()};
  }
  return {source(value, type), false, 0, 8};
}

}  // namespace longhaul::interpreter
