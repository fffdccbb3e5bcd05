#include "ptx/printer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <tuple>

#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"
#include "ptx/limits.h"
#include "ptx/modules.h"

namespace longhaul::ptx {
namespace {

// Everything but line numbers, compared without the printer's help.
bool same(const Relocation& a, const Relocation& b) {
  return std::tie(a.offset, a.symbol, a.addend, a.generic, a.byte) ==
         std::tie(b.offset, b.symbol, b.addend, b.generic, b.byte);
}
bool same(const Instruction& a, const Instruction& b) {
  return std::tie(a.opcode, a.modifiers, a.guard, a.operands, a.source) ==
         std::tie(b.opcode, b.modifiers, b.guard, b.operands, b.source);
}
bool same(const Directive& a, const Directive& b) { return a.name == b.name && a.arguments == b.arguments; }
bool same(const SourceFile& a, const SourceFile& b) { return a.index == b.index && a.path == b.path; }
bool same(const Variable& a, const Variable& b);
bool same(const Signature& a, const Signature& b);
bool same(const Block& a, const Block& b);
bool same(const Function& a, const Function& b);

template <class Item>
bool same(const std::vector<Item>& a, const std::vector<Item>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Item& x, const Item& y) { return same(x, y); });
}

bool same(const Variable& a, const Variable& b) {
  const auto fields = [](const Variable& v) {
    return std::tie(v.name, v.space, v.linkage, v.type, v.vector_width, v.alignment, v.length, v.managed,
                    v.pointer_attribute, v.initial_bytes, v.register_id);
  };
  return fields(a) == fields(b) && same(a.relocations, b.relocations);
}
bool same(const Signature& a, const Signature& b) {
  return same(a.results, b.results) && same(a.parameters, b.parameters) && a.no_return == b.no_return;
}
bool same(const Block& a, const Block& b) { return same(a.code, b.code); }
bool same(const Function& a, const Function& b) {
  return std::tie(a.name, a.linkage, a.is_kernel, a.registers) ==
             std::tie(b.name, b.linkage, b.is_kernel, b.registers) &&
         same(a.signature, b.signature) && same(a.directives, b.directives) &&
         same(a.variables, b.variables) && same(a.prototypes, b.prototypes) && same(a.blocks, b.blocks);
}
bool same(const Module& a, const Module& b) {
  return std::tie(a.version, a.target, a.address_size, a.pragmas) ==
             std::tie(b.version, b.target, b.address_size, b.pragmas) &&
         same(a.files, b.files) && same(a.variables, b.variables) && same(a.functions, b.functions);
}

// Modules as the parser leaves them: registers numbered by first use, and each block ended by a branch.
class RandomModule {
 public:
  explicit RandomModule(unsigned seed) : random_(seed) {}

  Module make() {
    module_ = {.version = 80, .target = "sm_90", .files = {{1, "a \"b\"\\\n\xC3\xAB.cu"}}};
    // These are the names that the printer would like to use.
    for (const char* name : {"%r1", "$L0", "%_p0", "plain", "$L_prototype0"}) {
      if (below(2) == 0) module_.variables.push_back(variable(name));
    }
    kernel_ = {.name = "k", .is_kernel = true};
    kernel_.blocks.resize(1 + below(5));
    for (Block& block : kernel_.blocks) {
      for (std::uint32_t count = below(6); count > 0; --count) block.code.push_back(instruction());
      const Operand label{.kind = Operand::Kind::Label, .id = below(kernel_.blocks.size())};
      block.code.push_back({.opcode = "bra", .operands = {label}});
    }
    module_.functions.push_back(kernel_);
    return module_;
  }

 private:
  std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(random_() % limit); }
  std::int64_t number() {
    return below(9) == 0 ? INT64_MIN : static_cast<std::int64_t>(random_()) >> below(64);
  }

  Variable variable(const char* name) {
    constexpr std::array kTypes = {Type::B8, Type::S16, Type::F32, Type::U64, Type::F64};
    Variable made{.name = name,
                  .type = kTypes.at(below(5)),
                  .vector_width = 1U << below(3),
                  .alignment = 32 * below(2)};
    if (below(2) == 0) made.length = 1 + below(4);
    const std::uint32_t elements = below(made.length.value_or(1) + 1) * made.vector_width;
    for (std::uint32_t i = 0; i < elements; ++i) {
      const bool is_address = !module_.variables.empty() && !is_float(made.type) && below(3) == 0;
      if (is_address) {
        made.relocations.push_back(
            {made.initial_bytes.size(), module_.variables[0].name, number(), below(2) == 0});
        if (made.type != Type::U64) made.relocations.back().byte = below(8);
      }
      for (std::uint32_t byte = 0; byte < size_of(made.type); ++byte) {
        made.initial_bytes.push_back(static_cast<std::uint8_t>(is_address ? 0 : below(256)));
      }
    }
    return made;
  }

  Operand some_register() {
    const RegisterId id = below(kernel_.registers.size() + 1);
    if (id == kernel_.registers.size()) kernel_.registers.push_back(static_cast<Type>(below(20)));
    return {.kind = Operand::Kind::Register, .id = id};
  }

  Operand scalar() {
    using Kind = Operand::Kind;
    switch (below(module_.variables.empty() ? 6 : 7)) {
      case 0:
        return {.kind = Kind::Integer, .value = number()};
      case 1:
        return {.kind = Kind::Float32, .value = number() & 0xFFFFFFFF};
      case 2:
        return {.kind = Kind::Float64, .value = number()};
      case 3:
        return {.kind = Kind::Special, .name = "%ctaid.z"};
      case 6:
        return {.kind = Kind::Symbol, .value = number(), .name = module_.variables.back().name};
      default:
        Operand operand = some_register();
        operand.negated = below(4) == 0;
        operand.name = below(4) == 0 ? "h1" : "";
        return operand;
    }
  }

  Operand operand() {
    using Kind = Operand::Kind;
    switch (below(6)) {
      case 0:
        return {.kind = Kind::Address, .value = number(), .elements = {some_register()}};
      case 1:
        return {.kind = Kind::Vector, .elements = {scalar(), Operand{}, scalar()}};
      case 2:
        return {.kind = Kind::Pair, .elements = {some_register(), some_register()}};
      default:
        return scalar();
    }
  }

  Instruction instruction() {
    Instruction made{.opcode = "op", .modifiers = {"2d", "L2::128B", "u32"}};
    made.modifiers.resize(below(4));
    if (below(3) == 0) made.source = {1, 1 + below(3), below(3)};
    if (below(3) == 0) {
      made.guard = {static_cast<RegisterId>(kernel_.registers.size()), below(2) == 0};
      kernel_.registers.push_back(Type::Pred);
    }
    for (std::uint32_t count = below(5); count > 0; --count) made.operands.push_back(operand());
    return made;
  }

  std::mt19937_64 random_;
  Module module_;
  Function kernel_;
};

