#include "check/report.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/demangle.h"
#include "base/text.h"
#include "base/version.h"

namespace longhaul::check {
namespace {

using Json = nlohmann::ordered_json;

// Each is in the order of its enumeration.
constexpr std::array kVerdictNames = {"no verdict", "same", "different", "unrepeatable"};
constexpr std::array kRunNames = {"forced", "default", "unsliced"};
constexpr std::array kKindNames = {"copy", "managed", "mapped", "error", "overflow", "printf", "exit"};

const char* verdict_name(CheckVerdict verdict) { return kVerdictNames.at(static_cast<std::size_t>(verdict)); }

std::string times_text(const GpuTimes& times) {
  const auto time = [](std::optional<Duration> value) { return value ? format_duration(*value) : "-"; };
  const std::optional<double> slowdown = times.slowdown();
  return fmt::format("{:>9} {:>9} {:>9}", time(times.unsliced), time(times.sliced),
                     slowdown ? fmt::format("{:.2f}", *slowdown) : "-");
}

// The name comes last, because it may be of any length.
std::string kernel_table(const Outcome& outcome) {
  std::string text = fmt::format("{:7} {:>9} {:>9} {:>12} {:>9} {:>9} {:>9}  kernel\n", "method", "launches",
                                 "slices", "suspensions", "unsliced", "sliced", "slowdown");
  for (const KernelOutcome& kernel : outcome.kernels) {
    std::string name = short_name(kernel.symbol);
    if (kernel.verdict) name += fmt::format(": {}", verdict_name(*kernel.verdict));
    if (!kernel.unsliced_because.empty())
      name += fmt::format(" ({} sliced: {})", kernel.method.empty() ? "not" : "not always",
                          kernel.unsliced_because);
    text += fmt::format("{:7} {:>9} {:>9} {:>12} {}  {}\n", kernel.method.empty() ? "-" : kernel.method,
                        kernel.launches, kernel.slices, kernel.suspensions, times_text(kernel.times),
                        printable(name));
  }
  return text + fmt::format("{:40} {}  total\n\n", "", times_text(outcome.times));
}

std::string difference_text(const Difference& difference) {
  std::string text = fmt::format("The first to differ is {}.\n", difference.description);
  if (!difference.kernels.empty()) text += "The kernels before it, the latest last:\n";
  for (const std::string& symbol : difference.kernels) text += "  " + printable(short_name(symbol)) + "\n";
  return text;
}

Json verdict_json(CheckVerdict verdict) {
  return verdict == CheckVerdict::None ? Json() : Json(verdict_name(verdict));
}

void put_times(Json& json, const GpuTimes& times) {
  const auto milliseconds = [](std::optional<Duration> time) {
    return time ? Json(static_cast<double>(time->count()) / 1e6) : Json();
  };
  const std::optional<double> slowdown = times.slowdown();
  json["slowdown"] = slowdown ? Json(*slowdown) : Json();
  json["unsliced_ms"] = milliseconds(times.unsliced);
  json["sliced_ms"] = milliseconds(times.sliced);
}

Json kernel_json(const KernelOutcome& kernel) {
  const bool is_sliced = kernel.unsliced_because.empty();
  Json json = {{"name", demangle(kernel.symbol)},
               {"symbol", kernel.symbol},
               {"sliced", is_sliced},
               {"method", kernel.method.empty() ? Json() : Json(kernel.method)},
               {"reason", is_sliced ? Json() : Json(kernel.unsliced_because)},
               {"launches", kernel.launches},
               {"slices", kernel.slices},
               {"suspensions", kernel.suspensions}};
  put_times(json, kernel.times);
  if (kernel.verdict) json["verdict"] = verdict_json(*kernel.verdict);
  return json;
}

Json difference_json(const Difference& difference) {
  Json kernels = Json::array();
  for (const std::string& symbol : difference.kernels) kernels.push_back(demangle(symbol));
  return {{"run", kRunNames.at(static_cast<std::size_t>(difference.run))},
          {"result", difference.number},
          {"kind", kKindNames.at(static_cast<std::size_t>(difference.kind))},
          {"description", difference.description},
          {"kernels", std::move(kernels)}};
}

}  // namespace

std::string outcome_text(const Outcome& outcome) {
  const Judgement& judgement = outcome.judgement;
  std::string text = outcome.kernels.empty() ? "" : kernel_table(outcome);
  text += fmt::format("{}: {}\n", verdict_name(judgement.verdict), printable(judgement.summary));
  if (judgement.difference) text += difference_text(*judgement.difference);
  for (const std::string& note : outcome.notes) text += "note: " + printable(note) + "\n";
  return text;
}

std::string machine_text(const Machine& machine) {
  return fmt::format("longhaul  {}\nsystem    {}\ndriver    {}\nGPU       {}\nwatchdog  {}\n\n", version(),
                     printable(machine.system), printable(machine.driver), printable(machine.gpu),
                     machine.watchdog);
}

std::string outcome_json(const Outcome& outcome, const Machine& machine) {
  const Judgement& judgement = outcome.judgement;
  Json json = {{"verdict", verdict_json(judgement.verdict)}, {"summary", judgement.summary}};
  put_times(json, outcome.times);
  json["results"] = outcome.results;
  json["runs"] = outcome.runs;
  json["difference"] = judgement.difference ? difference_json(*judgement.difference) : Json();
  json["notes"] = outcome.notes;
  json["kernels"] = Json::array();
  for (const KernelOutcome& kernel : outcome.kernels) json["kernels"].push_back(kernel_json(kernel));
  json["machine"] = {{"longhaul", version()},
                     {"system", machine.system},
                     {"driver", machine.driver},
                     {"gpu", machine.gpu},
                     {"watchdog", machine.watchdog}};
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace longhaul::check
