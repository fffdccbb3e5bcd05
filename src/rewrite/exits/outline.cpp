#include "rewrite/exits/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "ptx/instructions.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// Returns the blocks as a function, which still names the kernel's registers.
Function copy_blocks(const Function& kernel, const std::vector<BlockId>& blocks) {
  Function function;
  std::unordered_map<BlockId, BlockId> renumbered;
  for (const BlockId block : blocks) {
    renumbered[block] = static_cast<BlockId>(function.blocks.size());
    function.blocks.push_back(kernel.blocks[block]);
  }
  const auto end = static_cast<BlockId>(function.blocks.size());
  for (ptx::Block& block : function.blocks) {
    for_each_target(block, [&](BlockId& target) {
      const auto found = renumbered.find(target);
      target = found == renumbered.end() ? end : found->second;
    });
    if (Instruction& last = block.code.back(); last.opcode == "ret" || last.opcode == "exit")
      last = {.opcode = "bra", .operands = {label_operand(end)}};
  }
  function.blocks.push_back({{{.opcode = "ret"}}});
  return function;
}

// Preparation takes out of a function the instructions that the kernel must run for it. Each of them writes a
// register of its own.
class Preparation {
 public:
  Preparation(const ptx::Module& module, const Function& kernel) : module_(module), kernel_(kernel) {}

  std::vector<Instruction> take_from(Function& function) {
    for (ptx::Block& block : function.blocks) {
      for (Instruction& instruction : block.code) {
        if (belongs_to_caller(instruction)) take(instruction);
      }
      std::erase_if(block.code, [](const Instruction& each) { return each.opcode.empty(); });
    }
    return std::move(taken_);
  }

 private:
  // Every variable counts as the kernel's, so that an outlined function names none.
  bool names_kernel_variable(const Instruction& instruction) const {
    bool found = false;
    for_each_operand_of(instruction, Operand::Kind::Symbol, [&](const Operand& symbol) {
      found = found || module_.function(symbol.name) == nullptr;
    });
    return found;
  }

  // Returns true for a `mov` or an `add` that makes an address from that of a parameter.
  bool makes_parameter_address(const Instruction& instruction) const {
    if (instruction.opcode != "mov" &&
        (instruction.opcode != "add" || !instruction.operands[2].is(Operand::Kind::Integer)))
      return false;
    const Operand& source = instruction.operands[1];
    if (source.is(Operand::Kind::Register)) return addresses_.contains(source.id);
    return source.is(Operand::Kind::Symbol) &&
           std::ranges::count(kernel_.signature.parameters, source.name, &ptx::Variable::name) != 0;
  }

  // A parameter may be read through a register, which a chain of `mov` and `add` has set.
  bool belongs_to_caller(const Instruction& instruction) const {
    const std::string_view opcode = instruction.opcode;
    if (opcode == "cp" || (opcode == "ld" && instruction.has("param"))) return true;
    return names_kernel_variable(instruction) || makes_parameter_address(instruction);
  }

  void take(Instruction& instruction) {
    if (makes_parameter_address(instruction)) addresses_.insert(instruction.operands[0].id);
    const auto same = std::ranges::find_if(taken_, [&](const Instruction& other) {
      return instruction.opcode == "ld" && other.opcode == "ld" && other.modifiers == instruction.modifiers &&
             other.operands[1] == instruction.operands[1] && other.operands[0].is(Operand::Kind::Register) &&
             instruction.operands[0].is(Operand::Kind::Register) &&
             type_written(other) == type_written(instruction) && ptx::size_of(type_written(other)) >= 4;
    });
    if (same == taken_.end()) {
      taken_.push_back(std::exchange(instruction, {}));
      return;
    }
    instruction = {.opcode = "mov",
                   .modifiers = {ptx::size_of(type_written(instruction)) == 8 ? "b64" : "b32"},
                   .operands = {instruction.operands[0], same->operands[0]}};
  }

  // A load may widen its value, so this is not always the instruction's type.
  Type type_written(const Instruction& instruction) const {
    return kernel_.registers[instruction.operands[0].id];
  }

  const ptx::Module& module_;
  const Function& kernel_;
  std::vector<Instruction> taken_;
  std::set<RegisterId> addresses_;
};

// Gives the function registers of its own. Returns the kernel's register for each.
std::vector<RegisterId> renumber_registers(Function& function, const Function& kernel) {
  std::unordered_map<RegisterId, RegisterId> own;
  std::vector<RegisterId> original;
  const auto renumber = [&](RegisterId& id) {
    const auto [entry, is_new] = own.try_emplace(id, static_cast<RegisterId>(original.size()));
    if (is_new) {
      original.push_back(id);
      function.registers.push_back(kernel.registers[id]);
    }
    id = entry->second;
  };
  for_each_instruction(function, [&](Instruction& instruction) {
    if (instruction.guard) renumber(instruction.guard->predicate);
    for_each_operand_of(instruction, Operand::Kind::Register, [&](Operand& each) { renumber(each.id); });
  });
  return original;
}

