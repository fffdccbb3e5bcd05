// What the editor says of kernels, and what it refuses.
#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <random>

#include "gate_test/probe_ptx.h"
#include "machine_code/kernel_code.h"
#include "machine_code/records.h"
#include "machine_code/toolkit.h"
#include "machine_code/variables.h"
#include "slicing/gate.h"
#include "slicing/reasons.h"

namespace longhaul::machine_code {
namespace {

using testing::HasSubstr;

constexpr const char* kStore = "mov.u32 %a, %ctaid.x; st.global.u32 [%at], %a;";

KernelFacts facts_of(const std::string& ptx, std::uint32_t sm) {
  const auto facts = describe_kernel(assemble(ptx, sm), "k");
  EXPECT_TRUE(facts) << facts.error().reason;
  return facts.value();
}

slicing::Refusal refusal_of(const std::string& cubin) {
  const auto facts = describe_kernel(cubin, "k");
  return facts ? slicing::Refusal{} : facts.error();
}

std::string edited(const std::string& cubin, const std::function<void(CubinFile&)>& edit) {
  CubinFile file = CubinFile::read(cubin).value();
  edit(file);
  return file.write();
}

std::function<void(CubinFile&)> set_instruction(std::size_t index, Instruction instruction) {
  return [=](CubinFile& file) { file.find(".text.k")->bytes.replace(16 * index, 16, bytes_of(instruction)); };
}

std::function<void(CubinFile&)> add_attribute(std::uint8_t kind, const std::string& kernel = "k") {
  return [=](CubinFile& file) {
    file.find(".nv.info." + kernel)->bytes += write_attributes({{Attribute::Format::Flag, kind}}).value();
  };
}

slicing::OrRefusal<std::uint64_t> anywhere(const std::string& /*name*/, bool /*is_managed*/) {
  return 0x1000;
}

TEST(WaveTime, IsKnownOnlyWithoutLoopsAndGrowsWithTheWork) {
  const std::string division = "ld.global.u64 %d, [%at]; div.u64 %d, %at, %d; st.global.u64 [%at], %d;";
  const std::string loop = "again: ld.volatile.global.u32 %a, [%at]; setp.eq.u32 %p, %a, 0; @%p bra again;";
  for (const std::uint32_t sm : {75, 90, 120}) {
    const auto time = [&](const std::string& body, const std::string& declarations = "") {
      return facts_of(module_with(body, declarations), sm).wave_time;
    };
    const auto least = time(kStore);
    ASSERT_TRUE(least) << sm;
    EXPECT_LT(least, std::chrono::microseconds(100));
    EXPECT_GT(time(division), least);  // It calls a function inside the kernel.
    EXPECT_GT(time("red.global.add.f32 [%at], 1.0;"), std::chrono::microseconds(400));
    EXPECT_FALSE(time(loop));
    EXPECT_FALSE(
        time("call spin, (%at);",
             ".func spin(.reg .b64 %at) .noreturn { .reg .b32 %a; .reg .pred %p;" + loop + "trap; }"));
    EXPECT_FALSE(time("{ .param .b64 p; st.param.b64 [p], %at; call free, (p); }",
                      ".extern .func free(.param .b64 p);"));
  }
}

TEST(MayWait, NeedsALoopAndAWayToSeeOtherWrites) {
  for (const std::uint32_t sm : {75, 86, 90, 120}) {
    const auto waits_with = [&](const std::string& read) {
      return facts_of(module_with("again: " + read +
                                  " mad.wide.u32 %at, %a, 4, %at; setp.ne.u32 %p, %a, 0; @%p bra again; "
                                  "st.global.u32 [%at], 1;"),
                      sm)
          .may_wait;
    };
    EXPECT_FALSE(
        waits_with("ld.global.u32 %a, [%at]; ld.global.nc.u32 %b, [%at+4]; add.u32 %a, %a, %b; "
                   "red.global.add.u32 [%at+8], 1;"))
        << sm;
    for (const char* read : {"ld.volatile.u32 %a, [%at];", "ld.global.cg.u32 %a, [%at];",
                             "atom.global.cas.b32 %a, [%at], 0, 1;", "membar.gl; ld.global.u32 %a, [%at];"})
      EXPECT_TRUE(waits_with(read)) << sm << read;
  }
  EXPECT_FALSE(facts_of(module_with("ld.volatile.global.u32 %a, [%at];"), 90).may_wait);
}

TEST(WaveTime, IsKnownWithAnAssertion) {
  const std::string declaration =
      ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, "
      ".param .b64 d, .param .b64 e);";
  const std::string body = "setp.eq.u64 %p, %at, 0; @%p call __assertfail, (%at, %at, 1, %at, %at);";
  for (const std::uint32_t sm : {86, 120})
    EXPECT_TRUE(facts_of(module_with(body, declaration), sm).wave_time) << sm;
}

TEST(MayWait, SeesAWideLoad) {
  const auto waits_with = [](const std::string& load) {
    std::string ptx = module_with(".reg .b64 %e, %f; again: " + load +
                                      ".v4.u64 {%d, %at, %e, %f}, [%at]; setp.ne.u64 %p, %d, %f; @%p bra "
                                      "again; st.global.u32 [%at], 1;",
                                  "", "120");
    return facts_of(ptx.replace(ptx.find("8.7"), 3, "8.8"), 120).may_wait;
  };
  EXPECT_FALSE(waits_with("ld.global"));
  EXPECT_TRUE(waits_with("ld.relaxed.gpu.global"));
}

TEST(Remap, UsesTheAddedUniformRegistersOfNewGpus) {
  const std::string cubin = assemble(module_with(kStore), 120);
  const auto can_remap_after_writing = [&](unsigned count) {
    const auto write_all = [&](CubinFile& file) {
      for (unsigned i = 0; i < count; ++i)
        file.find(".text.k")->bytes += bytes_of(plain(0x882).with(field::kDestination, i));
    };
    return describe_kernel(edited(cubin, write_all), "k").value().can_remap;
  };
  EXPECT_TRUE(can_remap_after_writing(63));
  EXPECT_FALSE(can_remap_after_writing(78));
}

TEST(Remap, IsRefusedIfBlockIdxIsReadLikeAClock) {
  const std::string cubin = assemble(module_with(kStore), 120);
  for (const unsigned operation : {CS2R, CS2UR}) {
    const Instruction read = plain(0x800 | operation).with(field::kSpecialRegister, 0x25);
    EXPECT_FALSE(describe_kernel(edited(cubin, set_instruction(1, read)), "k").value().can_remap);
  }
}

TEST(Remap, IsRefusedIfTheKernelCountsClusters) {
  for (const std::uint32_t sm : {90, 120}) {
    const auto reading = [&](const std::string& special) {
      return facts_of(module_with("mov.u32 %a, " + special + "; st.global.u32 [%at], %a;", "", "90"), sm)
          .can_remap;
    };
    EXPECT_TRUE(reading("%nctaid.y")) << sm;
    EXPECT_FALSE(reading("%nclusterid.y")) << sm;
  }
}

TEST(Editor, RefusesWhatACopyCannotDo) {
  for (const std::uint32_t sm : {86, 90, 120})
    EXPECT_EQ(refusal_of(assemble(module_with("mov.u64 %d, %gridid; st.global.u64 [%at], %d;"), sm)).code,
              "grid-id");
  const auto with_parameter = [](int bytes, std::uint32_t sm) {
    return refusal_of(
               assemble(module_with(kStore, "", "75", fmt::format(", .param .align 8 .b8 more[{}]", bytes)),
                        sm))
        .code;
  };
  EXPECT_EQ(with_parameter(4300, 86), "parameter-space");
  EXPECT_EQ(with_parameter(4300, 90), "");
  EXPECT_EQ(with_parameter(32750, 90), "parameter-space");
  const std::string fetch = "tex.1d.v4.u32.s32 {%a, %b, %b, %b}, [picture, {0}]; st.global.u32 [%at], %a;";
  EXPECT_EQ(refusal_of(assemble(module_with(fetch, ".global .texref picture;"), 86)).code,
            "texture-reference");
}

TEST(Editor, RefusesBlocksThatTakeOverOthers) {
  const std::string cancel = R"(.shared .align 16 .b8 answer[16]; .shared .align 8 .b64 barrier;
    clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [answer], [barrier];)";
  EXPECT_THAT(refusal_of(assemble(module_with(cancel, "", "100"), 100)).reason, HasSubstr("take over"));
}

TEST(Editor, LargeParametersKeepTheirPlaces) {
  for (const auto& [bytes, sm] : {std::pair{4300U, 90U}, {20000U, 86U}, {20000U, 120U}}) {
    const std::string cubin =
        assemble(module_with(kStore, "", "75", fmt::format(", .param .align 4 .b8 more[{}]", bytes)), sm);
    const auto parameters =
        reopen(make_copy(cubin, "k", slicing::kGatedAndRemapped, assemble_gate).value(), "k").parameters;
    ASSERT_EQ(parameters.size(), 3);
    EXPECT_EQ(parameters[1].offset, 8);
    EXPECT_EQ(parameters[1].bytes, bytes);
    EXPECT_EQ(parameters[2].offset, (8 + bytes + 7) / 8 * 8);
    EXPECT_EQ(parameters[2].bytes, sizeof(slicing::GateParameters));
  }
}

TEST(Editor, RefusesALayoutThatItDoesNotKnow) {
  const std::string cubin = assemble(module_with(kStore), 90);
  const std::map<std::string, std::function<void(CubinFile&)>> edits = {
      {"the attribute 0x5b", add_attribute(0x5B)},
      {"the section .nv.novel", [](CubinFile& file) { file.find(".nv.callgraph")->name = ".nv.novel"; }},
      {"after its parameters", [](CubinFile& file) { file.find(".nv.constant0.k")->bytes += "constant"; }},
      {"starts with the opcode", set_instruction(0, branch(90, 0, 2))},
      {"branches to its first", set_instruction(2, branch(90, 2, 0))}};
  EXPECT_EQ(refusal_of(edited(cubin, [](CubinFile& /*file*/) {})).code, "");
  for (const auto& [reason, edit] : edits) {
    const slicing::Refusal refusal = refusal_of(edited(cubin, edit));
    EXPECT_EQ(refusal.code, "unknown-machine-code");
    EXPECT_THAT(refusal.reason, HasSubstr(reason));
  }
  EXPECT_THAT(
      refusal_of(assemble(module_with(kStore).replace(9, 18, "7.0\n.target sm_70\n"), 70, kOldPtxas)).reason,
      HasSubstr("sm_70"));
}

TEST(Editor, AcceptsTheAttributesOfNewerCompilers) {
  const std::string cubin = assemble(module_with(kStore), 90);
  for (const std::uint8_t kind : {0x66, 0x6B, 0x6D})
    EXPECT_EQ(refusal_of(edited(cubin, add_attribute(kind))).reason, "");
  // The driver compiles the gate and the self-test's kernel, so those may have any attribute.
  const auto assemble_newer = [](const std::string& ptx, std::uint32_t sm) {
    return edited(assemble(ptx, sm), add_attribute(0xF0, "gate"));
  };
  EXPECT_TRUE(make_copy(edited(cubin, add_attribute(0xF0)), "k", slicing::kGatedAndRemapped, assemble_newer));
}

TEST(LinkedCode, TheDriversFormOfTheGateAndTheProbeCanBeUsed) {
  const auto link_gate = [](const std::string& ptx, std::uint32_t sm) { return link({ptx}, sm); };
  for (const std::uint32_t sm : {75, 87, 120}) {
    const auto bound =
        make_copy(link({gate_test::probe_ptx(sm)}, sm), "probe", slicing::kGatedAndRemapped, link_gate)
            .and_then([](const std::string& gated) { return bind_variables(gated, anywhere); });
    EXPECT_TRUE(bound) << sm << ": " << bound.error().reason;
  }
}

TEST(LinkedCode, IsRefusedForAFunctionPointerAndForTheDeviceRuntime) {
  const std::string function = ".visible .func f() { ret; }";
  for (const std::uint32_t sm : {86, 120}) {
    const std::string cubin = link({module_with("mov.u64 %d, f; st.global.u64 [%at], %d;", function)}, sm);
    EXPECT_EQ(refusal_of(cubin).code, slicing::reasons::kLinkedFunctionPointer.code);
    EXPECT_FALSE(describe_kernel(link({module_with("call f;", function)}, sm), "k").value().can_remap);
  }
  EXPECT_EQ(
      refusal_of(
          link({module_with("call cudaLaunchDeviceV2;", ".visible .func cudaLaunchDeviceV2() { ret; }")}, 86))
          .code,
      slicing::reasons::kDeviceRuntime.code);
}

TEST(LinkedCode, ASharedNameMattersOnlyIfTheKernelNeedsIt) {
  const std::string variable = ".global .u32 twice = 1;";
  const std::string use = "st.global.u32 [twice], 2;";
  std::string other = module_with(use, variable + ".visible .entry unrelated() { ret; }");
  other.replace(other.find(" k("), 3, " other(");
  const std::string cubin = link({module_with(use, variable), other}, 86);
  const auto bind = [&](const std::string& kernel) {
    return bind_variables(make_copy(cubin, kernel, slicing::kGated, assemble_gate).value(), anywhere);
  };
  EXPECT_TRUE(bind("unrelated"));
  const auto refused = bind("k");
  ASSERT_FALSE(refused);
  EXPECT_EQ(refused.error().code, slicing::reasons::kAmbiguousName.code);
}

TEST(Variables, AManagedOneIsLookedUpAsSuchAndAMissingOneRefuses) {
  const std::string cubin = assemble(module_with("st.global.u32 [shared_with_host], 1;",
                                                 ".global .attribute(.managed) .u32 shared_with_host;"),
                                     90);
  const auto bound =
      bind_variables(make_copy(cubin, "k", slicing::kGated, assemble_gate).value(),
                     [](const std::string& name, bool is_managed) -> slicing::OrRefusal<std::uint64_t> {
                       return tl::unexpected(slicing::Refusal{name, is_managed ? "managed" : "plain"});
                     });
  ASSERT_FALSE(bound);
  EXPECT_EQ(bound.error().code, "shared_with_host");
  EXPECT_EQ(bound.error().reason, "managed");
}

// The sanitizers judge this test. fuzz/cubin_fuzzer.cpp does the same for longer.
TEST(Editor, ADamagedCubinIsRefusedOrGivesOneThatCanBeRead) {
  std::mt19937 random(1);
  for (const std::uint32_t sm : {86, 120}) {
    const std::string cubin = assemble(gate_test::probe_ptx(sm), sm);
    const std::string gate = assemble(slicing::gate_ptx(16), sm);
    int accepted = 0;
    for (int round = 0; round < 400; ++round) {
      std::string damaged = round % 50 == 0 ? cubin.substr(0, random() % cubin.size()) : cubin;
      for (int i = 0; i <= round % 8 && !damaged.empty(); ++i)
        damaged[random() % damaged.size()] = static_cast<char>(random());
      static_cast<void>(describe_kernel(damaged, "probe"));
      const auto bound =
          make_copy(damaged, "probe", {round % 3 != 0, round % 8U}, [&](const auto&...) {
            return gate;
          }).and_then([](const std::string& gated) { return bind_variables(gated, anywhere); });
      EXPECT_TRUE(bound ? CubinFile::read(bound->bytes).has_value() : !bound.error().code.empty()) << round;
      accepted += bound ? 1 : 0;
    }
    EXPECT_GT(accepted, 40);
    EXPECT_LT(accepted, 390);
  }
}

}  // namespace
}  // namespace longhaul::machine_code
