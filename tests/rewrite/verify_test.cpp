// Each test damages what a pass left, and expects the verifier to name the pass and the fault.
#include "rewrite/ir/verify.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "rewrite/ir/builder.h"
#include "rewrite/kernels.h"

namespace longhaul::rewrite {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// A Victim is a copy of the module, with short ways to its parts.
struct Victim {
  Function& kernel() { return module.functions.back(); }
  std::vector<Instruction>& entry() { return kernel().blocks[0].code; }
  Operand fresh(Type type) { return Builder(kernel(), 0).fresh(type).operand; }
  void prepend(Instruction instruction) { entry().insert(entry().begin(), std::move(instruction)); }

  Instruction& first(std::string_view opcode) {
    for (ptx::Block& block : kernel().blocks) {
      for (Instruction& instruction : block.code) {
        if (instruction.opcode == opcode) return instruction;
      }
    }
    throw std::invalid_argument(std::string(opcode));
  }

  ptx::Module module;
};

using Damage = std::function<void(Victim&)>;

// Returns the verifier's complaints over a whole rewrite, in which it sees the damage after `pass`.
std::string complaints(std::string_view pass, const Damage& damage) {
  const std::string body = "call (%y), twice, (%x); ld.global.u32 %j, [counter];" + counted("bar.sync 0;");
  const char* const before =
      ".global .u32 counter; .func uncalled() { ret; }"
      ".func (.reg .b32 r) twice(.reg .b32 v) { add.u32 r, v, v; ret; }";
  std::string text;
  EXPECT_TRUE(
      rewrite_kernel(ptx::parse(kernel_text(body, before)).value(), "k", {}, [&](const PassOutput& output) {
        Victim victim = {output.module};
        if (output.pass == pass) damage(victim);
        const Result<void> checked = verify({output.pass, output.form, victim.module, output.original});
        if (!checked) text += checked.error().message;
      }));
  return text;
}

void expect_caught(const std::string& fault, const Damage& damage,
                   const std::string& pass = "normalise_functions") {
  EXPECT_THAT(complaints(pass, damage),
              AllOf(StartsWith("the pass " + pass + " broke the IR: "), HasSubstr(fault)));
}

TEST(Verifier, NamesWhicheverPassDidTheDamage) {
  EXPECT_EQ(complaints("add_frame", [](Victim&) {}), "");
  for (const std::string& pass : pass_names())
    expect_caught("in k, block ", [](Victim& v) { v.kernel().registers.clear(); }, pass);
}

TEST(Verifier, CatchesBadTerminators) {
  expect_caught("block 0 has no terminator", [](Victim& v) { v.entry().pop_back(); });
  expect_caught("block 0 has no terminator", [](Victim& v) { v.entry().clear(); });
  expect_caught("has no terminator", [](Victim& v) { v.first("ret").guard = {v.fresh(Type::Pred).id}; });
  expect_caught("more code follows", [](Victim& v) { v.prepend({.opcode = "exit"}); });
  expect_caught(
      "falls out of the last block", [](Victim& v) { v.kernel().blocks.emplace_back(); }, "lay_out_blocks");
}

TEST(Verifier, CatchesBadBranchTargets) {
  expect_caught("block 999 does not exist", [](Victim& v) { v.first("bra").operands[0].id = 999; });
  expect_caught("branches to the entry", [](Victim& v) { v.first("bra").operands[0].id = 0; });
  expect_caught("operand 1 has the wrong kind",
                [](Victim& v) { v.first("bra").operands[0] = v.fresh(Type::U32); });
  expect_caught("only a branch", [](Victim& v) { v.first("bar").operands[0] = label_operand(1); });
}

TEST(Verifier, CatchesBadRegisters) {
  expect_caught("register 999 is not", [](Victim& v) { v.first("st").operands[0].elements[0].id = 999; });
  expect_caught("of a parameter",
                [](Victim& v) { v.module.functions[0].signature.results[0].register_id = 999; });
  expect_caught("guard is not a predicate",
                [](Victim& v) { v.first("add").guard = {v.fresh(Type::U32).id}; });
  expect_caught("operand 2 has the wrong",
                [](Victim& v) { v.first("add").operands[1] = v.fresh(Type::U64); });
  expect_caught("operand 1 has the wrong",
                [](Victim& v) { v.first("setp").operands[0] = v.fresh(Type::U8); });
  expect_caught("operand 1 has the wrong", [](Victim& v) { v.first("ld").operands[0] = v.fresh(Type::U16); });
}

TEST(Verifier, CatchesBadOperands) {
  expect_caught("number of operands", [](Victim& v) { v.first("add").operands.pop_back(); });
  expect_caught("number of operands", [](Victim& v) { v.first("ret").operands.emplace_back(); });
  expect_caught("does not go to a register",
                [](Victim& v) { v.first("add").operands[0] = Value(1).operand; });
  expect_caught("operand 2 has the wrong", [](Victim& v) { v.first("ld").operands[1] = v.fresh(Type::U64); });
  expect_caught("is empty", [](Victim& v) { v.first("ld").operands[1].elements.clear(); });
  expect_caught("is unknown", [](Victim& v) { v.prepend({.opcode = "frobnicate"}); });
}

TEST(Verifier, CatchesBadCallsAndGuards) {
  expect_caught("signature of twice", [](Victim& v) { v.first("call").operands[2].elements.clear(); });
  expect_caught("must be lists", [](Victim& v) { v.first("call").operands[2] = v.fresh(Type::U32); });
  expect_caught("no function uncalled", [](Victim& v) { v.first("call").operands[1].name = "uncalled"; });
  for (const char* opcode : {"call", "bar"})
    expect_caught("has a guard", [&](Victim& v) { v.first(opcode).guard = {v.fresh(Type::Pred).id}; });
}

TEST(Verifier, CatchesBadDeclarations) {
  expect_caught("counter is not declared", [](Victim& v) { v.module.variables.clear(); });
  expect_caught("counter is declared twice",
                [](Victim& v) { v.module.variables.push_back({.name = "counter"}); });
  expect_caught("twice is declared twice",
                [](Victim& v) { v.module.variables.push_back({.name = "twice"}); });
  expect_caught("out is declared twice", [](Victim& v) { v.kernel().variables.push_back({.name = "out"}); });
  expect_caught("not the last function", [](Victim& v) { v.module.functions.push_back({.name = "late"}); });
}

TEST(Verifier, AllowsTheAddressOfAFunctionOfTheOriginalOnlyUntilItIsBound) {
  const Damage take_address = [](Victim& v) {
    v.prepend({.opcode = "mov",
               .modifiers = {"u64"},
               .operands = {v.fresh(Type::U64), symbol_operand("uncalled")}});
  };
  EXPECT_EQ(complaints("lay_out_blocks", take_address), "");
  expect_caught("uncalled is not declared", take_address, "bind_to_original");
}

TEST(Verifier, StopsATestsRewrite) {
  EXPECT_THROW((void)rewritten("add.u32 %x, %w, 1;"), differential::BrokenIr);
}

}  // namespace
}  // namespace longhaul::rewrite
