#include <gtest/gtest.h>

#include <vector>

#include "ptx/limits.h"
#include "ptx/modules.h"
#include "ptx/printer.h"

namespace longhaul::ptx {
namespace {

// The body starts on line 5.
std::string with_kernel(std::string_view body) {
  return with_preamble(
      ".global .u32 a[8]; .func f(); .entry k(.param .u64 x) { .reg .b32 %r<9>; .reg .b64 %d; .reg .pred "
      "%p<2>;\n" +
      std::string(body) + "\n}");
}

// Instructions apart by spaces, and blocks by bars.
std::string code_of(const Function& function) {
  std::string text;
  for (const Block& block : function.blocks) {
    if (&block != function.blocks.data()) text += " |";
    for (const Instruction& instruction : block.code) text += ' ' + print(function, instruction);
  }
  return text.empty() ? text : text.substr(1);
}

std::string repeated(std::string_view text, std::size_t count) {
  std::string result;
  for (std::size_t i = 0; i < count; ++i) result += text;
  return result;
}

TEST(Parser, ReadsInstructions) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"@!%p1 add.s32 %r8, %r3, -1;", "@!%p0 add.s32 %r1, %r2, -1;"},
      {"mov.u32 %r1, %r01;", "mov.u32 %r0, %r0;"},
      {"ld.shared::cta.L2::128B.u32 %r1, [%d-4];", "ld.shared::cta.L2::128B.u32 %r0, [%rd1+-4];"},
      {"ld.u32 %r1, [a+2*4]; ld.u32 %r1, [64];", "ld.u32 %r0, [a+8]; ld.u32 %r0, [64];"},
      {"ld.u32 %r1, a[3]; mov.u64 %d, a[3]; mov.u64 %d, a+3;",
       "ld.u32 %r0, [a+12]; mov.u64 %rd1, a+12; mov.u64 %rd1, a+3;"},
      {"ld.b32 { %r1 }, [ %d + 0 ]; mma {%r1};", "ld.b32 %r0, [%rd1]; mma {%r0};"},
      {"{ .extern .func g(.param .b32 n); .func f(); call g, (1); }", "call g, (1);"},
      {"ld.u32 %r1, [%d].unified;", "ld.u32 %r0, [%rd1].unified;"},
      {"mov.u32 %r1, %tid.x; mov.u32 %r1, %envreg31; mov.u32 %r1, WARP_SZ;",
       "mov.u32 %r0, %tid.x; mov.u32 %r0, %envreg31; mov.u32 %r0, 32;"},
      {"op 0f3F800000, 0D4000000000000000, 1.5, -.5e1;",
       "op 0f3F800000, 0d4000000000000000, 0d3FF8000000000000, 0dC014000000000000;"},
      {"setp.eq.or.u32 %p0|_, %r1.b0, -%r2, !%p1;", "setp.eq.or.u32 %p0|_, %r1.b0, -%r2, !%p3;"},
      {".reg .v2 .f32 v; mov.b64 v, %d; neg.f32 v.y, v.r;", "mov.b64 {%f0, %f1}, %rd2; neg.f32 %f1, %f0;"},
      {"tex.2d.v2.s32.s32 {%r1,_}|%p0, [%d, {%r2, 0}];", "tex.2d.v2.s32.s32 {%r0, _}|%p1, [%rd2, {%r3, 0}];"},
      {"call f; call.uni (%r1), f, (%r2, 3);", "call f, (); call.uni (%r0), f, (%r1, 3);"},
      {"t: .calltargets f; call %d, t;", "call %rd0, (), (f);"},
      {"t: .callprototype _ (); u: .callprototype ()_ (.param .b8 _[]); call %d, (), u;",
       "call %rd0, (), $Lprototype1;"},
      {".pragma \"nounroll\", \"x\";", ".pragma \"nounroll\", \"x\";"},
      {"/* a\n */ ; ret; // b", "ret;"},
      {"", ""},
      // Scopes.
      {"op %r1; { op %r1; .reg .b64 %r1; op %r1; } op %r1;", "op %r0; op %r0; op %rd1; op %r0;"},
      {"{ .reg .f32 %r<2>; op %r1, %r2; } { .reg .f32 %r<2>; op %r1; }", "op %f0, %r1; op %f2;"},
      {"op a; { .local .b8 a; op a; { .local .b8 a; op a; } } .local .b8 x; op x;",
       "op a; op a$1; op a$2; op x$1;"},
      // Labels.
      {"unused: op; used: op; @%p0 bra used; op;", "op; | op; @%p0 bra $L1; | op;"},
      {"L: op; { bra L; L: op; } bra L;", "op; bra $L1; | op; bra $L0;"},
      {"{ { bra end; } } op; end:", "bra $L2; | op; |"},
      {"t: .branchtargets B<2>, B0; brx.idx %r1, t; B0: ret; B1: exit;",
       "brx.idx %r0, ($L1, $L2, $L1); | ret; | exit;"},
  };
  for (const auto& [body, expected] : cases) {
    EXPECT_EQ(code_of(parsed(with_kernel(body)).functions.back()), expected) << body;
  }
}

