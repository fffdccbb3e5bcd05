// `doctor`, `watchdog` and `run --device` as a user meets them, with the fake driver.
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "cpu_driver/environment.h"
#include "doctor/device_choice.h"
#include "doctor/system.h"
#include "doctor/temporary_root.h"
#include "platform/process.h"
#include "platform/text_encoding.h"

namespace longhaul::doctor {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kLonghaul = LONGHAUL_BINARY_DIR "/bin/longhaul";
constexpr const char* kSqrtSum = LONGHAUL_WORKLOADS_DIR "/sqrt_sum";

class Commands : public testing::Test {
 protected:
  platform::CapturedRun longhaul(const Words& words, const std::string& input = "") const {
    platform::Command command = {{"sh", "-c", R"(printf %s "$0" | "$@")", input, kLonghaul}, environment_};
    command.arguments.insert(command.arguments.end(), words.begin(), words.end());
    return platform::run_and_capture(command).value();
  }

  platform::CapturedRun under_root(Words words, const std::string& input = "") const {
    words.insert(words.end(), {"--root", root_.path()});
    return longhaul(words, input);
  }

  platform::CapturedRun order_seen_with(const std::string& device) const {
    return longhaul({"run", "--quiet", "--device", device, "--", "sh", "-c",
                     "printf %s \"${CUDA_VISIBLE_DEVICES-unset}\""});
  }

