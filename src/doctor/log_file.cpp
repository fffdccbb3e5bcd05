#include "doctor/log_file.h"

#include <algorithm>

#include "doctor/lines.h"
#include "doctor/windows_events.h"
#include "doctor/wordings.h"

namespace longhaul::doctor {
namespace {

using EventKind = LogEvent::Kind;

constexpr size_t kMaxLoggedGpus = 256;
constexpr size_t kMaxQuotedLine = 300;

// No wording is longer than this.
constexpr size_t kLongestWording = 32;

// The number, of up to three digits, that `text` starts with after any punctuation.
std::optional<int> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t:=#("), text.size()));
  const auto number = whole_number(text.substr(0, text.find_first_not_of("0123456789")));
  return number && *number < 1000 ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

// "NVRM: Xid (PCI:0000:01:00): 8, pid=..."
std::optional<int> xid_in(std::string_view line) {
  const size_t start = line.find("xid (");
  const size_t end = start == std::string_view::npos ? start : line.find("):", start);
  return end == std::string_view::npos ? std::nullopt : leading_number(line.substr(end + 2));
}

// "CUDA error 702", "cudaDeviceSynchronize failed, code=719", "cuCtxSynchronize failed: 702"
std::optional<int> cuda_error_in(std::string_view line) {
  const bool waits = contains(line, "synchronize");
  if (!contains(line, "cuda") && !(waits && contains(line, "cu"))) return std::nullopt;
  for (const std::string_view word : {"error", "code", "failed", "returned", "status"}) {
    for (size_t at = line.find(word); at != std::string_view::npos; at = line.find(word, at + 1)) {
      const int number = leading_number(line.substr(at + word.size(), 12)).value_or(0);
      if (number == 702 || number == 719 || number == 999) return number;
      // Before CUDA 10.1 the runtime's number for a timeout was 6, which other libraries use as well.
      if (number == 6 && (waits || line.substr(0, at).ends_with("cuda "))) return 702;
    }
  }
  return std::nullopt;
}

std::optional<bool> yes_or_no(std::string_view text) {
  for (const std::string_view yes : {"yes", "1", "true", "enabled"}) {
    if (text.starts_with(yes)) return true;
  }
  for (const std::string_view no : {"no", "0", "false", "disabled"}) {
    if (text.starts_with(no)) return false;
  }
  return std::nullopt;
}

// `text` is squeezed, and follows the flag's name. That name may go on with OpenCL's "(NV)", or with
// "Enabled".
std::optional<bool> flag_in(std::string_view text) {
  const auto skip = [&](std::string_view word) {
    if (text.starts_with(word)) text.remove_prefix(word.size());
    text.remove_prefix(std::min(text.find_first_not_of(":=?.()'\">"), text.size()));
  };
  skip("");
  skip("nv");
  const std::optional<bool> first = yes_or_no(text);
  skip("enabled");
  return yes_or_no(text) ? yes_or_no(text) : first;
}

class LogScanner {
 public:
  LogScanner(std::string_view text, const std::string& name) : lines_(text, name) {
    facts_.log_source = name;
  }

  Facts scan() {
    while (const auto line = lines_.next()) {
      const std::string lower = lower_case(*line);
      find_wording(*line, lower);
      find_gpu(*line, lower);
    }
    return facts_;
  }

 private:
  void find_wording(std::string_view line, std::string_view lower) {
    const std::string text = squeezed(lower);
    // A terminal or a mail may have wrapped a wording over two lines.
    const std::string across = last_tail_ + text.substr(1, kLongestWording);
    const size_t seam = last_tail_.size();
    last_tail_.clear();
    if (const auto xid = xid_in(lower)) return count(EventKind::Xid, *xid, line);
    for (const Wording& wording : kWordings) {
      const size_t at = text.find(wording.text);
      if (at != std::string::npos && contains(text, wording.needs))
        return take(wording.sense, line, std::string_view(text).substr(at + wording.text.size()));
      if (wording.sense != Sense::WatchdogFlag && wording.needs.empty() && across.find(wording.text) < seam)
        return take(wording.sense, line, "");
    }
    if (const auto error = cuda_error_in(lower)) return count(EventKind::CudaError, *error, line);
    last_tail_ = text.substr(text.size() - std::min(text.size(), kLongestWording));
    last_tail_.pop_back();
  }

