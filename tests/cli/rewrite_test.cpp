// These tests cover which companions `rewrite` writes, and its option --print-after.
#include "rewrite/rewrite.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"
#include "ptx/parser.h"
#include "ptx/printer.h"

namespace longhaul::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// The two kernels share a variable, a function, and a table that fills over half of the constant bank.
std::string two_kernels() {
  std::string text = R"(.version 8.0 .target sm_90 .address_size 64
.visible .global .u32 total;
.visible .const .align 4 .b8 table[40000];
.visible .func note(.reg .b32 v) { red.global.add.u32 [total], v; ret; }
)";
  for (const std::string name : {"first", "second"}) {
    text += ".visible .entry " + name + R"(() {
  .reg .b32 x; .reg .pred more;
  ld.const.u32 x, [table];
again: mad.lo.u32 x, x, 5, 1; setp.ne.u32 more, x, 0; @more bra again;
  call note, (x);
  ret;
})";
  }
  return text;
}

class RewriteCommand : public testing::Test {
 protected:
  platform::CapturedRun run_on(const std::string& text, std::vector<std::string> arguments) const {
    const std::string input = folder_.path_of("in.ptx");
    EXPECT_TRUE(platform::write_file_atomically(input, text, {.durable = false}));
    arguments.insert(arguments.begin(), {LONGHAUL_BINARY_DIR "/bin/longhaul", "rewrite", input});
    return platform::run_and_capture({arguments}).value();
  }

  std::string written() const { return platform::read_file(output_, 1 << 24).value(); }

  std::string complaints_of_ptxas() const {
    return platform::run_and_capture(
               {{LONGHAUL_PTXAS, "-arch=sm_90", output_, "-o", folder_.path_of("out.cubin")}})
        .value()
        .err;
  }

  platform::TemporaryFolder folder_ = platform::TemporaryFolder::create().value();
  std::string output_ = folder_.path_of("out.ptx");
};

TEST_F(RewriteCommand, WritesTheVeryCompanionThatTheRuntimeGets) {
  EXPECT_EQ(run_on(two_kernels(), {"--kernel", "second", "--stress", "-o", output_}).err, "");
  const auto companion =
      rewrite::rewrite_kernel(ptx::parse(two_kernels()).value(), "second", {.stress = true});
  EXPECT_EQ(written(), ptx::print(companion.value().module));
  EXPECT_THAT(written(), HasSubstr("__longhaul_bindings"));
}

TEST_F(RewriteCommand, LinksSeveralCompanionsAndRefusedKernelsForPtxas) {
  EXPECT_EQ(run_on(two_kernels(), {"-o", output_}).err, "");
  EXPECT_THAT(written(), AllOf(HasSubstr(".entry first"), HasSubstr(".entry second")));
  EXPECT_EQ(complaints_of_ptxas(), "");

  const std::string refused =
      ".entry third() { .shared .b64 m; mbarrier.init.shared.b64 [m], 1; call note, (1); }";
  EXPECT_THAT(run_on(two_kernels() + refused, {"-o", output_}).err, HasSubstr("third is left as it was"));
  EXPECT_THAT(written(), AllOf(HasSubstr(".entry first"), HasSubstr("mbarrier.init")));
  EXPECT_EQ(complaints_of_ptxas(), "");
}

TEST_F(RewriteCommand, PrintsEachKernelAfterTheNamedPass) {
  const auto before = run_on(two_kernels(), {"--print-after", "add_frame"});
  EXPECT_EQ(std::tie(before.status.code, before.err), std::tuple(0, ""));
  EXPECT_THAT(before.out,
              AllOf(StartsWith("// first after add_frame\n"), HasSubstr("// second after add_frame\n"),
                    HasSubstr("__longhaul_slice"), Not(HasSubstr("%globaltimer"))));
  EXPECT_THAT(run_on(two_kernels(), {"--print-after", "poll_loops"}).out, HasSubstr("%globaltimer"));

  const auto last =
      run_on(two_kernels(), {"--kernel", "first", "--print-after", "bind_to_original", "-o", output_});
  EXPECT_EQ(last.out, "// first after bind_to_original\n" + written());
}

TEST_F(RewriteCommand, PrintsReadablePtxAfterEveryPass) {
  for (const std::string& pass : rewrite::pass_names()) {
    const auto module = ptx::parse(run_on(two_kernels(), {"--kernel", "first", "--print-after", pass}).out);
    EXPECT_TRUE(module) << pass << ": " << module.error().message;
  }
}

TEST_F(RewriteCommand, RejectsAnUnknownPassOrKernel) {
  const auto pass = run_on(two_kernels(), {"--print-after", "poll", "-o", output_});
  EXPECT_EQ(std::tie(pass.status.code, pass.out), std::tuple(1, ""));
  EXPECT_THAT(pass.err, HasSubstr("'poll' is not a pass"));
  for (const std::string& name : rewrite::pass_names()) EXPECT_THAT(pass.err, HasSubstr(name));

  const auto kernel = run_on(two_kernels(), {"--kernel", "note", "-o", output_});
  EXPECT_EQ(kernel.status.code, 1);
  EXPECT_THAT(kernel.err, HasSubstr("defines no kernel 'note'"));
  EXPECT_FALSE(platform::file_info(output_));
}

}  // namespace
}  // namespace longhaul::cli
