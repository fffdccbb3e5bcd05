#include "doctor/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "driver/driver.h"

namespace longhaul::doctor {
namespace {

using Severity = Finding::Severity;

Platform platform_of(const Facts& facts) { return facts.platform.value.value_or(Platform::Unknown); }

bool is_windows(const Facts& facts) {
  return platform_of(facts) == Platform::Windows || platform_of(facts) == Platform::Wsl2;
}

Fact<double> default_limit(const Facts& facts) {
  if (is_windows(facts)) return {kWindowsLimitSeconds, "Windows' default"};
  if (platform_of(facts) == Platform::Jetson) return {kJetsonLimitSeconds, "the default on Xavier and Orin"};
  if (platform_of(facts) == Platform::Unknown) return {};
  return {kLinuxLimitSeconds, "the Linux driver's default"};
}

std::optional<Configured> judge_settings(const Facts& facts) {
  if (facts.registry) return judge_registry(*facts.registry);
  if (facts.xorg) return judge_xorg(*facts.xorg);
  if (!facts.jetson || !facts.jetson->enabled.value) return std::nullopt;
  const auto& [enabled, limit] = *facts.jetson;
  Configured configured = {.watchdog = {.enabled = enabled}};
  if (*enabled.value) configured.watchdog.limit_s = limit.value ? limit : default_limit(facts);
  configured.values.push_back({"timeouts_enabled", *enabled.value ? "Y" : "N", enabled.source});
  if (limit.value)
    configured.values.push_back({limit.source.substr(limit.source.rfind('/') + 1),
                                 fmt::format("{:.0f}", *limit.value * 1000), limit.source});
  return configured;
}

bool is_timeout(const LogEvent& event) {
  if (event.kind == LogEvent::Kind::Xid) return event.number == 8;
  if (event.kind == LogEvent::Kind::WindowsDriverError) return false;
  return event.kind != LogEvent::Kind::CudaError || event.number == 702;
}

const char* meaning_of(const LogEvent& event) {
  if (is_timeout(event)) return "the watchdog stopped work on the GPU";
  if (event.kind == LogEvent::Kind::WindowsDriverError)
    return "it may come with a reset, or with a fault in a program";
  if (event.kind == LogEvent::Kind::CudaError) {
    return event.number == 719 ? "usually a fault in the kernel, such as a bad address, and sometimes a reset"
                               : "the driver failed, which is how a reset often shows";
  }
  switch (event.number) {
    case 13:
    case 31:
    case 43:
      return "usually a fault in a program, such as a bad address, which slicing does not cure";
    case 79:
      return "the GPU fell off the bus, which slicing does not cure";
    case 109:
      return "a context switch timed out; this is another timer than the watchdog, and slicing may not help";
    default:
      return "not the watchdog; see NVIDIA's list of Xid errors";
  }
}

Finding event_finding(const LogEvent& event) {
  const std::string name = event.kind == LogEvent::Kind::Xid ? fmt::format("Xid {}", event.number)
                           : event.kind == LogEvent::Kind::CudaError
                               ? fmt::format("CUDA error {}", event.number)
                           : is_timeout(event) ? "A GPU reset"
                                               : "An error of NVIDIA's driver";
  return {Severity::Warning, is_timeout(event) ? "timeout" : "gpu-error",
          fmt::format("{}, {}: {}. The last, at {}: {}", name,
                      event.count == 1 ? "once" : fmt::format("{} times", event.count), meaning_of(event),
                      event.source, quote(event.last_line))};
}

bool is_too_old(const Facts& facts) {
  constexpr int kFirstOfJetPack5 = 34;
  if (facts.cuda_version) return *facts.cuda_version < driver::kOldestDriverVersion;
  return facts.jetson_release.value.value_or(kFirstOfJetPack5) < kFirstOfJetPack5;
}

std::string what_slicing_needs(const Facts& facts) {
  if (platform_of(facts) != Platform::Jetson) return "Slicing needs a driver for CUDA 11.4 or later.";
  const std::optional<int> release = facts.jetson_release.value;
  return fmt::format(
      "Slicing needs JetPack 5 or later, with its CUDA 11.4, and this board has {}. Xavier and Orin boards "
      "can "
      "run JetPack 5; the original Nano, the TK1, the TX1 and the TX2 cannot. `longhaul watchdog` works "
      "without it.",
      release ? fmt::format("Jetson Linux R{}", *release) : "an older one");
}

// No kernel that is meant to end is likely to meet a limit of this length.
constexpr double kHarmlessLimitSeconds = 3600;

bool is_other_api(const Facts& facts) {
  const auto is_cuda = [](const LogEvent& event) { return event.kind == LogEvent::Kind::CudaError; };
  return facts.other_api_failure.value && std::ranges::none_of(facts.events, is_cuda);
}

// Returns what must follow the advice to slice. A log does not show whether a kernel was slow or stuck.
std::string stall_caveat(const Facts& facts) {
  const auto is_switch_timeout = [](const LogEvent& event) {
    return event.kind == LogEvent::Kind::Xid && event.number == 109;
  };
  if (std::ranges::any_of(facts.events, is_switch_timeout))
    return " Xid 109 often means a stall, which slicing does not cure.";
  if (std::ranges::none_of(facts.events, is_timeout)) return "";
  if (!facts.gpus.empty() && facts.gpus.front().compute_preemption.value == true)
    return " A timeout in spite of compute preemption often means a stall, which slicing does not cure.";
  return " If the work that timed out is usually brief, it was a stall, which slicing does not cure.";
}

class Diagnostician {
 public:
  explicit Diagnostician(const Facts& facts) : facts_(facts) {}