std::string contents(const std::string& path) { return platform::read_file(path, kMaxTextBytes).value(); }

std::string syntax_sample() { return contents(LONGHAUL_SOURCE_DIR "/tests/ptx/syntax.ptx"); }

TEST(Printer, RandomModulesSurviveARoundTrip) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    const Module module = RandomModule(seed).make();
    ASSERT_TRUE(same(parsed(print(module)), module)) << "seed " << seed << '\n' << print(module);
  }
}

TEST(Printer, RareSyntaxSurvivesARoundTrip) {
  const Module module = parsed(syntax_sample());
  EXPECT_TRUE(same(parsed(print(module)), module));
}

TEST(Printer, WhateverParsesPrintsAsValidText) {
  const std::string sample = syntax_sample();
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same damage on every run.
  int accepted = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string text = sample;
    text.replace(random() % text.size(), random() % 4, sample, random() % sample.size(), random() % 4);
    const Result<Module> module = parse(text);
    ASSERT_TRUE(module ? parse(print(*module)).has_value() : module.error().message.starts_with("line "))
        << text;
    accepted += module ? 1 : 0;
  }
  EXPECT_GT(accepted, 100);
}

TEST(Printer, PutsAVariableAfterThoseThatItNames) {
  Module module =
      parsed(with_preamble(".global .u64 a; .global .u64 b = a; .global .u64 c = b; .global .u64 d;"));
  std::reverse(module.variables.begin(), module.variables.end());
  std::string order;
  for (const Variable& variable : parsed(print(module)).variables) order += variable.name;
  EXPECT_EQ(order, "dabc");
}

TEST(Printer, BreaksACycleOfVariablesWithADeclaration) {
  const Module module =
      parsed(with_preamble(".extern .global .u64 a; .global .u64 b = a; .visible .global .u64 a = b;"));
  EXPECT_EQ(parsed(print(module)).variable("a")->relocations.at(0).symbol, "b");
}

TEST(Printer, AcceptsBlocksAsPassesLeaveThem) {
  Module module = parsed(
      with_preamble(".entry k() { .reg .pred p; A: one; @p bra B; .pragma \"nounroll\"; bra A; B: ret; }"));
  std::vector<Block>& blocks = module.functions[0].blocks;
  blocks[0].code.insert(blocks[0].code.end(), blocks[1].code.begin(), blocks[1].code.end());
  blocks[1].code.clear();
  EXPECT_TRUE(print(module).ends_with(
      "$L0:\n\t.pragma \"nounroll\";\n\tone;\n\t@%p0 bra $L2;\n\tbra $L0;\n$L2:\n\tret;\n}\n"))
      << print(module);
}

#ifdef LONGHAUL_PTXAS
void expect_assembles(const Module& module) {
  const auto folder = platform::TemporaryFolder::create().value();
  const std::string input = folder.path_of("printed.ptx");
  ASSERT_TRUE(platform::write_file_atomically(input, print(module), {.durable = false}));
  const auto run = platform::run_and_capture(
      {{LONGHAUL_PTXAS, "-O0", "-arch=" + module.target, input, "-o", folder.path_of("printed.cubin")}});
  EXPECT_EQ(run.value().status.code, 0) << run.value().err;
}

TEST(Printer, PtxasAcceptsRareSyntax) { expect_assembles(parsed(syntax_sample())); }

TEST(Printer, EveryWorkloadSurvivesARoundTripAndAssembles) {
  const auto names = platform::list_folder(LONGHAUL_WORKLOADS_DIR).value();
  int count = 0;
  for (const std::string& name : names) {
    if (!name.ends_with(".ptx")) continue;
    SCOPED_TRACE(name);
    const Module module = parsed(contents(LONGHAUL_WORKLOADS_DIR "/" + name));
    EXPECT_TRUE(same(parsed(print(module)), module));
    expect_assembles(module);
    ++count;
  }
  EXPECT_GE(count, 20);
}
#endif

}  // namespace
}  // namespace longhaul::ptx