  TemporaryRoot root_;
  decltype(platform::Command::environment) environment_ = {
      {"LD_LIBRARY_PATH", LONGHAUL_BINARY_DIR "/tests/fake_driver"},
      {"CUDA_VISIBLE_DEVICES", std::nullopt},
      {cpu_driver::kClockVariable, "virtual"}};
};

TEST_F(Commands, DoctorMatchesCudaAndNvmlByUuid) {
  root_.put("/proc/7/comm", "Xorg\n");
  const auto report = nlohmann::json::parse(under_root({"doctor", "--json"}).out);
  std::string rows;
  for (const auto& gpu : report.at("gpus")) {
    for (const char* field : {"cuda_index", "smi_index", "display_active", "compute_preemption", "watchdog"})
      rows += gpu.at(field).dump() + ' ';
    rows += gpu.at("uuid").dump().substr(1, 8) + '\n';
  }
  EXPECT_EQ(rows, R"(0 2 true true {"enabled":true,"limit_s":7.0} GPU-aaaa
1 1 false true {"enabled":false,"limit_s":null} GPU-0b0b
null 0 false null {"enabled":null,"limit_s":null} GPU-cccc
)");
  EXPECT_EQ(report.at("watchdog").dump(), R"({"enabled":true,"limit_s":7.0})");
  EXPECT_THAT(report.at("gpus").at(0).at("sources").dump(), HasSubstr("KERNEL_EXEC_TIMEOUT"));

  const std::string text = under_root({"doctor"}).out;
  EXPECT_THAT(text, HasSubstr("Verdict: GPU 0 (GeForce \\x1b[31m) has a watchdog"));
  EXPECT_THAT(text, HasSubstr("GPU 1 (Tesla) has none.\nNext: "));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
}

TEST_F(Commands, DoctorReadsStdin) {
  EXPECT_THAT(longhaul({"doctor", "--log", "-"}, "\nCUDA error 702").out, HasSubstr("at stdin:2"));
  EXPECT_THAT(longhaul({"doctor", "--registry", "-"}, "TdrDelay : 44").out, HasSubstr("for 44 s"));
  EXPECT_THAT(longhaul({"doctor", "--xorg", "-"}, R"(Option "Interactive" "0")").out, HasSubstr("stdin:1"));
  EXPECT_THAT(longhaul({"doctor", "--xorg", "-"}, std::string(9, '\1')).err,
              HasSubstr("'stdin' is not text"));
  EXPECT_THAT(longhaul({"doctor", "--log", "-", "--registry", "-"}).err, HasSubstr("only once"));
}

TEST_F(Commands, DoctorSucceedsWithNoDriver) {
  root_.put("/libcuda.so.1");
  environment_["LD_LIBRARY_PATH"] = root_.path();
  const auto run = under_root({"doctor"});
  EXPECT_EQ(run.status.code, 0);
  EXPECT_THAT(run.out, HasSubstr("Verdict: There is no NVIDIA driver"));
}

TEST_F(Commands, DoctorTakesNothingFromThisMachineForSentFiles) {
  const std::string path = root_.put("/a\xff\".reg", "\"TdrDelay\"=dword:0000003c");
  const auto report = nlohmann::json::parse(longhaul({"doctor", "--json", "--registry", path}).out);
  EXPECT_EQ(report.at("watchdog").dump() + report.at("gpus").dump(), R"({"enabled":true,"limit_s":60.0}[])");
  EXPECT_EQ(longhaul({"doctor", "--registry", ""}).status.code, 1);
}

TEST_F(Commands, WatchdogShowsTheChangeAndAsksFirst) {
  root_.put("/proc/7/comm", "Xorg\n");
  root_.put("/etc/X11/Xsession");
  const std::string untouched = root_.tree("");
  const std::string etc = root_.tree("/etc");
  const Words off = {"watchdog", "set", "--off"};
  const auto dry = under_root({"watchdog", "set", "--off", "--yes", "--dry-run"});
  EXPECT_THAT(dry.out, HasSubstr("+ Option \"Interactive\" \"0\""));
  EXPECT_THAT(dry.out, HasSubstr("Risk: A stuck kernel"));
  EXPECT_THAT(under_root(off).err, HasSubstr("add --yes"));
  EXPECT_EQ(under_root(off, "n\n").status.code, 1);
  EXPECT_THAT(under_root({"watchdog", "set", "--yes"}).err, HasSubstr("either --limit"));
  EXPECT_EQ(under_root({"doctor"}).status.code, 0);
  EXPECT_EQ(root_.tree(""), untouched);

  EXPECT_THAT(under_root(off, "y\n").out, HasSubstr("read back. It takes effect when X restarts"));
  EXPECT_THAT(under_root(off).out, HasSubstr("already"));
  const std::string shown = under_root({"watchdog", "show"}).out;
  EXPECT_THAT(shown, HasSubstr("but the driver reports it on for GPU 0"));
  EXPECT_THAT(shown, HasSubstr("restore` would change"));
  EXPECT_THAT(under_root({"watchdog", "restore", "--yes"}).out, HasSubstr("Restored"));
  EXPECT_EQ(root_.tree("/etc"), etc);
  EXPECT_THAT(under_root({"watchdog", "restore"}).out, HasSubstr("nothing to restore"));
}

TEST_F(Commands, WatchdogExportsTheChangeAndItsUndo) {
  const auto exported = [&](const std::string& name, Words words) {
    words.insert(words.begin(), {"watchdog", "set", "--export", root_.path() + name});
    return under_root(words);
  };
  const auto values = [&](const std::string& name) {
    const std::string text = platform::decode_marked_text(root_.get(name)).value();
    return text.substr(text.find("]\r\n") + 3);
  };
  EXPECT_THAT(exported("/a.reg", {"--limit", "1m", "--dry-run"}).out, HasSubstr("+ 60 (dword:0000003c)"));
  EXPECT_EQ(root_.get("/a.reg"), "(absent)");
  EXPECT_THAT(exported("/a.reg", {"--limit", "1m"}).out, HasSubstr("the undo deletes them"));
  EXPECT_EQ(
      values("/a.reg"),
      "\"TdrDdiDelay\"=dword:0000003c\r\n\"TdrDelay\"=dword:0000003c\r\n\"TdrLevel\"=dword:00000003\r\n\r\n");
  EXPECT_EQ(values("/a.undo.reg"), "\"TdrDdiDelay\"=-\r\n\"TdrDelay\"=-\r\n\"TdrLevel\"=-\r\n\r\n");
  const auto judged =
      nlohmann::json::parse(longhaul({"doctor", "--json", "--registry", root_.path() + "/a.reg"}).out);
  EXPECT_EQ(judged.at("watchdog").dump() + judged.at("findings").dump(),
            R"({"enabled":true,"limit_s":60.0}[])");

  const std::string mine = root_.put("/mine.reg", "\"tdrlevel\"=dword:00000001");
  EXPECT_EQ(exported("/b.REG", {"--off", "--registry", mine}).status.code, 0);
  EXPECT_EQ(values("/b.undo.REG"), "\"TdrLevel\"=dword:00000001\r\n\r\n");

  root_.put("/dev/dxg");
  ::chmod(root_.put("/mnt/c/Windows/System32/reg.exe", "#!/bin/sh\necho ' TdrDelay REG_DWORD 0x5'").c_str(),
          S_IRWXU);
  EXPECT_EQ(exported("/c.reg", {"--limit", "10s"}).status.code, 0);
  EXPECT_EQ(values("/c.undo.reg"), "\"TdrDdiDelay\"=-\r\n\"TdrDelay\"=dword:00000005\r\n\r\n");

  const std::string untouched = root_.tree("");
  EXPECT_THAT(exported("/a.reg", {"--limit", "10s"}).err, HasSubstr("may undo an earlier change"));
  EXPECT_THAT(exported("/mine.reg", {"--off"}).err, HasSubstr("longhaul did not write it"));
  EXPECT_THAT(exported("/d.txt", {"--off"}).err, HasSubstr("does not end in .reg"));
  EXPECT_THAT(under_root({"watchdog", "restore", "--export", mine}).err, HasSubstr(".undo.reg"));
  EXPECT_EQ(root_.tree(""), untouched);
}

TEST_F(Commands, AnEmptyRootIsNotTheRunningSystem) {
  EXPECT_THAT(longhaul({"watchdog", "show", "--root", ""}).err, HasSubstr("'' is not a folder"));
}

TEST_F(Commands, RunPutsTheChosenGpuFirstAndHidesNone) {
  const std::string swapped =
      "GPU-0b0b0b0b-0b0b-0b0b-0b0b-0b0b0b0b0b0b,GPU-aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
  for (const char* device : {"1", "GPU-0b0b", "best"}) EXPECT_EQ(order_seen_with(device).out, swapped);
  for (const char* device : {"auto", "gpu", "0", "GPU-aaaa"}) {
    const auto run = order_seen_with(device);
    EXPECT_EQ(run.out + run.err, "unset") << device;
  }
  EXPECT_THAT(order_seen_with("GPU-cccc").err, HasSubstr("hidden"));
}

TEST_F(Commands, RunKeepsTheUsersDeviceNumbers) {
  environment_["CUDA_VISIBLE_DEVICES"] = "2,0";
  EXPECT_EQ(order_seen_with("best").out, "0,2");
  const auto run = longhaul({"run", "--", "sh", "-c", "printf %s $CUDA_VISIBLE_DEVICES"});
  EXPECT_EQ(run.out, "2,0");
  if (!may_have_choice_of_gpu("") || environment_settles_gpu()) GTEST_SKIP() << "auto has no choice here";
  EXPECT_THAT(run.err, HasSubstr("GPU 1 (Tesla) has no watchdog"));
}

TEST_F(Commands, AutoNeverChangesWhatADeviceNumberMeans) {
  environment_["LD_LIBRARY_PATH"] = LONGHAUL_BINARY_DIR "/lib/longhaul/cpu";
  environment_[cpu_driver::kGpusVariable] = "2";
  environment_[cpu_driver::kWatchdogVariable] = "off,200ms";
  environment_["CUDA_VISIBLE_DEVICES"] = "1,0";
  const auto uuids_under = [&](Words words) {
    words.insert(words.end(), {"doctor", "--json", "--root", root_.path()});
    const auto gpus = nlohmann::json::parse(longhaul(words).out).at("gpus");
    return Words{gpus.at(0).at("uuid"), gpus.at(1).at("uuid")};
  };
  const Words native = uuids_under({});
  EXPECT_NE(native[0], native[1]);
  EXPECT_EQ(uuids_under({"run", "--", kLonghaul}), native);
  EXPECT_EQ(uuids_under({"run", "--device", "best", "--", kLonghaul}), (Words{native[1], native[0]}));
}

TEST_F(Commands, RunKeepsTheDefaultSliceFarBelowTheLimit) {
  const std::string report = root_.path() + "/report.json";
  const auto run = longhaul(
      {"run", "--device", "cpu", "--watchdog", "500us", "--report", report, "--", kSqrtSum, "0.005"});
  EXPECT_EQ(run.status.code, 0) << run.err;
  const auto kernel = nlohmann::json::parse(root_.get("/report.json")).at("kernels").at(0);
  EXPECT_GT(kernel.at("suspensions").get<int>(), 0);
  EXPECT_LT(kernel.at("longest_slice_ms").get<double>(), 0.1);
}

TEST_F(Commands, RunNamesTheKernelThatTheWatchdogKilledAndTheCure) {
  for (const auto& [slice, cure] :
       {std::pair("off", "was not sliced"), {"1s", "was sliced, so try a shorter --slice"}}) {
    const auto run = longhaul(
        {"run", "--device", "cpu", "--watchdog", "500us", "--slice", slice, "--", kSqrtSum, "0.005"});
    EXPECT_EQ(run.status.code, 1);
    EXPECT_THAT(run.err, testing::ContainsRegex("longhaul: sqrt_sum[^\n]* was in flight[^\n]* error 702"));
    EXPECT_THAT(run.err,
                HasSubstr(std::string("simulated watchdog, whose limit is 500us. The kernel ") + cure));
  }
}

}  // namespace
}  // namespace longhaul::doctor