  Diagnosis diagnose() {
    result_.configured = judge_settings(facts_);
    if (result_.configured) findings_ = result_.configured->findings;
    for (const Gpu& gpu : facts_.gpus) {
      result_.gpu_watchdogs.push_back(gpu.watchdog.value ? watchdog_given(gpu.watchdog) : Watchdog{});
      compare(gpu);
    }
    if (!facts_.gpus.empty()) result_.active = facts_.gpus.front().watchdog;
    for (const LogEvent& event : facts_.events) {
      findings_.push_back(event_finding(event));
      // This machine's log is its past, and its driver tells the present.
      if (facts_.live || result_.active.value || !is_timeout(event)) continue;
      result_.active = {true, event.source};
      if (configured().enabled.value == false) disagree("the log shows a timeout", false);
    }
    if (facts_.cuda_problem.empty()) result_.watchdog = watchdog_given(result_.active);

    if (is_other_api(facts_)) {
      findings_.push_back({Severity::Note, "not-cuda",
                           fmt::format("The error at {} is not CUDA's: {}", facts_.other_api_failure.source,
                                       quote(*facts_.other_api_failure.value))});
    }
    if (is_too_old(facts_))
      findings_.push_back({Severity::Warning, "old-driver", what_slicing_needs(facts_)});
    for (const std::string& unread : facts_.unread)
      findings_.push_back({Severity::Note, "unread", unread + '.'});
    for (const Severity severity : {Severity::Danger, Severity::Warning, Severity::Note}) {
      for (const Finding& finding : findings_) {
        if (finding.severity == severity) result_.findings.push_back(finding);
      }
    }
    result_.verdict = verdict();
    return result_;
  }

 private:
  Watchdog configured() const { return result_.configured ? result_.configured->watchdog : Watchdog{}; }

  Watchdog watchdog_given(const Fact<bool>& active) const {
    // Jetson's switch is read from the running driver, so it is no less active than CUDA's word.
    if (!active.value || (facts_.jetson && result_.configured)) return configured();
    if (!*active.value) return {.enabled = active};
    return {active, configured().enabled.value == true ? configured().limit_s : default_limit(facts_)};
  }

  // Settings that leave the watchdog on say nothing of a GPU that is not the desktop's.
  bool settings_cover(const Gpu& gpu) const {
    if (is_windows(facts_))
      return gpu.driver_model.value ? gpu.driver_model.value != "TCC" : facts_.gpus.size() == 1;
    return facts_.jetson || (platform_of(facts_) == Platform::X11 && gpu.display_active.value == true);
  }

  void compare(const Gpu& gpu) {
    const std::optional<bool> wanted = configured().enabled.value;
    if (!gpu.watchdog.value || !wanted || wanted == gpu.watchdog.value) return;
    if (*wanted && !settings_cover(gpu)) return;
    disagree(fmt::format("the driver reports it {} for {}", *wanted ? "off" : "on", gpu_label(gpu)), *wanted);
  }

  void disagree(const std::string& seen, bool wanted) {
    const char* cure = "Restart X to apply the setting; /var/log/Xorg.0.log shows the options that it used.";
    if (is_windows(facts_)) cure = "Windows applies these values when it restarts.";
    if (platform_of(facts_) == Platform::Wayland) cure = "X's options do not apply under Wayland.";
    if (facts_.jetson) cure = "The switch is taken as the answer.";
    findings_.push_back({Severity::Warning, "disagreement",
                         fmt::format("The watchdog is configured {} ({}), but {}. {}", wanted ? "on" : "off",
                                     configured().enabled.source, seen, cure)});
  }

  Verdict verdict() const {
    if (facts_.live && !facts_.cuda_version) {
      return {"no-driver", fmt::format("There is no NVIDIA driver ({}).", facts_.cuda_problem),
              "Install one, or try longhaul without a GPU: longhaul run --device cpu -- PROGRAM"};
    }
    if (!facts_.cuda_problem.empty()) {
      return {"no-gpu", fmt::format("CUDA has no usable GPU ({}).", facts_.cuda_problem),
              "Check CUDA_VISIBLE_DEVICES and nvidia-smi. After a reset or a driver update, restart the "
              "machine."};
    }
    if (!result_.watchdog.enabled.value) {
      return {"unknown", "This does not show whether a watchdog is on.",
              "Run `longhaul doctor` on that machine, or give --log the output of deviceQuery or dmesg."};
    }
    return *result_.watchdog.enabled.value ? verdict_with_watchdog() : verdict_without_watchdog();
  }