  // `rest` is what follows the wording.
  void take(Sense sense, std::string_view line, std::string_view rest) {
    switch (sense) {
      case Sense::JetsonTimeout:
        return count(EventKind::JetsonTimeout, 0, line);
      case Sense::WindowsReset:
        return count(EventKind::WindowsReset, 0, line);
      case Sense::LaunchTimeout:
        return count(EventKind::CudaError, 702, line);
      case Sense::LaunchFailure:
        return count(EventKind::CudaError, 719, line);
      case Sense::UnknownError:
        return count(EventKind::CudaError, 999, line);
      case Sense::OtherApi:
        facts_.other_api_failure = {std::string(line.substr(0, kMaxQuotedLine)), lines_.place()};
        return;
      case Sense::WatchdogFlag:
        return note_flag(flag_in(rest));
    }
  }

  void note_flag(std::optional<bool> flag) {
    if (!flag) return;
    // Someone may have kept only these lines, one for each GPU.
    if (!named_ && !facts_.gpus.empty() && gpu().watchdog.value && facts_.gpus.size() < kMaxLoggedGpus)
      facts_.gpus.emplace_back();
    gpu().watchdog = {flag, lines_.place()};
  }

  void count(EventKind kind, int number, std::string_view line) {
    LogEvent* event = nullptr;
    for (LogEvent& known : facts_.events) {
      if (known.kind == kind && known.number == number) event = &known;
    }
    if (event == nullptr) event = &facts_.events.emplace_back(LogEvent{.kind = kind, .number = number});
    ++event->count;
    event->last_line = line.substr(0, kMaxQuotedLine);
    event->source = lines_.place();
    if (kind == EventKind::Xid) note_platform(Platform::Linux);
    if (kind == EventKind::JetsonTimeout) note_platform(Platform::Jetson);
    if (kind == EventKind::WindowsReset) note_platform(Platform::Windows);
  }

  void note_platform(Platform platform) {
    if (!facts_.platform.value) facts_.platform = {platform, lines_.place()};
  }

  void find_gpu(std::string_view line, std::string_view lower) {
    const size_t colon = lower.rfind(':');
    if (colon == std::string_view::npos) return;
    const std::string_view answer = trimmed(lower.substr(colon + 1));
    if (const size_t device = lower.find("device "); device < colon && answer.starts_with('"')) {
      const auto index = whole_number(trimmed(lower.substr(device + 7, colon - device - 7)));
      const size_t start = line.find('"', colon) + 1;
      if (index && *index < kMaxLoggedGpus)
        start_gpu(static_cast<int>(*index), line.substr(start, line.find('"', start) - start));
    } else if (contains(lower, "supports compute preemption")) {
      if (const auto has = yes_or_no(answer)) gpu().compute_preemption = {has, lines_.place()};
    } else if (contains(lower, "cuda device driver mode")) {
      for (const char* model : {"WDDM", "TCC", "MCDM"}) {
        if (answer.starts_with(lower_case(model))) gpu().driver_model = {model, lines_.place()};
      }
      note_platform(Platform::Windows);
    }
  }

  // A later listing of the same GPU replaces the earlier.
  void start_gpu(int index, std::string_view name) {
    named_ = true;
    current_ = 0;
    while (current_ < facts_.gpus.size() && facts_.gpus[current_].cuda_index.value != index) ++current_;
    if (current_ == facts_.gpus.size()) facts_.gpus.emplace_back();
    gpu() = {.name = {std::string(name.substr(0, kMaxQuotedLine)), lines_.place()},
             .cuda_index = {index, lines_.place()}};
    for (const std::string_view board : {"Tegra", "Xavier", "Orin", "GK20A", "Jetson"}) {
      if (contains(name, board)) note_platform(Platform::Jetson);
    }
  }

  Gpu& gpu() {
    if (facts_.gpus.empty()) facts_.gpus.emplace_back();
    return named_ ? facts_.gpus[current_] : facts_.gpus.back();
  }

  Lines lines_;
  Facts facts_;
  std::string last_tail_;  // This is the squeezed end of the line before, if that line had no sense.
  bool named_ = false;
  size_t current_ = 0;
};

}  // namespace

Facts scan_log(std::string_view text, const std::string& name) {
  if (!trimmed(text).starts_with('<') || !contains(text, "</Event>")) return LogScanner(text, name).scan();
  return {
      .platform = {Platform::Windows, name}, .log_source = name, .events = scan_windows_events(text, name)};
}

}  // namespace longhaul::doctor
