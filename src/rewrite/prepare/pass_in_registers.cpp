#include "rewrite/prepare/pass_in_registers.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

using Words = std::vector<Value>;

constexpr std::string_view kVariablePrefix = "__longhaul_argument";
constexpr std::uint64_t kLargestArgument = 1 << 16;

std::size_t words_of(const ptx::Variable& variable) { return (variable.bytes() + 3) / 4; }

bool accesses_parameter(const Instruction& instruction) {
  return (instruction.opcode == "ld" || instruction.opcode == "st") &&
         std::any_of(instruction.modifiers.begin(), instruction.modifiers.end(),
                     [](const std::string& modifier) { return modifier.starts_with("param"); });
}

Operand& address_in(Instruction& access) { return access.operands[access.opcode == "ld" ? 1 : 0]; }

std::vector<Operand> operands_of(const Words& words) {
  std::vector<Operand> operands;
  for (const Value& word : words) operands.push_back(word.operand);
  return operands;
}

// Returns the type of the widest access that the variable's size and alignment allow.
Type piece_type(const ptx::Variable& variable) {
  std::uint32_t bytes = std::min(variable.effective_alignment(), 8U);
  while (variable.bytes() % bytes != 0) bytes /= 2;
  return unsigned_type(bytes);
}

class RegisterPasser {
 public:
  RegisterPasser(Function& function, const Signatures& signatures, const CallPlan& plan,
                 std::uint32_t& serial)
      : function_(function), signatures_(signatures), plan_(plan), serial_(serial), build_(function, 0) {}

  OrRefusal<void> run() {
    const auto blocks = static_cast<BlockId>(function_.blocks.size());
    assign_words();
    for (BlockId block = 0; block < blocks && !malformed_; ++block) {
      std::vector<Instruction> code = std::exchange(function_.blocks[block].code, {});
      function_.blocks[block].code.reserve(code.size());
      build_.move_to(block);
      if (block == 0 && !function_.is_kernel) receive_parameters();
      for (Instruction& instruction : code) lower(std::move(instruction));
    }
    function_.prototypes.clear();
    if (!malformed_) return {};
    return tl::unexpected(
        Refusal{codes::kMalformed,
                "a call or a parameter access does not match its declaration, or passes over 64 KiB",
                "correct the PTX, or pass large arguments by reference", *malformed_});
  }

 private:
  Words fresh_words(std::size_t count) {
    Words words;
    while (words.size() < count) words.push_back(build_.fresh(Type::U32));
    return words;
  }

  void assign_words() {
    const auto assign = [&](const ptx::Variable& variable) {
      if (variable.bytes() > kLargestArgument) {
        malformed_ = variable.line;
      } else if (variable.space == Space::Param) {
        words_[variable.name] = fresh_words(words_of(variable));
      }
    };
    std::erase_if(function_.variables, [&](const ptx::Variable& variable) {
      if (variable.space == Space::Param) assign(variable);
      return variable.space == Space::Param;
    });
    if (function_.is_kernel) return;

    const ptx::Signature& own = signatures_.at(function_.name);
    const std::unordered_set<std::string> escaping = names_taken_as_addresses();
    for (const auto* list : {&own.parameters, &own.results}) {
      for (const ptx::Variable& formal : *list) {
        assign(formal);
        if (escaping.contains(formal.name)) in_memory_[formal.name] = new_variable(formal, Space::Local);
      }
    }
  }

  std::unordered_set<std::string> names_taken_as_addresses() const {
    std::unordered_set<std::string> names;
    for_each_instruction(function_, [&](const Instruction& instruction) {
      if (accesses_parameter(instruction) || instruction.opcode == "call") return;
      for_each_operand_of(instruction, Operand::Kind::Symbol,
                          [&](const Operand& symbol) { names.insert(symbol.name); });
    });
    return names;
  }

