// Gates the self-test's kernel for every architecture, and reads the result with nvdisasm.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstddef>
#include <set>

#include "gate_test/probe_ptx.h"
#include "image/cubin.h"
#include "machine_code/constants.h"
#include "machine_code/kernel_code.h"
#include "machine_code/records.h"
#include "machine_code/toolkit.h"
#include "machine_code/variables.h"
#include "slicing/gate.h"

namespace longhaul::machine_code {
namespace {

using slicing::GateParameters;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using testing::StartsWith;

constexpr std::uint64_t kCounterAddress = 0x7F12'3456'7800;

slicing::OrRefusal<std::uint64_t> find_counter(const std::string& name, bool /*is_managed*/) {
  EXPECT_EQ(name, gate_test::kProbeCounter);
  return kCounterAddress;
}

struct Target {
  std::uint32_t sm;
  const char* ptxas;
};

struct Architectures : testing::TestWithParam<Target> {
  std::string gate(slicing::CopyForm form) const {
    const auto bound = make_copy(cubin, "probe", form, assemble_gate).and_then([&](const std::string& gated) {
      return bind_variables(gated, find_counter);
    });
    EXPECT_TRUE(bound) << bound.error().reason;
    EXPECT_EQ(bound.value().constants.size(), 1);
    return bound.value().bytes;
  }

  static void expect_readable(const std::string& gated) {
    const auto folder = platform::TemporaryFolder::create().value();
    ASSERT_TRUE(platform::write_file_atomically(folder.path_of("in.cubin"), gated));
    EXPECT_THAT(run_tool({LONGHAUL_OLD_TOOLS "/nvdisasm", folder.path_of("in.cubin")}),
                HasSubstr(".text.probe"));
  }

  static std::size_t target(const std::string& branch) {
    EXPECT_THAT(branch, StartsWith("BRA 0x"));
    return std::stoul(branch.substr(4), nullptr, 16) / 16;
  }

  std::string added(std::size_t offset) const {
    return fmt::format("c[0x0][{:#x}]",
                       KernelCode::extract(cubin, "probe").value().parameter_base + 16 + offset);
  }

  void expect_entry_through_gate(const std::vector<std::string>& gated) const {
    const auto back =
        std::find(gated.begin() + static_cast<std::ptrdiff_t>(target(gated[0])), gated.end(), "BRA 0x10");
    ASSERT_NE(back, gated.end());
    EXPECT_EQ(back[-1], original[0]);
    EXPECT_EQ(back[-2], "NOP");
    EXPECT_THAT(gated, testing::Contains(fmt::format("BRA {:#x}", 16 * (back - 2 - gated.begin()))));
    for (std::size_t i = target(gated[0]); i < gated.size(); ++i) {
      EXPECT_THAT(gated[i], Not(testing::ContainsRegex("PMTRIG|INVALID|\\?")));
      // A load or an exit follows each write, since the kernel must not inherit one that is in flight.
      if (gated[i].find("STG.") == std::string::npos && gated[i].find(".E.MAX") == std::string::npos)
        continue;
      const auto next =
          std::find_if(gated.begin() + static_cast<std::ptrdiff_t>(i), back,
                       [](const std::string& each) { return each == "EXIT" || each.starts_with("LDG"); });
      EXPECT_LT(next - gated.begin(), i + 10) << gated[i];
    }
  }

  void expect_trampoline(const std::vector<std::string>& gated, std::size_t index) const {
    std::size_t at = target(gated[index]);
    const std::string& read = original[index];
    EXPECT_EQ(gated[at++], read);
    const std::size_t name = read.find("S2");  // A guard may come before it.
    const std::size_t operand = read.find(' ', name) + 1;
    const std::string result = read.substr(operand, read.find(',') - operand);
    std::string origin = added(offsetof(GateParameters, origin) + (4 * (read.back() - 'X')));
    if (gated[at].find("LDC") != std::string::npos) {
      const std::string& load = gated[at++];
      EXPECT_THAT(load, testing::EndsWith(origin));
      origin = load.substr(load.find(' ') + 1, load.find(',') - load.find(' ') - 1);
      EXPECT_THAT(original, testing::Each(Not(HasSubstr(origin))));
    }
    EXPECT_THAT(gated[at], MatchesRegex(read.substr(0, name) + "U?IADD3 " + result + ", (U?PT, U?PT, )?" +
                                        result + ", .*, U?RZ"));
    EXPECT_THAT(gated[at], HasSubstr(origin));
    EXPECT_EQ(target(gated[at + 1]), index + 1);
  }

