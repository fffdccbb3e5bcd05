#include "rewrite/prepare/software_stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "ptx/instructions.h"
#include "rewrite/analysis/liveness.h"
#include "rewrite/ir/edit.h"

namespace longhaul::rewrite {
namespace {

// Returns, for each recursive call in the order of the blocks, the registers that are live after the call and
// that it does not write.
std::vector<RegisterSet> live_across_calls(const Function& function,
                                           const std::function<bool(const Instruction&)>& recurses) {
  const FlowGraph graph(function);
  const Liveness liveness(function, graph);
  std::vector<RegisterSet> sets;
  for (auto block = static_cast<BlockId>(function.blocks.size()); block-- > 0;) {
    const std::vector<Instruction>& code = function.blocks[block].code;
    if (std::none_of(code.begin(), code.end(), recurses)) continue;
    std::set<RegisterId> live;
    for (const BlockId next : graph.successors(block))
      live.insert(liveness.on_entry(next).begin(), liveness.on_entry(next).end());
    live.erase(kCarryFlag);
    for (std::size_t index = code.size(); index-- > 0;) {
      const ptx::Semantics semantics = ptx::semantics_of(code[index]);
      if (!code[index].guard)
        ptx::for_each_written(code[index], semantics, [&](RegisterId id) { live.erase(id); });
      if (recurses(code[index])) sets.emplace_back(live.begin(), live.end());
      ptx::for_each_read(code[index], semantics, [&](RegisterId id) { live.insert(id); });
    }
  }
  std::reverse(sets.begin(), sets.end());
  return sets;
}

void prepend(std::vector<Operand>& list, const Value& value) { list.insert(list.begin(), value.operand); }

class Framer {
 public:
  Framer(Function& function, const CallPlan& plan, ptx::Variable stack)
      : function_(function),
        plan_(plan),
        stack_(std::move(stack)),
        frame_(Builder(function, 0).fresh(Type::U32)) {}

  void run() {
    const std::uint32_t cycle = plan_.of(function_.name).cycle;
    const auto recurses = [&](const Instruction& instruction) {
      return instruction.opcode == "call" && plan_.of(instruction.operands[1].name).cycle == cycle;
    };
    const std::vector<RegisterSet> kept = live_across_calls(function_, recurses);
    move_locals();
    std::uint64_t frame_bytes = local_bytes_;
    for (const RegisterSet& registers : kept) frame_bytes = std::max(frame_bytes, bytes_with(registers));

    auto next = kept.begin();
    rewrite_instructions(function_, [&](Builder& build, Instruction& instruction) {
      if (instruction.opcode == "ret") prepend(instruction.operands, frame_);
      if (recurses(instruction)) {
        call_with_frame(build, std::move(instruction), *next++);
      } else {
        build.append(std::move(instruction));
      }
    });
    auto& parameters = function_.signature.parameters;
    parameters.insert(parameters.begin(),
                      {.space = Space::Reg, .type = Type::B32, .register_id = frame_.id()});
    const BlockId body = split_off(function_, {0, 0});
    Builder build(function_, 0);
    build.trap_if(build.compare("gt", build.add(frame_, static_cast<std::int64_t>(frame_bytes)),
                                static_cast<std::int64_t>(stack_.bytes())));
    build.jump(body);
    function_.variables.push_back(stack_);
  }

 private:
  Value frame_address(Builder& build) const { return build.scaled_add(build.address_of(stack_), frame_, 1); }

  void move_locals() {
    std::map<std::string, std::int64_t> offsets;
    std::erase_if(function_.variables, [&](const ptx::Variable& variable) {
      if (variable.space != Space::Local) return false;
      local_bytes_ = round_up(local_bytes_, variable.effective_alignment());
      offsets[variable.name] = static_cast<std::int64_t>(local_bytes_);
      local_bytes_ = round_up(local_bytes_ + variable.bytes(), 4);
      return true;
    });
    replace_symbols(function_, [&](Builder& build, const std::string& name) -> std::optional<Value> {
      const auto found = offsets.find(name);
      if (found == offsets.end()) return std::nullopt;
      return build.add(frame_address(build), found->second);
    });
  }

  std::uint64_t bytes_with(const RegisterSet& registers) const {
    std::uint64_t bytes = local_bytes_;
    for (const RegisterId id : registers) bytes += 4ULL * words_in(function_.registers[id]);
    return round_up(bytes, stack_.alignment);
  }

  void call_with_frame(Builder& build, Instruction call, const RegisterSet& kept) const {
    const auto size = static_cast<std::int64_t>(bytes_with(kept));
    auto offset = static_cast<std::int64_t>(local_bytes_);
    Value address = frame_address(build);
    for (const RegisterId id : kept) {
      for (const Value& word : build.to_words(build.value_of(id))) {
        build.store(at(Space::Local, address, offset), word);
        offset += 4;
      }
    }
    const Value back = build.fresh(Type::U32);
    prepend(call.operands[2].elements, build.add(frame_, size));
    prepend(call.operands[0].elements, back);
    build.append(std::move(call));

    build.assign(frame_, build.sub(back, size));
    offset = static_cast<std::int64_t>(local_bytes_);
    address = frame_address(build);
    for (const RegisterId id : kept) {
      std::vector<Value> words;
      for (; words.size() < words_in(function_.registers[id]); offset += 4) {
        words.push_back(build.load(Type::U32, at(Space::Local, address, offset)));
      }
      build.from_words(build.value_of(id), words);
    }
  }

  Function& function_;
  const CallPlan& plan_;
  ptx::Variable stack_;
  Value frame_;
  std::uint64_t local_bytes_ = 0;
};

}  // namespace

void add_software_stacks(const std::vector<Function*>& functions, const CallPlan& plan,
                         std::uint32_t stack_bytes) {
  std::map<std::uint32_t, ptx::Variable> stacks;
  for (const Function* function : functions) {
    const std::uint32_t cycle = plan.of(function->name).cycle;
    if (cycle == kNone) continue;
    const std::string name = fmt::format("__longhaul_stack{}", cycle);
    ptx::Variable& stack =
        stacks.try_emplace(cycle, byte_array(name, Space::Local, stack_bytes, 4)).first->second;
    for (const ptx::Variable& variable : function->variables) {
      if (variable.space == Space::Local)
        stack.alignment = std::max(stack.alignment, variable.effective_alignment());
    }
  }
  if (stacks.empty()) return;

  for (Function* function : functions) {
    const std::uint32_t own = plan.of(function->name).cycle;
    rewrite_instructions(*function, [&](Builder& build, Instruction& instruction) {
      const std::uint32_t cycle =
          instruction.opcode == "call" ? plan.of(instruction.operands[1].name).cycle : kNone;
      if (cycle != kNone && cycle != own) {
        prepend(instruction.operands[2].elements, 0);
        prepend(instruction.operands[0].elements, build.fresh(Type::U32));
      }
      build.append(std::move(instruction));
    });
    if (own != kNone) Framer(*function, plan, stacks.at(own)).run();
  }
}

}  // namespace longhaul::rewrite
