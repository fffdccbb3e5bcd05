#include "rewrite/ir/builder.h"

namespace longhaul::rewrite {
namespace {

using ptx::name_of;
using ptx::size_of;

std::string_view bits_name(Type type) { return name_of(type == Type::Pred ? type : bit_type(size_of(type))); }

Operand address_operand(const Place& place) {
  Operand address = {.kind = Operand::Kind::Address, .value = place.offset};
  address.elements.push_back(place.base);
  return address;
}

// Moves two operands into a vector. A braced list would copy them.
std::vector<Operand> pair_of(Operand first, Operand second) {
  std::vector<Operand> operands;
  operands.reserve(2);
  operands.push_back(std::move(first));
  operands.push_back(std::move(second));
  return operands;
}

}  // namespace

Value::Value(std::int64_t integer) : operand{.kind = Operand::Kind::Integer, .value = integer} {}

Operand register_operand(RegisterId id) { return {.kind = Operand::Kind::Register, .id = id}; }

Operand symbol_operand(std::string name, std::int64_t offset) {
  return {.kind = Operand::Kind::Symbol, .value = offset, .name = std::move(name)};
}

Operand label_operand(BlockId block) { return {.kind = Operand::Kind::Label, .id = block}; }

Operand group_operand(Operand::Kind kind, std::vector<Operand> elements) {
  return {.kind = kind, .elements = std::move(elements)};
}

Place at(Space space, const Value& base, std::int64_t offset) { return {space, base.operand, offset}; }

Place at(const ptx::Variable& variable, std::int64_t offset) {
  return {variable.space, symbol_operand(variable.name), offset};
}

Type unsigned_type(std::uint32_t bytes) {
  if (bytes <= 2) return bytes == 1 ? Type::U8 : Type::U16;
  return bytes == 4 ? Type::U32 : Type::U64;
}

Type bit_type(std::uint32_t bytes) {
  if (bytes <= 2) return bytes == 1 ? Type::B8 : Type::B16;
  if (bytes == 4) return Type::B32;
  return bytes == 8 ? Type::B64 : Type::B128;
}

std::uint32_t words_in(Type type) { return (size_of(type) + 3) / 4; }

BlockId Builder::new_block() {
  function_->blocks.emplace_back();
  return static_cast<BlockId>(function_->blocks.size() - 1);
}

// New registers are untyped bits, which every instruction of their size accepts.
Value Builder::fresh(Type type) {
  function_->registers.push_back(type == Type::Pred ? type : bit_type(size_of(type)));
  return {register_operand(static_cast<RegisterId>(function_->registers.size() - 1)), type};
}

Value Builder::value_of(RegisterId id) const { return {register_operand(id), function_->registers[id]}; }

Instruction& Builder::emit(std::string_view opcode, Modifiers modifiers, std::vector<Operand> operands) {
  std::vector<Instruction>& code = function_->blocks[block_].code;
  if (code.empty()) code.reserve(4);
  Instruction& instruction = code.emplace_back();
  instruction.opcode = opcode;
  instruction.modifiers.reserve(modifiers.size());
  for (const std::string_view modifier : modifiers) {
    if (!modifier.empty()) instruction.modifiers.emplace_back(modifier);
  }
  instruction.operands = std::move(operands);
  return instruction;
}

void Builder::append(Instruction instruction) {
  function_->blocks[block_].code.push_back(std::move(instruction));
}

Value Builder::compute(Type result, std::string_view opcode, Modifiers modifiers,
                       std::initializer_list<Value> inputs) {
  Value target = fresh(result);
  std::vector<Operand> operands;
  operands.reserve(inputs.size() + 1);
  operands.push_back(target.operand);
  for (const Value& input : inputs) operands.push_back(input.operand);
  emit(opcode, modifiers, std::move(operands));
  return target;
}

void Builder::assign(const Value& target, const Value& source) {
  emit("mov", {bits_name(target.type)}, pair_of(target.operand, source.operand));
}

Value Builder::copy(const Value& source) {
  Value target = fresh(source.type);
  assign(target, source);
  return target;
}

Value Builder::as_integer(const Value& source) {
  const bool is_real =
      source.operand.is(Operand::Kind::Register) && ptx::is_float(function_->registers[source.id()]);
  return is_real ? copy(source) : source;
}

Value Builder::special(std::string_view name, Type type) {
  const Value source({.kind = Operand::Kind::Special, .name = std::string(name)}, type);
  return compute(type, "mov", {name_of(type)}, {source});
}

Value Builder::address_of(const ptx::Variable& variable) {
  const Type type = variable.space == Space::Shared ? Type::U32 : Type::U64;
  return compute(type, "mov", {name_of(type)}, {{symbol_operand(variable.name), type}});
}

Value Builder::convert(Type to, const Value& source) {
  return compute(to, "cvt", {name_of(to), name_of(source.type)}, {source});
}

Value Builder::arithmetic(std::string_view opcode, const Value& a, const Value& b) {
  return compute(a.type, opcode, {name_of(a.type)}, {a, b});
}

Value Builder::logic(std::string_view opcode, const Value& a, const Value& b) {
  return compute(a.type, opcode, {bits_name(a.type)}, {a, b});
}

Value Builder::mul(const Value& a, const Value& b) {
  return compute(a.type, "mul", {"lo", name_of(a.type)}, {a, b});
}

Value Builder::scaled_add(const Value& base, const Value& index, const Value& scale) {
  return compute(Type::U64, "mad", {"wide", "u32"}, {index, scale, base});
}

Value Builder::bit_not(const Value& a) { return compute(a.type, "not", {bits_name(a.type)}, {a}); }

Value Builder::popcount(const Value& a) { return compute(Type::U32, "popc", {bits_name(a.type)}, {a}); }

Value Builder::compare(std::string_view relation, const Value& a, const Value& b) {
  return compute(Type::Pred, "setp", {relation, name_of(a.type)}, {a, b});
}

Value Builder::select(const Value& condition, const Value& if_true, const Value& if_false) {
  return compute(if_true.type, "selp", {bits_name(if_true.type)}, {if_true, if_false, condition});
}

Value Builder::truth() { return compare("eq", 0, 0); }

std::vector<Value> Builder::to_words(const Value& source) {
  if (source.type == Type::Pred) return {select(source, 1, 0)};
  const std::uint32_t bytes = size_of(source.type);
  if (bytes == 1) return {convert(Type::U32, source.as(Type::U8))};
  if (bytes == 2) return {convert(Type::U32, copy(source).as(Type::U16))};
  if (bytes == 4) return {source.as(Type::U32)};

  const Type half = unsigned_type(bytes / 2);
  const Value low = fresh(half);
  const Value high = fresh(half);
  const Value whole = source.operand.is(Operand::Kind::Register) ? source : copy(source);
  emit("mov", {bits_name(source.type)},
       {group_operand(Operand::Kind::Vector, {low.operand, high.operand}), whole.operand});
  std::vector<Value> words = to_words(low);
  for (Value& word : to_words(high)) words.push_back(std::move(word));
  return words;
}

void Builder::from_words(const Value& target, const std::vector<Value>& words) {
  const auto joined = [](const Value& low, const Value& high) {
    return Value(group_operand(Operand::Kind::Vector, {low.operand, high.operand}), Type::B64);
  };
  const std::uint32_t bytes = size_of(target.type);
  if (target.type == Type::Pred) {
    emit("setp", {"ne", "u32"}, {target.operand, words[0].operand, Value(0).operand});
  } else if (bytes == 1) {
    emit("cvt", {"u8", "u32"}, {target.operand, words[0].operand});
  } else if (bytes == 2) {
    assign(target, convert(Type::U16, words[0].as(Type::U32)));
  } else if (bytes == 4) {
    assign(target, words[0]);
  } else if (bytes == 8) {
    assign(target, joined(words[0], words[1]));
  } else {
    const Value low = copy(joined(words[0], words[1]));
    assign(target, joined(low, copy(joined(words[2], words[3]))));
  }
}

Value Builder::load(Type type, const Place& place, bool is_volatile) {
  const Value target = fresh(size_of(type) == 1 ? Type::U32 : type);
  emit("ld", {is_volatile ? "volatile" : "", name_of(place.space), name_of(type)},
       pair_of(target.operand, address_operand(place)));
  return target.as(type);
}

void Builder::load_into(const Value& target, const Place& place) {
  emit("ld", {name_of(place.space), bits_name(target.type)}, pair_of(target.operand, address_operand(place)));
}

void Builder::store(const Place& place, const Value& value) {
  emit("st", {name_of(place.space), bits_name(value.type)}, pair_of(address_operand(place), value.operand));
}

Value Builder::atomic(std::string_view operation, const Place& place, std::initializer_list<Value> inputs) {
  const Type type = inputs.begin()->type;
  Value old = fresh(type);
  std::vector<Operand> operands = {old.operand, address_operand(place)};
  for (const Value& input : inputs) operands.push_back(input.operand);
  emit("atom", {name_of(place.space), operation, operation == "add" ? name_of(type) : bits_name(type)},
       std::move(operands));
  return old;
}

void Builder::reduce(std::string_view operation, const Place& place, const Value& value) {
  emit("red",
       {name_of(place.space), operation, operation == "or" ? bits_name(value.type) : name_of(value.type)},
       pair_of(address_operand(place), value.operand));
}

Value Builder::ballot(const Value& predicate, const Value& lanes) {
  return compute(Type::U32, "vote", {"sync", "ballot", "b32"}, {predicate, lanes});
}

Value Builder::reduce_over_block(std::string_view operation, const Value& barrier, const Value& predicate) {
  const Type type = operation == "popc" ? Type::U32 : Type::Pred;
  return compute(type, "bar", {"red", operation, name_of(type)}, {barrier, predicate});
}

Value Builder::any_lane(const Value& predicate, const Value& lanes) {
  return compute(Type::Pred, "vote", {"sync", "any", "pred"}, {predicate, lanes});
}

Value Builder::synchronise_active_lanes() {
  Value lanes = active_lanes();
  emit("bar", {"warp", "sync"}, {lanes.operand});
  return lanes;
}

Value Builder::leads(const Value& lanes) { return compare("eq", bit_and(lanes, special("%lanemask_lt")), 0); }

Value Builder::from_lane(const Value& value, const Value& lane, const Value& lanes) {
  return compute(value.type, "shfl", {"sync", "idx", "b32"}, {value, lane, 31, lanes});
}

void Builder::call(std::string callee, std::vector<Operand> arguments, std::vector<Operand> results) {
  emit("call", {},
       {group_operand(Operand::Kind::List, std::move(results)), symbol_operand(std::move(callee)),
        group_operand(Operand::Kind::List, std::move(arguments))});
}

void Builder::jump(BlockId target) { emit("bra", {}, {label_operand(target)}); }

void Builder::branch(const Value& condition, BlockId if_true, BlockId if_false) {
  emit("bra", {}, {label_operand(if_true)}).guard = ptx::Guard{condition.id(), condition.operand.negated};
  jump(if_false);
}

void Builder::jump_if(const Value& condition, BlockId target) {
  const BlockId next = new_block();
  branch(condition, target, next);
  move_to(next);
}

void Builder::trap_if(const Value& condition) {
  emit("trap", {}, {}).guard = ptx::Guard{condition.id(), false};
}

}  // namespace longhaul::rewrite