  // Returns the instruction as it should be in a remapped kernel, if it is not a read of blockIdx.
  std::string redirected(std::string instruction) const {
    const std::uint32_t grid = DriverConstants::of(sm).grid;
    const std::size_t copy =
        sm < kBlackwell ? offsetof(GateParameters, grid) : offsetof(GateParameters, aligned_grid);
    const bool straddles = instruction.find(".64") != std::string::npos && sm < kBlackwell;
    for (std::uint32_t offset = straddles ? grid - 4 : grid; offset < grid + 12; offset += 4) {
      const std::string operand = fmt::format("c[0x0][{:#x}]", offset);
      if (const auto at = instruction.find(operand); at != std::string::npos)
        return instruction.replace(at, operand.size(), added(copy + offset - grid));
    }
    return instruction;
  }

  static std::string without_reuse(std::string instruction) {
    for (auto at = instruction.find(".reuse"); at != std::string::npos; at = instruction.find(".reuse"))
      instruction.erase(at, 6);
    return instruction;
  }

  const std::uint32_t sm = GetParam().sm;
  const std::string cubin = assemble(gate_test::probe_ptx(sm), sm, GetParam().ptxas);
  // Older compilers put the counter's address in the code, so the original is compared with that filled in.
  const std::string bound_original =
      bind_variables(KernelCode::extract(cubin, "probe").value().file.write(), find_counter).value().bytes;
  const std::vector<std::string> original = disassemble(bound_original, "probe");
};

TEST_P(Architectures, OnlyTheEntryAndTheReadsOfTheGridChange) {
  const std::string plain = gate(slicing::kGated);
  const KernelCode copy = reopen(plain, "probe");
  const KernelCode kernel = KernelCode::extract(bound_original, "probe").value();
  EXPECT_TRUE(bytes_of(copy.code).substr(16).starts_with(bytes_of(kernel.code).substr(16)));
  EXPECT_THAT(image::read_cubin(plain).value().kernels, testing::ElementsAre("probe"));
  const CubinFile file = CubinFile::read(plain).value();
  for (const Section& section : file.sections)
    EXPECT_THAT(section.name, Not(testing::ContainsRegex("merc|global|other")));
  EXPECT_THAT(plain, HasSubstr(bytes_of(kCounterAddress).substr(0, 4)));
  ASSERT_EQ(copy.parameters.size(), 3);
  EXPECT_EQ(copy.parameters[2].offset, 16);
  EXPECT_EQ(copy.parameters[2].bytes, sizeof(GateParameters));

  const std::string remapped = gate(slicing::kGatedAndRemapped);
  expect_readable(remapped);
  const std::vector<std::string> gated = disassemble(remapped, "probe");
  ASSERT_GT(gated.size(), original.size() + 100);
  expect_entry_through_gate(gated);
  std::set<std::string> reads;
  int redirections = 0;
  for (std::size_t i = 1; i < original.size(); ++i) {
    if (original[i].find("SR_CTAID") != std::string::npos) {
      expect_trampoline(gated, i);
      reads.insert(original[i].find("S2UR") == std::string::npos ? "S2R" : "S2UR");
    } else {
      EXPECT_EQ(without_reuse(gated[i]), without_reuse(redirected(original[i])));
      redirections += redirected(original[i]) != original[i] ? 1 : 0;
    }
    if (has_target(kernel.code[i])) {
      EXPECT_THAT(original[i], testing::EndsWith(fmt::format("{:#x}", 16 * target_of(sm, kernel.code, i))));
    }
  }
  // The self-test must try both forms of trampoline.
  EXPECT_THAT(reads, testing::ElementsAre("S2R", "S2UR"));
  EXPECT_GE(redirections, 2);
}

INSTANTIATE_TEST_SUITE_P(Cuda13, Architectures,
                         testing::Values(Target{75, LONGHAUL_PTXAS}, Target{80, LONGHAUL_PTXAS},
                                         Target{86, LONGHAUL_PTXAS}, Target{87, LONGHAUL_PTXAS},
                                         Target{89, LONGHAUL_PTXAS}, Target{90, LONGHAUL_PTXAS},
                                         Target{100, LONGHAUL_PTXAS}, Target{103, LONGHAUL_PTXAS},
                                         Target{120, LONGHAUL_PTXAS}),
                         [](const auto& each) { return "sm_" + std::to_string(each.param.sm); });
INSTANTIATE_TEST_SUITE_P(Cuda12, Architectures,
                         testing::Values(Target{75, kOldPtxas}, Target{86, kOldPtxas}, Target{90, kOldPtxas}),
                         [](const auto& each) { return "sm_" + std::to_string(each.param.sm); });

}  // namespace
}  // namespace longhaul::machine_code