void receive_arguments(Function& function, const RegisterSet& inputs) {
  const BlockId body = split_off(function, {0, 0});
  Builder build(function, 0);
  for (const RegisterId id : inputs) {
    std::vector<Value> words;
    while (words.size() < words_in(function.registers[id])) {
      function.signature.parameters.push_back(
          {.space = Space::Reg,
           .type = Type::B32,
           .register_id = words.emplace_back(build.fresh(Type::U32)).id()});
    }
    build.from_words(build.value_of(id), words);
  }
  build.jump(body);
}

// A function has at most one result, so the outputs share an array. Returns the size of that array.
std::uint32_t return_results(Function& function, BlockId end, const RegisterSet& outputs) {
  std::uint32_t bytes = 0;
  for (const RegisterId id : outputs) bytes += 4 * words_in(function.registers[id]);
  if (bytes == 0) return 0;
  const ptx::Variable& result =
      function.signature.results.emplace_back(byte_array("__longhaul_result", Space::Param, bytes, 4));
  function.blocks[end].code.clear();
  Builder build(function, end);
  std::int64_t offset = 0;
  for (const RegisterId id : outputs) {
    for (const Value& word : build.to_words(build.value_of(id))) build.store(at(result, 4 * offset++), word);
  }
  build.emit("ret", {}, {});
  return bytes;
}

// ptxas would move the loads of parameters that several calls share in front of the kernel's loops, where
// they would take registers from the program. So each call adds to their addresses a zero that is read in
// place, and that ptxas cannot know.
void append_unhoistably(Builder& build, const std::vector<Instruction>& preparation) {
  constexpr std::int64_t kBitOfNoMultiprocessor = 1 << 30;
  std::optional<Value> zero;
  for (Instruction instruction : preparation) {
    if (instruction.opcode == "ld" && instruction.has("param") &&
        instruction.operands[1].elements[0].is(Operand::Kind::Symbol)) {
      if (!zero) zero = build.bit_and(build.special("%smid"), kBitOfNoMultiprocessor);
      Operand& base = instruction.operands[1].elements[0];
      base = build.add(build.copy(Value(base, Type::U32)), *zero).operand;
    }
    build.append(std::move(instruction));
  }
}

}  // namespace

OutlinedCode::OutlinedCode(ptx::Module& module, const Function& kernel, std::string name,
                           const std::vector<BlockId>& blocks, const RegisterSet& wanted)
    : name_(std::move(name)) {
  Function function = copy_blocks(kernel, blocks);
  function.name = name_;
  preparation_ = Preparation(module, kernel).take_from(function);
  const std::vector<RegisterId> original = renumber_registers(function, kernel);
  const auto in_kernel = [&](RegisterSet registers) {
    for (RegisterId& id : registers) id = original[id];
    return registers;
  };

  const FlowGraph graph(function);
  RegisterSet outputs = written_in(function, graph.order());
  std::erase_if(outputs, [&](RegisterId id) { return !contains(wanted, original[id]); });
  result_bytes_ = return_results(function, static_cast<BlockId>(blocks.size()), outputs);
  const RegisterSet inputs = Liveness(function, graph).on_entry(0);
  receive_arguments(function, inputs);
  inputs_ = in_kernel(inputs);
  outputs_ = in_kernel(outputs);
  module.functions.push_back(std::move(function));
}

void OutlinedCode::call(Builder& build) const {
  append_unhoistably(build, preparation_);
  std::vector<Operand> arguments;
  for (const RegisterId id : inputs_) {
    for (const Value& word : build.to_words(build.value_of(id))) arguments.push_back(word.operand);
  }
  std::vector<ptx::Variable>& variables = build.function().variables;
  const ptx::Variable result =
      byte_array(fmt::format("__longhaul_result{}", variables.size()), Space::Param, result_bytes_, 4);
  std::vector<Operand> results;
  if (result_bytes_ != 0) results.push_back(symbol_operand(variables.emplace_back(result).name));
  build.call(name_, std::move(arguments), std::move(results));
  std::int64_t offset = 0;
  for (const RegisterId id : outputs_) {
    std::vector<Value> words;
    while (words.size() < words_in(build.function().registers[id]))
      words.push_back(build.load(Type::U32, at(result, 4 * offset++)));
    build.from_words(build.value_of(id), words);
  }
}

}  // namespace longhaul::rewrite
