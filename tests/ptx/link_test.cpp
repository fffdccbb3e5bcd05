#include "ptx/link.h"

#include <gtest/gtest.h>

#include "ptx/modules.h"
#include "ptx/printer.h"

namespace longhaul::ptx {
namespace {

Result<LinkedModule> link_texts(const std::vector<std::string>& texts) {
  std::vector<Module> modules;
  modules.reserve(texts.size());
  for (const std::string& text : texts)
    modules.push_back(parsed(text.starts_with(".version") ? text : with_preamble(text)));
  return link(std::move(modules));
}

std::string first_instruction(const Module& module, std::string_view name) {
  const Function& function = *module.function(name);
  return print(function, function.blocks.at(0).code.at(0));
}

TEST(Link, KeepsAnUnreadableFunctionAndRenamesWhatItUses) {
  const std::string odd =
      ".global .u8 v; .visible .func f() {\n.loc 1 2 3, function_name $L, inlined_at 1 5 6\n.novel v+1; }";
  const std::string user = ".global .u8 v; .extern .func f(.param .novel x); .entry k() { call f; }";
  const Module module =
      link({parsed(with_preamble(user)), parse_for_linking(with_preamble(odd)).value()}).value().module;
  EXPECT_NE(print(module).find(".visible .func f() {\n\n.novel v$2+1; }"), std::string::npos)
      << print(module);
  EXPECT_TRUE(parsed(print(module)).function("f")->unreadable);
}

TEST(Link, PrefersStrongToWeakToDeclared) {
  const Module module =
      link_texts({".extern .func f(); .weak .func g() { first; } .weak .func h() { weak; }"
                  ".extern .global .u8 v[]; .extern .func vprintf(); .common .global .u8 c[2];",
                  ".visible .func f() { body; } .weak .func g() { second; } .visible .func h() { strong; }"
                  ".visible .global .u8 v[3]; .common .global .u8 c[5];",
                  ".extern .func f(); .weak .func h() { weak; } .weak .global .u8 v[9];"})
          .value()
          .module;
  EXPECT_EQ(first_instruction(module, "f"), "body;");
  EXPECT_EQ(first_instruction(module, "g"), "first;");
  EXPECT_EQ(first_instruction(module, "h"), "strong;");
  EXPECT_FALSE(module.function("vprintf")->is_defined());
  EXPECT_EQ(module.variable("v")->bytes(), 3U);
  EXPECT_EQ(module.variable("c")->bytes(), 5U);
}

TEST(Link, KeepsFileLocalNamesApart) {
  const LinkedModule linked =
      link_texts({".global .u8 s = 1; .global .u64 p = s; .entry a() { .local .u8 t; op s, t; }",
                  ".global .u8 s = 2; .entry b() { .local .u8 s$2; op s, s$2; }",
                  ".visible .global .u8 t; .visible .global .u8 s = 3; .entry c() { op s, t; }"})
          .value();
  EXPECT_EQ(first_instruction(linked.module, "a"), "op s$1, t$1;");
  EXPECT_EQ(first_instruction(linked.module, "b"), "op s$3, s$2;");
  EXPECT_EQ(first_instruction(linked.module, "c"), "op s, t;");
  EXPECT_EQ(linked.module.variable("p")->relocations.at(0).symbol, "s$1");
  EXPECT_EQ(linked.module.variable("s$3")->initial_bytes.at(0), 2);
  ASSERT_EQ(linked.renamings.size(), 2U);
  const Renaming& second = linked.renamings[1];
  EXPECT_EQ(std::tie(second.name, second.original, second.module), std::tuple("s$3", "s", 1U));
}

TEST(Link, MergesTargetsFilesAndDynamicSharedMemory) {
  const Module module =
      link_texts({".version 8.5 .target sm_80 .file 1 \"a.cu\" .extern .shared .align 4 .b8 d[];",
                  ".version 8.0 .target sm_90a .file 1 \"b.cu\" .extern .shared .align 16 .b8 d[]; .entry "
                  "k() { .loc 1 7 0 op; }"})
          .value()
          .module;
  EXPECT_EQ(module.version, 85U);
  EXPECT_EQ(module.target, "sm_90a");
  EXPECT_EQ(module.variable("d")->alignment, 16U);
  EXPECT_EQ(module.files.at(module.functions.at(0).blocks[0].code[0].source.file - 1).path, "b.cu");
}

TEST(Link, RefusesClashes) {
  EXPECT_EQ(link_texts({".visible .func f() {}", ".visible .func f() {}"}).error().message,
            "'f' is defined in two of the linked files");
  EXPECT_FALSE(link_texts({".visible .func f() {}", ".visible .global .u8 f;"}));
}

}  // namespace
}  // namespace longhaul::ptx