// The values are those that ptxas 13.0 gives.
TEST(Parser, FoldsConstants) {
  const std::vector<std::pair<std::string, std::int64_t>> cases = {
      {"010 + 0b11 + 0x1e+1", 42},
      {"2 + 3 * 4 - (1 << 2)", 10},
      {"-7 / 2", -3},
      {"-7 % 3", 0},
      {"-8 >> 1", -4},
      {"~0 >> 1", INT64_MAX},
      {"(.s64)~0 >> 1", -1},
      {"1 << 65", 2},
      {"-1 < 1U", 0},
      {"-1 < 1", 1},
      {"(1 ? -1 : 2U) >> 1", -1},
      {"0xffffffffffffffff >> 1", INT64_MAX},
      {"1.5 > 1.0 && !0", 1},
      {"6 & 3 | 8 ^ 1", 11},
      {"(.s64)(1 << 63) / -1", INT64_MIN},
      {"-9223372036854775808", INT64_MIN},
  };
  for (const auto& [text, value] : cases) {
    const Module module = parsed(with_kernel("op " + text + ";"));
    EXPECT_EQ(module.functions.back().blocks[0].code[0].operands[0].value, value) << text;
  }
}

TEST(Parser, LaysOutInitialisers) {
  struct Case {
    std::string text;
    std::uint64_t bytes;
    std::vector<std::uint8_t> initial;
  };
  const std::vector<Case> cases = {
      {".s16 v = -2", 2, {0xFE, 0xFF}},
      {".u8 v[] = {1, 300, 0xFF00(0x1234)}", 3, {1, 44, 0x12}},
      {".u8 v[3][2] = {{1}, {3, 4}, {5}}", 6, {1, 3, 4, 5}},
      {".u8 v[][2] = {{1}, {3, 4}}", 4, {1, 3, 4}},
      {".v2 .u8 v[] = {{1, 2}, {3, 4}}", 4, {1, 2, 3, 4}},
      {".f32 v[9] = {1.5, 0f00000001}", 36, {0, 0, 0xC0, 0x3F, 1, 0, 0, 0}},
      {".f64 v = -2.0", 8, {0, 0, 0, 0, 0, 0, 0, 0xC0}},
      {".b8 v[1 << 40]", std::uint64_t{1} << 40, {}},
  };
  for (const Case& expected : cases) {
    const Variable variable = parsed(with_preamble(".global " + expected.text + ";")).variables.at(0);
    EXPECT_EQ(variable.bytes(), expected.bytes) << expected.text;
    EXPECT_EQ(variable.initial_bytes, expected.initial) << expected.text;
  }
}

TEST(Parser, RecordsAddressesInInitialisers) {
  const Module module = parsed(with_preamble(".global .u8 a; .global .u8 v[] = {7, 0xFF00(generic(a)+4)};"));
  const Relocation& relocation = module.variables.at(1).relocations.at(0);
  EXPECT_EQ(
      std::tie(relocation.offset, relocation.symbol, relocation.addend, relocation.generic, relocation.byte),
      std::tuple(1U, "a", 4, true, 1));
}

