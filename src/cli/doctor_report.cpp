#include "cli/doctor_report.h"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace longhaul::cli {
namespace {

using doctor::Fact;
using ReportJson = nlohmann::ordered_json;

const char* severity_name(doctor::Finding::Severity severity) {
  constexpr std::array kNames = {"danger", "warning", "note"};
  return kNames[static_cast<size_t>(severity)];
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

template <class T>
void put_fact(ReportJson& json, ReportJson& sources, const char* name, const Fact<T>& fact) {
  json[name] = nullptr;
  if (!fact.value) return;
  json[name] = *fact.value;
  sources[name] = fact.source;
}

void put_text(ReportJson& json, const char* name, const std::string& text) {
  json[name] = nullptr;
  if (!text.empty()) json[name] = text;
}

// "watchdog" holds nothing but its two values, so their sources go with their neighbours'.
void put_watchdog(ReportJson& json, ReportJson& sources, const doctor::Watchdog& watchdog) {
  ReportJson values;
  ReportJson own_sources = ReportJson::object();
  put_fact(values, own_sources, "enabled", watchdog.enabled);
  put_fact(values, own_sources, "limit_s", watchdog.limit_s);
  json["watchdog"] = values;
  sources["watchdog"] = own_sources;
}

ReportJson gpu_json(const doctor::Gpu& gpu, const doctor::Watchdog& watchdog) {
  ReportJson json;
  ReportJson sources;
  put_fact(json, sources, "name", gpu.name);
  put_fact(json, sources, "uuid", gpu.uuid);
  put_fact(json, sources, "cuda_index", gpu.cuda_index);
  put_fact(json, sources, "smi_index", gpu.smi_index);
  put_fact(json, sources, "display_connected", gpu.display_connected);
  put_fact(json, sources, "display_active", gpu.display_active);
  put_fact(json, sources, "driver_model", gpu.driver_model);
  put_fact(json, sources, "compute_preemption", gpu.compute_preemption);
  put_watchdog(json, sources, watchdog);
  json["sources"] = sources;
  return json;
}

ReportJson configured_json(const doctor::Configured& configured) {
  ReportJson json;
  ReportJson sources = ReportJson::object();
  put_fact(json, sources, "enabled", configured.watchdog.enabled);
  put_fact(json, sources, "limit_s", configured.watchdog.limit_s);
  json["values"] = ReportJson::array();
  for (const doctor::ConfiguredValue& value : configured.values) {
    ReportJson& entry = json["values"].emplace_back();
    entry["name"] = value.name;
    entry["value"] = value.value;
    entry["source"] = value.source;
  }
  json["sources"] = sources;
  return json;
}

std::string fact_text(bool value) { return value ? "yes" : "no"; }
std::string fact_text(int value) { return std::to_string(value); }
std::string fact_text(double seconds) { return fmt::format("{} s", seconds); }
std::string fact_text(const std::string& value) { return value; }

std::string report_row(std::string_view label, std::string_view value, std::string_view source) {
  return printable(source.empty() ? fmt::format("  {:<21}{}", label, value)
                                  : fmt::format("  {:<21}{}  [{}]", label, value, source)) +
         '\n';
}

template <class T>
std::string fact_row(std::string_view label, const Fact<T>& fact) {
  return fact.value ? report_row(label, fact_text(*fact.value), fact.source)
                    : report_row(label, "unknown", "");
}

std::string watchdog_rows(const doctor::Watchdog& watchdog) {
  return fact_row("watchdog", watchdog.enabled) +
         (watchdog.enabled.value == true ? fact_row("limit", watchdog.limit_s) : "");
}

std::string gpu_text(const doctor::Gpu& gpu, const doctor::Watchdog& watchdog) {
  std::string text = printable(doctor::gpu_label(gpu)) + '\n';
  text += fact_row("UUID", gpu.uuid);
  text += fact_row("CUDA index", gpu.cuda_index);
  text += fact_row("nvidia-smi index", gpu.smi_index);
  text += fact_row("monitor attached", gpu.display_connected);
  text += fact_row("display active", gpu.display_active);
  if (gpu.driver_model.value) text += fact_row("driver model", gpu.driver_model);
  text += fact_row("compute preemption", gpu.compute_preemption);
  return text + watchdog_rows(watchdog) + '\n';
}

}  // namespace

std::string diagnosis_json(const doctor::Facts& facts, const doctor::Diagnosis& diagnosis) {
  ReportJson json;
  ReportJson sources;
  json["platform"] = doctor::platform_name(facts.platform.value.value_or(doctor::Platform::Unknown));
  if (facts.platform.value) sources["platform"] = facts.platform.source;
  put_text(json, "driver_version", facts.driver_version);
  put_text(json, "cuda_version", facts.cuda_version ? cuda_version_text(*facts.cuda_version) : "");
  json["gpus"] = ReportJson::array();
  for (size_t i = 0; i < facts.gpus.size(); ++i)
    json["gpus"].push_back(gpu_json(facts.gpus[i], diagnosis.gpu_watchdogs[i]));
  put_watchdog(json, sources, diagnosis.watchdog);
  json["configured"] = diagnosis.configured ? configured_json(*diagnosis.configured) : ReportJson();
  ReportJson active_sources = ReportJson::object();
  put_fact(json["active"], active_sources, "enabled", diagnosis.active);
  json["active"]["sources"] = active_sources;
  put_text(json, "log", facts.log_source);
  json["findings"] = ReportJson::array();
  for (const doctor::Finding& finding : diagnosis.findings) {
    ReportJson& entry = json["findings"].emplace_back();
    entry["severity"] = severity_name(finding.severity);
    entry["code"] = finding.code;
    entry["message"] = finding.message;
  }
  json["verdict_code"] = diagnosis.verdict.code;
  json["verdict"] = diagnosis.verdict.text;
  json["next_step"] = diagnosis.verdict.next_step;
  json["sources"] = sources;
  return json.dump(2, ' ', true, ReportJson::error_handler_t::replace) + '\n';
}

std::string settings_text(const doctor::Facts& facts, const doctor::Diagnosis& diagnosis) {
  std::string text = "Configured\n";
  if (diagnosis.configured) {
    text += watchdog_rows(diagnosis.configured->watchdog);
    for (const doctor::ConfiguredValue& value : diagnosis.configured->values)
      text += report_row(value.name, value.value, value.source);
  } else {
    text += "  no settings were found\n";
  }
  text += facts.gpus.size() > 1 ? "Active, on CUDA's first GPU\n" : "Active\n";
  text += fact_row("watchdog", diagnosis.active) + '\n';
  for (const doctor::Finding& finding : diagnosis.findings) {
    text += fmt::format("{}: {}\n", severity_name(finding.severity), printable(finding.message));
  }
  if (!facts.log_source.empty() && facts.events.empty() && !facts.other_api_failure.value)
    text += fmt::format("There are no resets in {}.\n", printable(facts.log_source));
  return text.ends_with("\n\n") ? text : text + '\n';
}

std::string diagnosis_text(const doctor::Facts& facts, const doctor::Diagnosis& diagnosis) {
  std::string text = facts.live ? "This machine\n" : "The machine that the files came from\n";
  text +=
      report_row("platform", doctor::platform_name(facts.platform.value.value_or(doctor::Platform::Unknown)),
                 facts.platform.source);
  if (!facts.driver_version.empty()) text += report_row("driver", facts.driver_version, "NVML");
  if (facts.cuda_version) text += report_row("CUDA", cuda_version_text(*facts.cuda_version), "CUDA");
  text += '\n';
  for (size_t i = 0; i < facts.gpus.size(); ++i) text += gpu_text(facts.gpus[i], diagnosis.gpu_watchdogs[i]);
  return text + settings_text(facts, diagnosis) +
         fmt::format("Verdict: {}\nNext: {}\n", printable(diagnosis.verdict.text),
                     diagnosis.verdict.next_step);
}

}  // namespace longhaul::cli