  ptx::Variable new_variable(ptx::Variable like, Space space) {
    like.name = fmt::format("{}{}", kVariablePrefix, ++serial_);
    like.space = space;
    like.pointer_attribute.clear();
    function_.variables.push_back(like);
    return like;
  }

  // Sets `target` as a load of `type` at byte `offset` of `words` would. The target may be wider than `type`.
  void read_piece(const Value& target, Type type, const Words& words, std::int64_t offset) {
    const std::uint32_t bytes = ptx::size_of(type);
    Words piece(words.begin() + (offset / 4), words.begin() + ((offset + bytes + 3) / 4));
    const bool is_signed = ptx::is_signed(type);
    if (bytes < 4) {
      piece[0] = build_.compute(Type::U32, "bfe", {is_signed ? "s32" : "u32"},
                                {piece[0], offset % 4 * 8, bytes * 8});
    }
    while (piece.size() < words_in(target.type)) {
      piece.push_back(is_signed ? build_.shr(piece.back().as(Type::S32), 31) : build_.copy(0));
    }
    build_.from_words(target, piece);
  }

  void write_piece(const Words& words, std::int64_t offset, Type type, const Value& source) {
    const std::uint32_t bytes = ptx::size_of(type);
    const Words piece = build_.to_words(source);
    if (bytes < 4) {
      const Value& word = words[offset / 4];
      build_.emit("bfi", {"b32"}, operands_of({word, piece[0], word, offset % 4 * 8, bytes * 8}));
      return;
    }
    for (std::size_t i = 0; i < bytes / 4 && i < piece.size(); ++i)
      build_.assign(words[(offset / 4) + i], piece[i]);
  }

  // Returns the operand if it is a register, and otherwise moves the literal into a new register.
  Value in_register(const Operand& operand, Type type) {
    if (operand.is(Operand::Kind::Register)) return build_.value_of(operand.id);
    if (ptx::size_of(type) == 1) type = Type::U16;
    if (operand.is(Operand::Kind::Float32) && !ptx::is_float(type)) type = Type::F32;
    if (operand.is(Operand::Kind::Float64) && !ptx::is_float(type)) type = Type::F64;
    return build_.compute(type, "mov", {ptx::name_of(type)}, {Value(operand, type)});
  }

  void copy_out(const ptx::Variable& variable, const Words& words) {
    const Type type = piece_type(variable);
    for (std::int64_t offset = 0; std::cmp_less(offset, variable.bytes()); offset += ptx::size_of(type)) {
      const Value piece = build_.fresh(type == Type::U64 ? type : Type::U32);
      read_piece(piece, type, words, offset);
      build_.store(at(variable, offset), piece.as(type));
    }
  }

  void copy_in(const Words& words, const ptx::Variable& variable) {
    const Type type = piece_type(variable);
    for (std::int64_t offset = 0; std::cmp_less(offset, variable.bytes()); offset += ptx::size_of(type)) {
      write_piece(words, offset, type, build_.value_of(build_.load(type, at(variable, offset)).id()));
    }
  }

  void receive_parameters() {
    function_.signature = {};
    for (const ptx::Variable& formal : signatures_.at(function_.name).parameters) {
      const Words words = formal.space == Space::Reg ? fresh_words(words_of(formal)) : words_.at(formal.name);
      if (formal.space == Space::Reg) build_.from_words(build_.value_of(formal.register_id), words);
      if (const auto copy = in_memory_.find(formal.name); copy != in_memory_.end())
        copy_out(copy->second, words);
      for (const Value& word : words) {
        function_.signature.parameters.push_back(
            {.space = Space::Reg, .type = Type::B32, .register_id = word.id()});
      }
    }
  }

  void lower(Instruction instruction) {
    for_each_operand_of(instruction, Operand::Kind::Symbol, [&](Operand& symbol) {
      const auto copy = in_memory_.find(symbol.name);
      if (copy != in_memory_.end() && instruction.opcode != "call") symbol.name = copy->second.name;
    });
    if (instruction.opcode == "call") {
      lower_call(instruction);
    } else if (instruction.opcode == "ret" && !function_.is_kernel) {
      lower_return();
    } else if (accesses_parameter(instruction)) {
      lower_access(std::move(instruction));
    } else {
      build_.append(std::move(instruction));
    }
  }