TEST(Parser, MergesDeclarationsAndReplacesAliases) {
  const Module module = parsed(with_preamble(R"(
      .func late(); .func other(); .extern .func outside(); .extern .global .u32 v;
      .entry k() { .local .b8 w; call other; op w; }
      .weak .func late() { ret; } .func late(); .alias other, late;
      .visible .global .u32 v = 1; .global .u32 w;)"));
  std::string names;
  for (const Function& function : module.functions) names += function.name + ' ';
  EXPECT_EQ(names, "outside k late ");
  EXPECT_EQ(module.function("late")->linkage, Linkage::Weak);
  EXPECT_EQ(code_of(*module.function("k")), "call late, (); op w$1;");
  ASSERT_EQ(module.variables.size(), 2U);
  EXPECT_EQ(module.variables[0].linkage, Linkage::Visible);
}

TEST(Parser, NumbersOnlyTheRegistersInUse) {
  const Module module = parsed(with_preamble(
      ".func (.reg .b32 y) f(.reg .v2 .f32 x) { .reg .b64 r<4000000000>; op r3999999999, x.y, y; }"));
  const Function& function = module.functions[0];
  EXPECT_EQ(function.registers, std::vector({Type::B32, Type::F32, Type::F32, Type::B64}));
  EXPECT_EQ(function.signature.parameters.at(1).register_id, 2U);
  EXPECT_EQ(code_of(function), "op %rd3, %parameter1, %result0;");
}

TEST(Parser, KeepsLinesAndDropsDebugSections) {
  const Module module = parsed(R"(.version 8.5 .target sm_90a, debug
      .entry k() { op;
        .loc 2 7 3, function_name $L__info_string0+4, inlined_at 1 20 5
        op; .loc 1 0 9
        op; }
      .file 1 "dir" "a.cu"
      .file 2 "C:\\zo\303\253.h", 1, 2
      .section .debug_str { $L__info_string0: .b8 95,90,0 .b32 .debug_loc+12 })");
  EXPECT_EQ(std::tuple(module.version, module.target, module.sm()), std::tuple(85U, "sm_90a", 90U));
  const std::vector<Instruction>& code = module.functions[0].blocks[0].code;
  EXPECT_EQ(code[1].line, 4U);
  EXPECT_EQ(code[1].source, (SourceLocation{2, 7, 3}));
  EXPECT_EQ(code[2].source, SourceLocation{});
  EXPECT_EQ(module.files.at(0).path, "dir/a.cu");
  EXPECT_EQ(module.files.at(1).path, "C:\\zoë.h");
  EXPECT_EQ(print(module).find("debug"), std::string::npos);
}

TEST(Parser, IgnoresHowTheTextWasSaved) {
  const std::string plain = with_kernel("add.u32 %r1,\n%r2, 1; // note\nret;");
  std::string windows = "\xEF\xBB\xBF// größe /* 核\r\n";
  for (const char c : plain) windows += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(print(parsed(windows + std::string(3, '\0'))), print(parsed(plain)));
}

TEST(Parser, NamesTheLineAndTheCauseOfAnError) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "line 1: expected `.version`"},
      {std::string("\xFF\xFE.\0v\0", 6), "line 1: the text is in UTF-16"},
      {".version 8.0\n.target debug", "line 2: `.target` names no architecture"},
      {".version 8", "line 1: expected a version such as 8.0, found `8`"},
      {with_preamble("#include <x>"), "line 4: unexpected `#`"},
      {with_preamble("/* open\n"), "line 4: this `/*` comment is never closed"},
      {with_preamble(".entry k() {\nret;\n\n"), "line 5: the text ends inside `k`"},
      {with_preamble(".func f() {}\n.func f() {}"), "line 5: `f` is defined twice"},
      {with_preamble(".global .u8 v[1] = {1, 2};"), "line 4: the initialiser of `v` has more values"},
      {with_preamble(".global .u64 v = later;"), "line 4: `later` is not a variable or function"},
      {with_preamble(".global .f32 v = 1;"), "line 4: an integer cannot initialise"},
      {with_preamble(".global .align 3 .u8 v;"), "line 4: the alignment `3`"},
      {with_preamble(".global .u33 v;"), "line 4: expected a type, found `.u33`"},
      {with_preamble(".global .u64 v[1 << 32][1 << 32];"), "line 4: `v` is larger than the limit"},
      {with_preamble(".func f(); .alias f, f;"), "line 4: in `.alias`, `f` must be a function with a body"},
      {with_kernel("op %r9;"), "line 5: the register `%r9` is not declared"},
      {with_kernel("{ .reg .b32 t; }\nop t;"), "line 6: the name `t` is not declared"},
      {with_kernel("bra L;\n{ L: }"), "line 5: the label `L` is not defined"},
      {with_kernel("L:\nL:"), "line 6: the label `L` is defined twice"},
      {with_kernel(".reg .b32 %d;"), "line 5: `%d` is declared twice"},
      {with_kernel("op %r1\nret;"), "line 5: expected `,` or `;` in this `op`, found `ret`"},
      {with_kernel("@%r1 ret;"), "line 5: the guard `%r1` is not a predicate"},
      {with_kernel("call a;"), "line 5: `a` is not a function"},
      {with_kernel("call %d, (), a;"), "line 5: `a` is not a .callprototype"},
      {with_kernel("op 1 / 0;"), "line 5: a constant expression divides by zero"},
      {with_kernel("op 18446744073709551616;"), "line 5: `18446744073709551616` is not a number"},
      {with_kernel("op \x1B;"), "line 5: unexpected character `\\x1b`"},
      {with_kernel("op %r1, %r2+1;"), "line 5: a register plus a constant"},
      {with_kernel(".local .b8 v<4000000000>;"), "line 5: the module's target lists and numbered variables"},
      {with_kernel(repeated("{", 100000)), "line 5: nesting is deeper than the limit of 256"},
      {with_kernel("op " + repeated("(", 100000)), "line 5: nesting is deeper"},
      {with_kernel("op " + repeated("-", 100000)), "line 5: nesting is deeper"},
      {with_kernel("op " + repeated("1?1:", 100000)), "line 5: nesting is deeper"},
      {with_preamble(".global .u8 v[] = " + repeated("{", 100000)), "line 4: nesting is deeper"},
  };
  for (const auto& [text, start] : cases) {
    const Result<Module> module = parse(text);
    ASSERT_FALSE(module) << start;
    EXPECT_EQ(module.error().message.substr(0, start.size()), start);
  }
}