  std::string subject() const {
    if (!result_.active.value) return "By these settings, the GPU";
    return facts_.gpus.empty() ? "The GPU" : gpu_label(facts_.gpus.front());
  }

  // The first GPU after CUDA's first whose watchdog is as given.
  const Gpu* other_gpu(bool watchdog) const {
    for (size_t i = 1; i < facts_.gpus.size(); ++i) {
      if (facts_.gpus[i].watchdog.value == watchdog && !facts_.gpus[i].prohibited) return &facts_.gpus[i];
    }
    return nullptr;
  }

  bool has_harmless_limit() const { return result_.watchdog.limit_s.value >= kHarmlessLimitSeconds; }

  std::string step_with_watchdog() const {
    if (has_harmless_limit()) {
      return "Nothing needs changing with so long a limit. If work fails sooner, restart so that the limit "
             "applies, and then look for a fault in the program.";
    }
    if (is_other_api(facts_)) {
      return "longhaul works only on CUDA, and not on OpenCL, Vulkan or Direct3D. Submit less work at a "
             "time, or "
             "see `longhaul watchdog --help`.";
    }
    if (is_too_old(facts_)) {
      return "This driver is too old for slicing. Update it, keep each launch far below the limit, or see "
             "`longhaul watchdog --help`.";
    }
    const bool can_lift = platform_of(facts_) != Platform::Wayland;
    return fmt::format("Slice long kernels with `longhaul run -- PROGRAM`.{}{}", stall_caveat(facts_),
                       can_lift ? " For one that cannot be sliced, see `longhaul watchdog --help`." : "");
  }

  Verdict verdict_with_watchdog() const {
    const std::optional<double> limit = result_.watchdog.limit_s.value;
    Verdict verdict = {
        "watchdog",
        fmt::format("{} has a watchdog, which can reset it when a kernel holds it for {}.", subject(),
                    limit ? fmt::format("{} s", *limit)
                          : "too long: by default 2 s on Windows and WSL2, and 7 s under X"),
        step_with_watchdog()};
    if (platform_of(facts_) == Platform::Wsl2) verdict.text += " It is the Windows host's.";
    if (platform_of(facts_) == Platform::Wayland)
      verdict.text += " No supported way to turn it off under Wayland is known.";
    if (!facts_.gpus.empty()) {
      const Gpu& first = facts_.gpus.front();
      if (first.display_connected.value == false)
        verdict.text += " That holds although no monitor is attached to it.";
      if (first.compute_preemption.value == true)
        verdict.text += " It has compute preemption, so a healthy long kernel often survives.";
    }
    if (const Gpu* free = other_gpu(false)) {
      verdict.text += fmt::format(" {} has none.", gpu_label(*free));
      if (!is_other_api(facts_) && !has_harmless_limit())
        verdict.next_step =
            "Use a GPU with no watchdog, which `longhaul run --device best -- PROGRAM` prefers.";
    }
    return verdict;
  }

  Verdict verdict_without_watchdog() const {
    Verdict verdict = {
        "no-watchdog", subject() + " has no watchdog: a kernel may run for as long as it needs.",
        "Nothing needs changing. If a kernel fails, look for a fault in it with compute-sanitizer."};
    if (const Gpu* watched = other_gpu(true))
      verdict.text += fmt::format(" {} has one.", gpu_label(*watched));
    if (platform_of(facts_) == Platform::Jetson && !result_.configured) {
      verdict.text =
          subject() + " has no watchdog according to CUDA, but a Jetson's driver has timeouts of its own.";
      verdict.next_step = "Run `sudo longhaul doctor` on the board to read them.";
    }
    if (std::ranges::any_of(facts_.events, is_timeout)) verdict.text += " Yet the log shows a timeout.";
    if (!result_.findings.empty() && result_.findings.front().severity != Severity::Note) {
      verdict.next_step = "See the warnings above.";
      if (!is_other_api(facts_))
        verdict.next_step +=
            " Slicing keeps a display responsive with the watchdog left on." + stall_caveat(facts_);
    }
    return verdict;
  }

  const Facts& facts_;
  std::vector<Finding> findings_;
  Diagnosis result_;
};

}  // namespace

Diagnosis diagnose(const Facts& facts) { return Diagnostician(facts).diagnose(); }

const char* platform_name(Platform platform) {
  constexpr std::array kNames = {"unknown", "linux",  "headless", "x11",
                                 "wayland", "jetson", "wsl2",     "windows"};
  return kNames[static_cast<size_t>(platform)];
}

std::string gpu_label(const Gpu& gpu) {
  const std::string name = gpu.name.value ? fmt::format(" ({})", *gpu.name.value) : "";
  if (gpu.cuda_index.value) return fmt::format("GPU {}{}", *gpu.cuda_index.value, name);
  return (gpu.smi_index.value ? "A GPU hidden from CUDA" : "A GPU") + name;
}

}  // namespace longhaul::doctor