  void lower_access(Instruction access) {
    const auto words = words_.find(address_in(access).elements[0].name);
    if (words == words_.end()) {
      // A device function's parameter whose address is taken lives in local memory.
      for (std::string& modifier : access.modifiers) {
        if (!function_.is_kernel && (modifier == "param" || modifier == "param::func")) modifier = "local";
      }
      build_.append(std::move(access));
    } else if (access.guard) {
      Value condition = build_.value_of(access.guard->predicate);
      condition.operand.negated = access.guard->negated;
      build_.when(condition, [&] { move_pieces(access, words->second); });
    } else {
      move_pieces(access, words->second);
    }
  }

  void move_pieces(Instruction& access, const Words& words) {
    const bool loads = access.opcode == "ld";
    const Type type = ptx::type_of(access).value_or(Type::B32);
    const Operand& data = access.operands[loads ? 0 : 1];
    std::int64_t offset = address_in(access).value + address_in(access).elements[0].value;
    for (const Operand& element : data.is(Operand::Kind::Vector) ? data.elements : std::vector{data}) {
      if (offset < 0 || std::cmp_greater(offset, words.size() * 4) ||
          offset % std::min(ptx::size_of(type), 4U) != 0 ||
          std::cmp_greater(offset + ptx::size_of(type), words.size() * 4)) {
        malformed_ = access.line;
        return;
      }
      if (loads && element.is(Operand::Kind::Register))
        read_piece(build_.value_of(element.id), type, words, offset);
      if (!loads && !element.is(Operand::Kind::Sink))
        write_piece(words, offset, type, in_register(element, type));
      offset += ptx::size_of(type);
    }
  }

  void lower_return() {
    Words results;
    for (const ptx::Variable& formal : signatures_.at(function_.name).results) {
      const bool in_register = formal.space == Space::Reg;
      const Words words = argument_words(
          in_register ? register_operand(formal.register_id) : symbol_operand(formal.name), formal);
      results.insert(results.end(), words.begin(), words.end());
    }
    build_.emit("ret", {}, operands_of(results));
  }

  Words argument_words(const Operand& argument, const ptx::Variable& formal) {
    const auto named = words_.find(argument.name);
    Words words = named != words_.end() ? named->second : build_.to_words(in_register(argument, formal.type));
    if (const auto copy = in_memory_.find(argument.name); copy != in_memory_.end())
      copy_in(words, copy->second);
    while (words.size() < words_of(formal)) words.push_back(build_.copy(0));
    words.resize(words_of(formal));
    return words;
  }

  void deliver(const Operand& result, Words words) {
    if (result.is(Operand::Kind::Register)) {
      words.resize(words_in(function_.registers[result.id]), 0);
      build_.from_words(build_.value_of(result.id), words);
    } else if (const auto named = words_.find(result.name); named != words_.end()) {
      for (std::size_t i = 0; i < std::min(words.size(), named->second.size()); ++i)
        build_.assign(named->second[i], words[i]);
    }
  }

  void lower_call(const Instruction& call) {
    if (call.operands[1].is(Operand::Kind::Symbol)) {
      call_directly(call, call.operands[1].name);
      return;
    }
    const BlockId after = build_.new_block();
    for (const std::string& callee : callees_of(call)) {
      const Value pointer =
          build_.compute(Type::U64, "mov", {"u64"}, {Value(symbol_operand(callee), Type::U64)});
      const BlockId other = build_.new_block();
      build_.jump_if(build_.compare("ne", pointer, Value(call.operands[1], Type::U64)), other);
      call_directly(call, callee);
      build_.jump(after);
      build_.move_to(other);
    }
    build_.emit("trap", {}, {});
    build_.move_to(after);
  }

