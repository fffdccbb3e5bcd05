#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/demangle.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/inspect_checkpoint.h"
#include "cli/inspection.h"
#include "image/image.h"
#include "platform/file.h"

namespace longhaul::cli {
namespace {

using OrderedJson = nlohmann::ordered_json;

// The empty string and line 0 mean that there is none.
template <class Value>
OrderedJson or_null(const Value& value) {
  return value == Value{} ? OrderedJson() : OrderedJson(value);
}

OrderedJson safepoint_json(const slicing::Safepoint& safepoint) {
  OrderedJson json;
  json["kind"] = safepoint.kind;
  json["ptx_line"] = or_null(safepoint.ptx_line);
  json["source_file"] = or_null(safepoint.source_file);
  json["source_line"] = or_null(safepoint.source_line);
  json["saved_bytes"] = safepoint.saved_bytes;
  return json;
}

OrderedJson kernel_json(const InspectedKernel& kernel) {
  const slicing::Refusal refusal = kernel.verdict ? slicing::Refusal{} : kernel.verdict.error();
  OrderedJson json;
  json["name"] = demangle(kernel.symbol);
  json["symbol"] = kernel.symbol;
  json["target"] = or_null(kernel.target);
  json["sliceable"] = kernel.verdict.has_value();
  json["reason"] = or_null(refusal.reason);
  json["reason_code"] = or_null(refusal.code);
  json["reason_ptx_line"] = or_null(refusal.line);
  json["cure"] = or_null(refusal.cure);
  json["safepoints"] = OrderedJson::array();
  json["saved_bytes_per_thread"] = nullptr;
  if (!kernel.verdict) return json;
  for (const slicing::Safepoint& safepoint : kernel.verdict->safepoints) {
    json["safepoints"].push_back(safepoint_json(safepoint));
  }
  json["saved_bytes_per_thread"] = kernel.verdict->thread_bytes;
  return json;
}

std::string inspection_json(const std::vector<InspectedKernel>& kernels) {
  OrderedJson json;
  json["kernels"] = OrderedJson::array();
  for (const InspectedKernel& kernel : kernels) json["kernels"].push_back(kernel_json(kernel));
  return json.dump(2, ' ', true, OrderedJson::error_handler_t::replace) + '\n';
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string safepoint_text(const slicing::Safepoint& safepoint) {
  std::string text = "    " + safepoint.kind;
  if (!safepoint.source_file.empty()) {
    text += fmt::format(" in {}:{}", printable(safepoint.source_file), safepoint.source_line);
  }
  if (safepoint.ptx_line != 0) text += fmt::format(" at PTX line {}", safepoint.ptx_line);
  return text + ": " + counted(safepoint.saved_bytes, "byte") + '\n';
}

std::string kernel_text(const InspectedKernel& kernel) {
  std::string text = printable(demangle(kernel.symbol)) + '\n';
  if (!kernel.verdict) {
    const slicing::Refusal& refusal = kernel.verdict.error();
    const std::string where = refusal.line == 0 ? "" : fmt::format(" (PTX line {})", refusal.line);
    return text + fmt::format("  not sliceable: {}{}\n  cure: {}\n", printable(refusal.reason), where,
                              printable(refusal.cure));
  }
  text += fmt::format("  sliceable ({}): {}, {} saved per thread\n", kernel.target,
                      counted(kernel.verdict->safepoints.size(), "safepoint"),
                      counted(kernel.verdict->thread_bytes, "byte"));
  for (const slicing::Safepoint& safepoint : kernel.verdict->safepoints) text += safepoint_text(safepoint);
  return text;
}

std::string inspection_text(const std::vector<InspectedKernel>& kernels) {
  if (kernels.empty()) return "The file's CUDA code has no kernels.\n";
  std::string text;
  for (const InspectedKernel& kernel : kernels) text += kernel_text(kernel) + '\n';
  const auto sliceable = std::count_if(kernels.begin(), kernels.end(), [](const InspectedKernel& kernel) {
    return kernel.verdict.has_value();
  });
  return text + fmt::format("{} of {} can be sliced.\n", sliceable, counted(kernels.size(), "kernel"));
}

Result<std::string> inspection_of(const InspectArguments& arguments) {
  if (const auto info = platform::file_info(arguments.file);
      info && info->kind == platform::FileKind::kFolder)
    return describe_checkpoint(arguments.file, arguments.json);
  const auto file = platform::read_file(arguments.file, image::kMaxImageBytes);
  if (!file) return tl::unexpected(file.error());
  const auto kernels = inspect_kernels(*file);
  if (!kernels) return fail("{}: {}", quote(arguments.file), kernels.error().message);
  return arguments.json ? inspection_json(*kernels) : inspection_text(*kernels);
}

}  // namespace

Result<int> inspect_command(const InspectArguments& arguments) {
  const Result<std::string> inspection = inspection_of(arguments);
  if (!inspection) return tl::unexpected(inspection.error());
  const std::string& text = *inspection;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return fail("cannot write to standard output; check that it is open and has room");
  }
  return 0;
}

}  // namespace longhaul::cli
