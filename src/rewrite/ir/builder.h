// Builder appends typed PTX instructions to a function, so that no pass has to paste text.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"

namespace longhaul::rewrite {

using ptx::BlockId;
using ptx::Function;
using ptx::Instruction;
using ptx::Operand;
using ptx::RegisterId;
using ptx::Space;
using ptx::Type;

// A Value is an operand and the type to treat it as. An operation takes its type from its first Value.
struct Value {
  Operand operand;
  Type type = Type::U32;

  Value() = default;
  Value(Operand from, Type as) : operand(std::move(from)), type(as) {}
  Value(std::int64_t integer);  // NOLINT(google-explicit-constructor): literals read best bare.

  Value as(Type other) const { return {operand, other}; }
  RegisterId id() const { return operand.id; }
};

// A Place is a memory address: a base plus a byte offset, in one state space.
struct Place {
  Space space = Space::Global;
  Operand base;  // The base is a register or a symbol.
  std::int64_t offset = 0;
};

Operand register_operand(RegisterId id);
Operand symbol_operand(std::string name, std::int64_t offset = 0);
Operand label_operand(BlockId block);
Operand group_operand(Operand::Kind kind, std::vector<Operand> elements);
Place at(Space space, const Value& base, std::int64_t offset = 0);
Place at(const ptx::Variable& variable, std::int64_t offset = 0);

Type unsigned_type(std::uint32_t bytes);
Type bit_type(std::uint32_t bytes);

// Returns how many 32-bit words it takes to hold a register of this type.
std::uint32_t words_in(Type type);

class Builder {
 public:
  using Modifiers = std::initializer_list<std::string_view>;

  Builder(Function& function, BlockId block) : function_(&function), block_(block) {}
  // Adds a block to the function and starts building there.
  explicit Builder(Function& function) : function_(&function), block_(new_block()) {}

  Function& function() const { return *function_; }
  BlockId block() const { return block_; }
  BlockId new_block();
  void move_to(BlockId block) { block_ = block; }

  // Returns a new register.
  Value fresh(Type type);
  Value value_of(RegisterId id) const;

  // Appends an instruction. The returned reference is valid until the next instruction or block is added.
  Instruction& emit(std::string_view opcode, Modifiers modifiers, std::vector<Operand> operands);
  void append(Instruction instruction);
  // Emits `opcode.modifiers result, inputs...` with a new register as the result, and returns that register.
  Value compute(Type result, std::string_view opcode, Modifiers modifiers,
                std::initializer_list<Value> inputs);

  void assign(const Value& target, const Value& source);
  Value copy(const Value& source);
  // Returns `source`, or a copy in an untyped register if it is a floating-point register, which integer
  // instructions do not accept.
  Value as_integer(const Value& source);
  Value special(std::string_view name, Type type = Type::U32);
  // The address has 32 bits for shared memory and 64 bits otherwise.
  Value address_of(const ptx::Variable& variable);
  Value convert(Type to, const Value& source);

  Value add(const Value& a, const Value& b) { return arithmetic("add", a, b); }
  Value sub(const Value& a, const Value& b) { return arithmetic("sub", a, b); }
  Value div(const Value& a, const Value& b) { return arithmetic("div", a, b); }
  Value min(const Value& a, const Value& b) { return arithmetic("min", a, b); }
  Value max(const Value& a, const Value& b) { return arithmetic("max", a, b); }
  Value shr(const Value& a, const Value& b) { return arithmetic("shr", a, b); }
  Value mul(const Value& a, const Value& b);
  // Returns base + index * scale, where the base has 64 bits and the factors have 32.
  Value scaled_add(const Value& base, const Value& index, const Value& scale);
  Value shl(const Value& a, const Value& b) { return logic("shl", a, b); }
  Value bit_and(const Value& a, const Value& b) { return logic("and", a, b); }
  Value bit_or(const Value& a, const Value& b) { return logic("or", a, b); }
  Value bit_not(const Value& a);
  Value popcount(const Value& a);
  Value compare(std::string_view relation, const Value& a, const Value& b);
  Value select(const Value& condition, const Value& if_true, const Value& if_false);
  // Returns a predicate that is always true.
  Value truth();

  // These two split a value of any type into 32-bit words, low word first, and join such words again.
  std::vector<Value> to_words(const Value& source);
  void from_words(const Value& target, const std::vector<Value>& words);

  Value load(Type type, const Place& place, bool is_volatile = false);
  void load_into(const Value& target, const Place& place);
  void store(const Place& place, const Value& value);
  Value atomic(std::string_view operation, const Place& place, std::initializer_list<Value> inputs);
  // Emits `red`, which is an atomic operation with no result.
  void reduce(std::string_view operation, const Place& place, const Value& value);
  void fence(std::string_view level) { emit("membar", {level}, {}); }

  Value active_lanes() { return compute(Type::U32, "activemask", {"b32"}, {}); }
  // Emits `__syncwarp(__activemask())`, and returns the mask.
  Value synchronise_active_lanes();
  Value ballot(const Value& predicate, const Value& lanes);
  // Emits an aligned barrier for the whole block, and returns `predicate` reduced by "popc" or "or".
  Value reduce_over_block(std::string_view operation, const Value& barrier, const Value& predicate);
  Value any_lane(const Value& predicate, const Value& lanes);
  // leads() tests whether this thread is the lowest of `lanes`. from_leader() returns that lane's `value`.
  Value leads(const Value& lanes);
  Value from_leader(const Value& value, const Value& lanes) {
    return from_lane(value, lowest_lane(lanes), lanes);
  }
  Value lowest_lane(const Value& lanes) { return popcount(bit_and(bit_not(lanes), sub(lanes, 1))); }
  Value from_lane(const Value& value, const Value& lane, const Value& lanes);

  void call(std::string callee, std::vector<Operand> arguments, std::vector<Operand> results = {});
  void jump(BlockId target);
  void branch(const Value& condition, BlockId if_true, BlockId if_false);
  // Branches to `target` if the condition holds. Building continues in a new block, which runs otherwise.
  void jump_if(const Value& condition, BlockId target);
  void trap_if(const Value& condition);

  template <class Body>
  void when(const Value& condition, const Body& body) {
    const BlockId inside = new_block();
    const BlockId after = new_block();
    branch(condition, inside, after);
    move_to(inside);
    body();
    jump(after);
    move_to(after);
  }

  // Emits `for (index = first; index < end; index += step) body(index)` with an unsigned 32-bit index.
  template <class Body>
  void count(const Value& first, const Value& end, const Value& step, const Body& body) {
    const Value index = copy(first);
    when(compare("lt", index, end), [&] {
      const BlockId top = new_block();
      jump(top);
      move_to(top);
      body(index);
      assign(index, add(index, step));
      jump_if(compare("lt", index, end), top);
    });
  }

 private:
  Value arithmetic(std::string_view opcode, const Value& a, const Value& b);
  Value logic(std::string_view opcode, const Value& a, const Value& b);

  Function* function_;
  BlockId block_;
};

}  // namespace longhaul::rewrite