  void call_directly(const Instruction& original, const std::string& callee) {
    const ptx::Signature& signature = signatures_.at(callee);
    const std::vector<Operand>& results = original.operands[0].elements;
    const std::vector<Operand>& arguments = original.operands[2].elements;
    const auto too_large = [](const ptx::Variable& formal) { return formal.bytes() > kLargestArgument; };
    if (arguments.size() != signature.parameters.size() || results.size() > signature.results.size() ||
        std::ranges::any_of(signature.parameters, too_large) ||
        std::ranges::any_of(signature.results, too_large)) {
      malformed_ = original.line;
      return;
    }
    std::vector<Words> passed;
    passed.reserve(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i)
      passed.push_back(argument_words(arguments[i], signature.parameters[i]));
    std::vector<Words> returned;
    returned.reserve(signature.results.size());
    for (const ptx::Variable& formal : signature.results) returned.push_back(fresh_words(words_of(formal)));

    Instruction call = {.opcode = "call", .line = original.line, .source = original.source};
    call.operands = {group_operand(Operand::Kind::List, {}), symbol_operand(callee),
                     group_operand(Operand::Kind::List, {})};
    if (plan_.of(callee).treatment == Treatment::Call) {
      call_through_memory(std::move(call), signature, passed, returned);
    } else {
      for (const Words& words : passed)
        std::ranges::move(operands_of(words), std::back_inserter(call.operands[2].elements));
      for (const Words& words : returned)
        std::ranges::move(operands_of(words), std::back_inserter(call.operands[0].elements));
      build_.append(std::move(call));
    }
    for (std::size_t i = 0; i < results.size(); ++i) deliver(results[i], returned[i]);
  }

  void call_through_memory(Instruction call, const ptx::Signature& signature,
                           const std::vector<Words>& passed, const std::vector<Words>& returned) {
    for (std::size_t i = 0; i < passed.size(); ++i) {
      const ptx::Variable& formal = signature.parameters[i];
      if (formal.space == Space::Reg) {
        const Value value = build_.fresh(formal.type);
        build_.from_words(value, passed[i]);
        call.operands[2].elements.push_back(value.operand);
      } else {
        const ptx::Variable variable = new_variable(formal, Space::Param);
        copy_out(variable, passed[i]);
        call.operands[2].elements.push_back(symbol_operand(variable.name));
      }
    }
    std::vector<ptx::Variable> results;
    for (ptx::Variable formal : signature.results) {
      const bool in_register = formal.space == Space::Reg;
      if (in_register) formal.register_id = build_.fresh(formal.type).id();
      results.push_back(in_register ? formal : new_variable(formal, Space::Param));
      call.operands[0].elements.push_back(in_register ? register_operand(formal.register_id)
                                                      : symbol_operand(results.back().name));
    }
    build_.append(std::move(call));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].space == Space::Reg) {
        write_piece(returned[i], 0, bit_type(4 * words_in(results[i].type)),
                    build_.value_of(results[i].register_id));
      } else {
        copy_in(returned[i], results[i]);
      }
    }
  }

  Function& function_;
  const Signatures& signatures_;
  const CallPlan& plan_;
  std::uint32_t& serial_;
  Builder build_;
  std::unordered_map<std::string, Words> words_;
  // Each parameter whose address is taken has a copy in local memory, listed here under the parameter's name.
  std::unordered_map<std::string, ptx::Variable> in_memory_;
  std::optional<std::uint32_t> malformed_;  // This is the line of the malformed PTX, if any was found.
};

}  // namespace

bool reads_call_result(const Instruction& instruction) {
  return instruction.opcode == "ld" && instruction.has("param") &&
         instruction.operands[1].elements[0].name.starts_with(kVariablePrefix);
}

OrRefusal<void> pass_in_registers(Function& function, const Signatures& signatures, const CallPlan& plan,
                                  std::uint32_t& serial) {
  return RegisterPasser(function, signatures, plan, serial).run();
}

}  // namespace longhaul::rewrite
