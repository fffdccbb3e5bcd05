#include "doctor/diagnosis.h"

#include <sys/stat.h>

#include "doctor/failure.h"
#include "doctor/sent_files.h"
#include "doctor/system.h"
#include "doctor/temporary_root.h"
#include "doctor/windows_events.h"

namespace longhaul::doctor {
namespace {

// "on 2 overridden": the watchdog, its limit and the findings' codes.
std::string summary(const Result<Facts>& facts) {
  if (!facts) return "error: " + facts.error().message;
  const Diagnosis diagnosis = diagnose(*facts);
  const auto& [enabled, limit] = diagnosis.watchdog;
  std::string text = !enabled.value ? "unknown" : *enabled.value ? "on" : "off";
  if (limit.value) text += fmt::format(" {}", *limit.value);
  for (const Finding& finding : diagnosis.findings) text += ' ' + finding.code;
  return text;
}

struct Sample {
  std::string text;
  std::string summary;  // Or "error: " and a part of the message.
};

void expect_summaries(std::optional<std::string> SentFiles::* kind, const std::vector<Sample>& samples) {
  const TemporaryRoot root;
  for (const Sample& sample : samples) {
    SentFiles files;
    files.*kind = root.put("/sent", sample.text);
    const std::string seen = summary(read_sent_files(files));
    const bool is_error = sample.summary.starts_with("error: ");
    EXPECT_TRUE(is_error
                    ? seen.starts_with("error: ") && seen.find(sample.summary.substr(7)) != std::string::npos
                    : seen == sample.summary)
        << sample.text << "\ngave: " << seen << "\nnot: " << sample.summary;
  }
}

const std::string kDriversKey = R"(HKEY_LOCAL_MACHINE\SYSTEM\CurrentControlSet\Control\GraphicsDrivers)";

std::string exported(const std::string& values) {
  return "Windows Registry Editor Version 5.00\n\n[" + kDriversKey + "]\n" + values;
}

std::string as_utf16(const std::string& ascii) {
  std::string bytes = "\xff\xfe";
  for (const char c : ascii) bytes += c == '\n' ? std::string("\r\0\n\0", 4) : std::string{c, '\0'};
  return bytes;
}

TEST(Registry, JudgesValues) {
  expect_summaries(
      &SentFiles::registry,
      {
          {exported(""), "on 2"},
          {exported(R"("TdrDelay"=dword:00000060)"), "on 96 short-ddi-delay"},
          {exported("\"TdrDelay\"=dword:0000003c\n\"TdrDdiDelay\"=dword:0000003c"), "on 60"},
          {exported(R"("TdrLevel"=dword:00000000)"), "off dangerous-value"},
          {exported("\"TdrLevel\"=dword:00000000\n\"TdrDelay\"=dword:0000000a"),
           "off dangerous-value overridden"},
          {exported(R"("TdrLevel"=dword:00000001)"), "on 2 dangerous-value"},
          {exported(R"("TdrLevel"=dword:00000008)"), "unknown invalid-value"},
          {exported(R"("TdrDebugMode"=dword:00000001)"), "off dangerous-value"},
          {exported(R"("TdrDelay"=dword:00000000)"), "on invalid-value"},
          {exported(R"("TdrDelay"="60")"), "on wrong-type"},
          {exported(R"("TdrDelay"=hex(b):04,00,00,00,00,00,00,00)"), "on 4 wrong-type"},
          {exported(R"("BreakPointDelay"=dword:00000003)"), "on 2 no-effect"},
          {exported(R"("TdrDelay "=dword:00000003)"), "on 2 no-effect"},
          {exported("[" + kDriversKey + "\\DCI]\n\"TdrDelay\"=dword:00000004"), "on 2 no-effect"},
          {exported("\"TdrDelay\"=dword:00000003\n\"TdrDelay\"=dword:00000004"), "on 4 overridden"},
          {exported("\"TdrDelay\"=dword:00000003\n\"TdrDelay\"=-"), "on 2 overridden"},
          {exported("\"TdrDelay\"=dword:00000003\n[-" + kDriversKey + "]"), "on 2"},
      });
}

TEST(Registry, ReadsFilesAsPeopleSaveThem) {
  const std::string clean = exported("\"TdrDelay\"=dword:00000004\n");
  expect_summaries(
      &SentFiles::registry,
      {
          {as_utf16(clean), "on 4"},
          {"\xef\xbb\xbf" + clean, "on 4"},
          {"REGEDIT4\r[hklm\\system\\controlset001\\control\\graphicsdrivers]\r\"tdrdelay\"=DWORD:4\r",
           "on 4"},
          {"My TDR settings, 2024\n\xc2\xa0 \"TdrDelay\" = dword:00000004 ; was "
           "2\n;\"TdrLevel\"=dword:00000000",
           "on 4"},
          {exported("\"Other\"=hex:01,\\\n  02\n@=\"tdr 1\"\n\"TdrDelay\"=hex(4):04,00,\\\n  00,00"), "on 4"},
          {kDriversKey + "\r\n    DxgKrnlVersion    REG_DWORD    0x1\r\n    TdrDelay    REG_DWORD    0x4\r\n",
           "on 4"},
          {exported("\"TdrDelay\"=60"), "error: sent:4: cannot tell what"},
          {exported("\"TdrDelay\"=dword:0x3c"), "error: hexadecimal"},
          {exported("“TdrDelay”=dword:00000004"), "error: straight quotes"},
          {as_utf16(clean) + 'x', "error: UTF-16 is damaged"},
          {"", "error: no registry header"},
          {"\x1f\x8b\x08\x01\x02", "error: not text"},
      });
}

TEST(Registry, ReadsCommandsAndPowerShellsOutput) {
  const std::string add = R"(reg add "HKLM\SYSTEM\CurrentControlSet\Control\GraphicsDrivers" )";
  const std::string path = R"('HKLM:\SYSTEM\CurrentControlSet\Control\GraphicsDrivers')";
  const std::string listed = "\nPSPath   : Microsoft.PowerShell.Core\\Registry::" + kDriversKey;
  expect_summaries(
      &SentFiles::registry,
      {
          {"@echo off\r\nREM TdrDelay=9\r\n" + add + "/v TdrDelay /t REG_DWORD /d 4 /f\r\npause", "on 4"},
          {"C:\\Windows\\system32>REG.EXE ADD " + kDriversKey + " /f /D 0x4 ^\n /T reg_dword /V \"TdrDelay\"",
           "on 4"},
          {add + "/v TdrDelay /d 4", "on wrong-type"},
          {add + "/v HwSchMode /t REG_DWORD /d 2", "on 2"},
          {"reg add HKCU\\Software /v TdrDelay /t REG_DWORD /d 4", "on 2 no-effect"},
          {add + "/v TdrDelay /t REG_DWORD /d 4\nreg delete " + kDriversKey + " /v TdrDelay",
           "on 2 overridden"},
          {add + "/v TdrDelay /t REG_DWORD /d %DELAY%", "error: sent:1: cannot tell what"},
          {add + "/v TdrDelay /t REG_DWORD /d 4294967296", "error: in decimal"},
          {"PS C:\\> Set-ItemProperty -Path " + path + " -Name TdrDelay -Value 4", "on 4"},
          {"New-ItemProperty " + path + " TdrLevel `\n -PropertyType DWord -Value 0", "off dangerous-value"},
          {"\nDxgKrnlVersion : 69639\nTdrDelay       : 4" + listed, "on 4"},
          {"TdrDelay : 4" + listed.substr(0, 80) + "\n    " + listed.substr(80) + "\nPSDrive  : HKLM",
           "on 4"},
          {"TdrDelay : 4" + listed + "\n\nTdrDelay : 3" + listed + "\\DCI", "on 4 no-effect"},
          {"DxgKrnlVersion : 69639" + listed, "on 2"},
          {"Name  Property\n----  --------\nGraphicsDrivers  TdrDelay : 4", "on 4"},
          {"TdrDelay : {60, 0}", "error: in decimal"},
      });
}

std::string section(const std::string& kind, const std::string& lines) {
  return fmt::format("Section \"{}\"\n{}\nEndSection\n", kind, lines);
}

std::string device(const std::string& lines, const std::string& name = "a") {
  return section("Device", fmt::format("Identifier \"{}\"\nDriver \"nvidia\"\n{}", name, lines));
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

const std::string kOffOption = R"(Option "Interactive" "0")";
const std::string kOnOption = R"(Option "Interactive" "1")";

TEST(Xorg, FollowsTheServersRules) {
  expect_summaries(
      &SentFiles::xorg,
      {
          {device(""), "on 7"},
          {device(kOffOption), "off"},
          {device("\tOPTION \"Inter_active\"\t\"Off\" # for CUDA\r"), "off"},
          {device(R"(Option "NoInteractive")"), "off"},
          {device(R"(Option "NoInteractive" "false")"), "on 7"},
          {device(R"(Option "Interactive")"), "on 7"},
          {device("# " + kOffOption), "on 7"},
          {device(R"(Option "Interactive" "never")"), "on 7 invalid-value"},
          {device("") + section("Screen", "Device \"A\"\n" + kOffOption), "off"},
          {device(kOffOption) + section("Screen", "Device \"a\"\n" + kOnOption), "on 7 overridden"},
          {section("Screen", kOffOption), "off"},
          {section("OutputClass", "MatchDriver \"nvidia-drm\"\n" + kOffOption) + device(kOnOption),
           "on 7 overridden"},
          {section("ServerFlags", kOffOption), "on 7 no-effect"},
          {section("Device", "Driver \"intel\"\n" + kOffOption), "on 7 no-effect"},
          {device("") + section("Screen", "Device \"a\"") + device(kOffOption, "unused"), "on 7 no-effect"},
          {device(kOffOption) + device("", "b"), "unknown ambiguous"},
          {device("BusID \"PCI:1:0:0\"\n" + kOffOption) + device("BusID \"PCI:1:0:0\"", "b"), "off"},
          {kOffOption, "off no-section"},
          {device(R"(Option "Interactive" 0)"), "error: sent:4: X cannot read"},
          {device("Option “Interactive” “0”"), "error: straight quotes"},
          {device(R"(Option "Interactive" "0)"), "error: quote is not closed"},
          {"Section \"Device\"\n" + kOffOption, "error: no EndSection"},
          {device(repeated(kOffOption + '\n', 1000)), "error: limit of 1000"},
          {"a letter", "error: not an X configuration"},
          {std::string(2 << 20, '#'), "error: limit of 1 MiB"},
      });
}

TEST(Xorg, ReadsAFoldersConfFilesInOrder) {
  const TemporaryRoot root;
  root.put("/xorg.conf.d/20-b.conf", section("OutputClass", kOffOption));
  root.put("/xorg.conf.d/10-a.conf", section("OutputClass", kOnOption));
  root.put("/xorg.conf.d/30-c.conf.bak", section("OutputClass", kOnOption));
  EXPECT_EQ(summary(read_sent_files({.xorg = root.path()})), "off overridden");
  EXPECT_EQ(summary(read_sent_files({.xorg = root.path() + "/xorg.conf.d"})), "off overridden");
}

std::string device_query(const std::string& limit, const std::string& mode = "") {
  return "Device 0: \"GeForce GT 730\"\n  Run time limit on kernels:      " + limit + '\n' +
         (mode.empty() ? "" : "  CUDA Device Driver Mode (TCC or WDDM):   " + mode + '\n');
}

TEST(Log, FindsResetsAndDevices) {
  expect_summaries(
      &SentFiles::log,
      {
          {"[ 91.2] NVRM: Xid (PCI:0000:01:00): 8, pid=1200, Channel 00000010", "on 7 timeout"},
          {"[ 91.2] NVRM: Xid (PCI:0000:08:00): 79, GPU has fallen off the bus.", "unknown gpu-error"},
          {"NVRM: Xid (PCI:0000:01:00): 109, errorString CTX SWITCH TIMEOUT", "unknown gpu-error"},
          {"nvgpu: 17000000.gv11b [ERR]  Job on channel 507 timed out", "on 5 timeout"},
          {as_utf16("Display driver nvlddmkm stopped responding and has successfully recovered."),
           "on 2 timeout"},
          {"RuntimeError: CUDA error: the launch timed out and was terminated", "on timeout"},
          {"cudaDeviceSynchronize returned error code 702", "on timeout"},
          {"GPUassert: unknown error main.cu 40", "unknown gpu-error"},
          {"usb 1-1: unknown error 702\nr8169 eth0: RTL8168h, XID 8", "unknown"},
          {"", "unknown unread"},
          {device_query("Yes"), "on"},
          {device_query("No"), "off"},
          {device_query("Yes", "WDDM (Windows Display Driver Model)"), "on 2"},
          {device_query("No", "TCC (Tesla Compute Cluster Driver)"), "off"},
          {device_query("Yes") + "Device 1: \"Tesla\"\n  Run time limit on kernels: No\n", "on"},
      });
}

TEST(Log, KnowsTheCommonWordings) {
  expect_summaries(
      &SentFiles::log,
      {
          {"CUDA error: Launch exceeded timeout in cuCtxSynchronize()", "on timeout"},
          {"pycuda._driver.LaunchError: cuMemcpyDtoH failed: launch timeout", "on timeout"},
          {"Cuda error in a.cu: the launch timed\r\nout and was terminated.", "on timeout"},
          {"cuStreamSynchronize failed: 702", "on timeout"},
          {"cudaDeviceSynchronize returned error code 6 after launching addKernel!", "on timeout"},
          {"Event ID: 153\nDescription: Resetting TDR occurred on GPUID:100", "on 2 timeout"},
          {"  Kernel execution timeout (NV)     Yes", "on"},
          {"CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV: 0", "off"},
          {"{'kernelExecTimeoutEnabled': 0, 'integrated': 1}", "off"},
          {"Kernel execition timeout : Enabled", "on"},
          {"    KernelExecutionTimeout: 1", "on"},
          {"Execution Timeout:    No", "off"},
          {"Compute Capability: 5.2\n    Watchdog: Enabled", "on"},
          {"    Watchdog: Disabled", "off"},
          {"NMI watchdog: Enabled. Permanently consumes one hw-PMU counter.", "unknown"},
          {"Activity launch timeout\ncuda: cufft error 6\nbackup failed: 702", "unknown"},
      });
}

TEST(Diagnosis, AdvisesSlicingOnlyWhereItCanHelp) {
  const TemporaryRoot root;
  const auto step = [&](const std::string& log, const std::string& values = "") {
    const SentFiles files = {.registry = root.put("/reg", exported(values)), .log = root.put("/log", log)};
    return diagnose(read_sent_files(files).value()).verdict.next_step;
  };
  const auto advises_slicing = testing::AnyOf(HasSubstr("longhaul run"), HasSubstr("Slic"));
  const std::string reset = "Display driver nvlddmkm stopped responding and has recovered.\n";
  for (const char* failure : {"clFinish failed: -36", "vkQueueSubmit: VK_ERROR_DEVICE_LOST"}) {
    EXPECT_THAT(step(reset + failure), Not(advises_slicing));
    EXPECT_THAT(step(device_query("No") + failure, R"("TdrLevel"=dword:0)"), Not(advises_slicing));
    EXPECT_THAT(step(reset + failure + "\nCUDA error 702"), advises_slicing);
  }
  EXPECT_THAT(step(reset, R"("TdrDelay"=dword:0007ef00)"), Not(advises_slicing));
  EXPECT_THAT(step(device_query("Yes")), testing::AllOf(advises_slicing, Not(HasSubstr("stall"))));
  EXPECT_THAT(step(reset), testing::AllOf(advises_slicing, HasSubstr("it was a stall")));
  EXPECT_THAT(step(reset + "Supports Compute Preemption: Yes"), HasSubstr("often means a stall"));
  EXPECT_THAT(step("NVRM: Xid (PCI:0000:01:00): 109, CTX SWITCH TIMEOUT"), HasSubstr("often means a stall"));
}

TEST(Diagnosis, KeepsConfiguredAndActiveApart) {
  const TemporaryRoot root;
  const std::string off = root.put("/off.reg", exported(R"("TdrLevel"=dword:00000000)"));
  const std::string plain = root.put("/plain.reg", exported(""));
  const auto with = [&](const std::string& registry, const std::string& log) {
    return summary(read_sent_files({.registry = registry, .log = root.put("/log", log)}));
  };
  EXPECT_EQ(with(off, device_query("Yes", "WDDM")), "on 2 dangerous-value disagreement");
  EXPECT_EQ(with(off, "CUDA_ERROR_LAUNCH_TIMEOUT"), "on 2 dangerous-value timeout disagreement");
  EXPECT_EQ(with(plain, device_query("No", "WDDM")), "off disagreement");
  EXPECT_EQ(with(plain, device_query("No", "TCC")), "off");
}

std::string windows_event(const std::string& provider, int id, const std::vector<std::string>& data,
                          int day = 1) {
  std::string xml = fmt::format(
      "<Event xmlns='e'><System><Provider Name='{}'/><EventID Qualifiers='0'>{}</EventID><TimeCreated "
      "SystemTime='2025-03-0{}T10:00:00.1234567Z'/></System><EventData>",
      provider, id, day);
  for (const std::string& text : data) xml += "<Data>" + text + "</Data>";
  return xml + "</EventData></Event>";
}

TEST(Log, ReadsWindowsEvents) {
  const std::string recovered = windows_event("Display", 4101, {"nvlddmkm", ""});
  const std::string crash = "Microsoft-Windows-WER-SystemErrorReporting";
  std::string saved = "<?xml version='1.0'?>\n<Events>" + recovered + "</Events>";
  std::ranges::replace(saved, '\'', '"');
  expect_summaries(
      &SentFiles::log,
      {{recovered, "on 2 timeout"},
       {as_utf16(saved), "on 2 timeout"},
       {windows_event("nvlddmkm", 153, {"\\Device\\Video3", "Resetting TDR occurred on GPUID:100"}),
        "on 2 timeout"},
       {windows_event("nvlddmkm", 153, {"\\Device\\Video3", "Error occurred on GPUID: 100"}),
        "unknown gpu-error"},
       {windows_event(crash, 1001, {"0x00000116 (0x1, 0x2)"}), "on 2 timeout"},
       {windows_event(crash, 1001, {"0x0000000a (0x00000116)"}), "unknown"},
       {windows_event("Display", 4101, {"igfx"}) + windows_event("Display", 4107, {}), "unknown"},
       {"<Provider Name=</Event><EventID</Event><Data</Event>", "unknown"}});

  const auto events = scan_windows_events(windows_event("Display", 4101, {"nvlddmkm"}, 2) + recovered, "log");
  ASSERT_EQ(events.size(), 1U);
  EXPECT_EQ(events[0].count, 2U);
  EXPECT_EQ(events[0].last_line, "2025-03-02T10:00:00Z Display 4101: nvlddmkm");
}

TEST(Diagnosis, TellsAnOldJetsonWhatSlicingNeeds) {
  const TemporaryRoot root;
  root.put(kJetsonSwitch, "Y\n");
  root.put(kOldJetsonLimit, "7000\n");
  root.put("/etc/nv_tegra_release",
           "# R32 (release), REVISION: 7.1, GCID: 1, BOARD: t210ref, EABI: aarch64\n");
  Facts facts = {.cuda_version = 10020, .gpus = {{.cuda_index = {0}, .watchdog = {true}}}};
  read_system_settings(root.path(), facts);
  EXPECT_EQ(summary(facts), "on 7 old-driver");
  EXPECT_THAT(diagnose(facts).findings.at(0).message, testing::ContainsRegex("needs JetPack 5 .* Linux R32"));
  EXPECT_THAT(diagnose(facts).verdict.next_step, Not(HasSubstr("longhaul run")));
  facts.cuda_version.reset();
  EXPECT_EQ(summary(facts), "on 7 old-driver");
  facts.cuda_version = 11040;
  EXPECT_EQ(summary(facts), "on 7");
}

TEST(Diagnosis, CoversEachKindOfLinux) {
  struct System {
    std::vector<std::pair<std::string, std::string>> files;
    bool watchdog;
    std::string expected;
  };
  const std::string host_registry = "/mnt/c/Windows/System32/reg.exe";
  const std::vector<System> systems = {
      {{}, false, "headless off"},
      {{{"/proc/7/comm", "Xorg\n"}}, true, "x11 on 7"},
      {{{"/proc/7/comm", "Xorg\n"}, {"/etc/X11/xorg.conf", device(kOffOption)}},
       true,
       "x11 on 7 disagreement"},
      {{{"/proc/7/comm", "Xorg\n"}, {"/etc/X11/xorg.conf", "Section \"Device\""}}, true, "x11 on 7 unread"},
      {{{"/run/user/1000/wayland-0", ""}}, true, "wayland on 7"},
      {{{"/var/log/kern.log", "NVRM: Xid (PCI:0000:01:00): 8, Channel 1"}}, false, "headless off timeout"},
      {{{"/dev/dxg", ""}}, true, "wsl2 on 2 unread unread"},
      {{{"/dev/dxg", ""},
        {host_registry, "#!/bin/sh\necho '  TdrDelay  REG_DWORD  0x5'"},
        {"/mnt/c/Windows/System32/wevtutil.exe",
         "#!/bin/sh\necho \"" + windows_event("Display", 4101, {"nvlddmkm"}) + '"'}},
       true,
       "wsl2 on 5 timeout"},
      {{{"/etc/nv_tegra_release", ""}}, true, "jetson on 5 unread"},
      {{{kJetsonSwitch, "Y\n"}, {kJetsonLimit, "7500\n"}}, false, "jetson on 7.5 disagreement"},
      {{{kJetsonSwitch, "N\n"}, {kJetsonLimit, "5000\n"}}, false, "jetson off"},
  };
  for (const System& system : systems) {
    const TemporaryRoot root;
    root.put("/var/log/kern.log");
    for (const auto& [name, bytes] : system.files) ::chmod(root.put(name, bytes).c_str(), S_IRWXU);
    Facts facts = {.cuda_version = 13000, .gpus = {{.cuda_index = {0}, .watchdog = {system.watchdog}}}};
    read_system_settings(root.path(), facts);
    read_system_log(root.path(), facts);
    EXPECT_EQ(platform_name(*facts.platform.value) + (' ' + summary(facts)), system.expected);
  }
}

TEST(LikelyCause, BlamesTheWatchdogOnlyWhenItCouldHaveFired) {
  using std::chrono::milliseconds;
  const Watchdog on = {{true}, {7.0}};
  const Watchdog off = {{false}};
  const std::vector<std::pair<KernelFailure, std::string>> cases = {
      {{702, false, {}, on}, "watchdog, whose limit is 7s. The kernel was not sliced"},
      {{702, true, {}, on}, "shorter --slice"},
      {{719, false, milliseconds(7100), on}, "cause: a reset by the GPU's watchdog"},
      {{719, false, milliseconds(3), on}, "not a watchdog; compute-sanitizer"},
      {{719, false, {}, on}, "or, if the screen froze, a reset"},
      {{719, true, {}, on}, "works with --slice off"},
      {{999, false, {}, on}, "cause: a reset by the GPU's watchdog"},
      {{999, false, milliseconds(9000), off}, "the driver or the GPU, and not a watchdog"},
  };
  for (const auto& [failure, says] : cases) EXPECT_THAT(likely_cause(failure), HasSubstr(says));
  EXPECT_THAT(likely_cause({.code = 702, .sliced = true, .by_blocks = true}),
              HasSubstr("one block may have"));
  EXPECT_EQ(likely_cause({700, false, {}, on}), "");
}

}  // namespace
}  // namespace longhaul::doctor