TEST(Parser, ReadsWhatPtx95Added) {
  const Module module = parsed(with_preamble(R"(
      .entry k() .language "cuda c++", 3 .minperctamemory 64 { .reg .b64 f;
        .loc 1 1 1
        .loc_intermediate 2 3 4
        op %perctamemorysize, %locality_domain_id;
        p: .callprototype _ () .abi_preserve 16 .abi_preserve_control 2; call f, p; }
      .nv_intermediate_source_section { .code_block { .ir_name: "TileIR" .sourceFileName: 2
        .source_begin #loc = "} ' .source_end } })"));
  ASSERT_EQ(module.functions.size(), 1U);
  EXPECT_EQ(code_of(module.functions[0]),
            "op %perctamemorysize, %locality_domain_id; call %rd0, (), $Lprototype0;");
  EXPECT_NE(print(module).find("k()\n.minperctamemory 64\n{"), std::string::npos);
  EXPECT_NE(print(module).find("() .abi_preserve 16 .abi_preserve_control 2;"), std::string::npos);
}

// The names of the functions that could not be read, with "-" for any other statement.
std::string unreadable_names(const Module& module) {
  std::string names;
  for (const Function& function : module.functions) {
    if (function.unreadable) names += function.name.starts_with('$') ? "-" : function.name;
  }
  return names;
}

TEST(Parser, UnknownSyntaxCostsOneFunction) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {".entry a() { { .novel 1; } op v; }", "a"},
      {".entry a() { op %novel; }", "a"},
      {".entry a() { op 0h3c00, 'x', \"}\"; /* } */ }", "a"},
      {".visible .entry a(.param .novel x) .pragma \"p\"; { ret; }", "a"},
      {".weak .func .attribute(.unified(1, 2)) (.param .b32 r) a() { ret; }", "a"},
      {".extern .func a(.param .novel x); .entry b() { call a, (1); }", "a"},
      {".func a(.param .novel x); .func a(.param .novel x) { ret; }", "a"},
      {".global .novel w[2] = {1, {2}}; .global .u64 p = w; .entry a() { op p; } .entry b() { op w; }",
       "--ab"},
      {".novel 1, \"two\"", "-"},
      {".novel { .more { 1 } }", "-"},
  };
  for (const auto& [text, names] : cases) {
    const Module module = parsed(with_preamble(".global .u32 v;\n" + text + "\n.entry k() { op v; }"));
    for (const Module& each : {module, parsed(print(module))}) {
      EXPECT_EQ(unreadable_names(each), names) << text;
      EXPECT_EQ(code_of(*each.function("k")), "op v;") << text;
    }
  }
}

TEST(Parser, AnUnknownDirectiveMayEndTheText) {
  EXPECT_EQ(unreadable_names(parsed(with_preamble(".entry k() { ret; }\n.novel 1"))), "-");
  EXPECT_FALSE(parse(with_preamble(".entry k() { ret; }\n.global .u32 cut_short")));
}

TEST(Parser, AMistakeCostsTheModule) {
  for (const char* text :
       {".entry a() { bra nowhere; }", ".entry a() { op 1\nret; }", ".entry a() { .novel {",
        ".entry a() { .novel; #if }", ".entry k() { .novel; }", ".novel )", "}"})
    EXPECT_FALSE(parse(with_preamble(".entry k() { ret; }\n" + std::string(text)))) << text;
}

TEST(Parser, AcceptsNestingUpToTheLimit) {
  const std::string body = repeated("{", kMaxNesting - 1) + "ret;" + repeated("}", kMaxNesting - 1);
  EXPECT_EQ(code_of(parsed(with_kernel(body)).functions.back()), "ret;");
  EXPECT_FALSE(parse(with_kernel('{' + body + '}')));
}

}  // namespace
}  // namespace longhaul::ptx
