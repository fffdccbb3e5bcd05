// These tests cover the list of passes, its hook, and the fingerprint of the options.
#include <gtest/gtest.h>

#include <set>

#include "platform/file.h"
#include "rewrite/kernels.h"
#include "rewrite/source_digest.h"

namespace longhaul::rewrite {
namespace {

std::vector<std::string> passes_seen(const std::string& body, const Options& options = {}) {
  std::vector<std::string> seen;
  const auto note = [&](const PassOutput& output) { seen.emplace_back(output.pass); };
  const bool is_sliced =
      rewrite_kernel(ptx::parse(kernel_text(body)).value(), "k", options, note).has_value();
  if (!is_sliced) seen.emplace_back("refused");
  return seen;
}

TEST(Passes, HaveDistinctNamesAndAllReachTheHook) {
  const std::vector<std::string> names = pass_names();
  EXPECT_EQ(std::set(names.begin(), names.end()).size(), names.size());
  EXPECT_EQ(passes_seen(counted("bar.sync 0;")), names);
  EXPECT_EQ(passes_seen(counted(""), {.stress = true, .batch = true, .fuse_multiply_add = false}), names);
}

TEST(Passes, StopAtARefusal) {
  EXPECT_EQ(passes_seen("frobnicate.b32;"), (std::vector<std::string>{"extract_kernel", "refused"}));
}

TEST(Passes, GiveTheSameCompanionWithAHookAndWithout) {
  const ptx::Module module = ptx::parse(kernel_text(counted("bar.sync 0;"))).value();
  std::string last;
  const auto hooked =
      rewrite_kernel(module, "k", {}, [&](const PassOutput& output) { last = ptx::print(output.module); });
  EXPECT_EQ(last, ptx::print(hooked.value().module));
  EXPECT_EQ(last, ptx::print(rewrite_kernel(module, "k").value().module));
}

TEST(Passes, AreListedInOrderInTheManual) {
  const std::string page = platform::read_file(LONGHAUL_SOURCE_DIR "/docs/slicing.md", 1 << 20).value();
  std::size_t position = page.find("## The passes");
  for (const std::string& name : pass_names()) {
    position = page.find('`' + name + '`', position);
    ASSERT_NE(position, std::string::npos) << name;
  }
}

TEST(Fingerprint, ChangesWithEveryOption) {
  const std::vector<Options> variants = {
      {},
      {.stress = true},
      {.batch = true},
      {.tailoring = {.block = {1, 0, 0}}},
      {.tailoring = {.block = {0, 1, 0}}},
      {.tailoring = {.block = {0, 0, 1}}},
      {.tailoring = {.copies_body = true}},
      {.fuse_multiply_add = false},
      {.lockstep = true},
      {.max_registers = 1},
      {.stack_bytes = 1},
      {.relocatable = true},
      {.bind_literals = true},
      {.assemble = [](const std::string& text) { return std::optional(text); }}};
  std::set<std::string> seen;
  for (const Options& options : variants) {
    EXPECT_TRUE(seen.insert(fingerprint(options)).second) << fingerprint(options);
    EXPECT_TRUE(fingerprint(options).starts_with(source_digest()));
  }
}

}  // namespace
}  // namespace longhaul::rewrite
