#include "cli/inspect_report.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/demangle.h"
#include "base/text.h"

namespace longhaul::cli {
namespace {

using Kernels = std::vector<InspectedKernel>;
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
  const slicing::Refusal refusal = kernel.threads ? slicing::Refusal{} : kernel.threads.error();
  const auto method = kernel.method();
  OrderedJson json;
  json["name"] = demangle(kernel.symbol);
  json["symbol"] = kernel.symbol;
  json["target"] = or_null(kernel.target);
  json["sliceable"] = method.has_value();
  json["method"] = method ? OrderedJson(run_folder::method_name(*method)) : OrderedJson();
  json["gpus"] = OrderedJson::array();
  for (const std::uint32_t sm : kernel.gpus) json["gpus"].push_back(fmt::format("sm_{}", sm));
  json["reason"] = or_null(refusal.reason);
  json["reason_code"] = or_null(refusal.code);
  json["reason_ptx_line"] = or_null(refusal.line);
  json["cure"] = or_null(refusal.cure);
  json["safepoints"] = OrderedJson::array();
  json["saved_bytes_per_thread"] = nullptr;
  if (!kernel.threads) return json;
  for (const slicing::Safepoint& safepoint : kernel.threads->safepoints) {
    json["safepoints"].push_back(safepoint_json(safepoint));
  }
  json["saved_bytes_per_thread"] = kernel.threads->thread_bytes;
  return json;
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

// Returns the lines that say why the kernel's threads cannot suspend, and what follows from that.
std::string refusal_text(const InspectedKernel& kernel) {
  const slicing::Refusal& refusal = kernel.threads.error();
  std::string text =
      fmt::format("  {}: {}", kernel.by_blocks ? "sliceable by whole blocks only" : "not sliceable",
                  printable(refusal.reason));
  if (refusal.line != 0) text += fmt::format(" (PTX line {})", refusal.line);
  return fmt::format("{}\n  {}: {}\n", text, kernel.by_blocks ? "if its blocks are long" : "cure",
                     printable(refusal.cure));
}

std::string kernel_text(const InspectedKernel& kernel) {
  std::string text = printable(short_name(kernel.symbol)) + '\n';
  if (!kernel.threads) return text + refusal_text(kernel);
  text += fmt::format("  sliceable by threads ({}): {}, {} saved per thread\n", kernel.target,
                      counted(kernel.threads->safepoints.size(), "safepoint"),
                      counted(kernel.threads->thread_bytes, "byte"));
  for (const slicing::Safepoint& safepoint : kernel.threads->safepoints) text += safepoint_text(safepoint);
  return text;
}

std::string listing_text(const Kernels& kernels) {
  std::string text;
  for (const InspectedKernel& kernel : kernels) text += kernel_text(kernel) + '\n';
  const auto by_threads =
      std::ranges::count(kernels, run_folder::SlicingMethod::Threads, &InspectedKernel::method);
  const auto by_blocks =
      std::ranges::count(kernels, run_folder::SlicingMethod::Blocks, &InspectedKernel::method);
  return text + fmt::format("{} of {} can be sliced{}.\n", by_threads + by_blocks,
                            counted(kernels.size(), "kernel"),
                            by_blocks > 0 ? fmt::format(", {} of them by whole blocks only", by_blocks) : "");
}

std::string summary_text(const Kernels& kernels) {
  std::map<std::string, std::size_t> counts;
  for (const InspectedKernel& kernel : kernels)
    ++counts[kernel.threads ? fmt::format("  sliceable by threads ({})\n", kernel.target)
                            : refusal_text(kernel)];
  std::string text;
  for (const auto& [verdict, count] : counts)
    text += fmt::format("{}\n{}\n", counted(count, "kernel"), verdict);
  return text + fmt::format(
                    "This summary of {} goes by the code that their modules have, so a method may yet refuse "
                    "some of them.\n"
                    "To examine kernels one by one, add --kernel TEXT or --all.\n",
                    counted(kernels.size(), "kernel"));
}

std::string scope_text(const Kernels& kernels, const InspectionRequest& request) {
  if (request.gpu) return fmt::format("That is for sm_{}.\n", request.gpu->sm);
  Architectures common = kernels.front().gpus;
  for (const InspectedKernel& kernel : kernels)
    std::erase_if(common, [&](std::uint32_t sm) { return !kernel.gpus.contains(sm); });
  if (common.empty())
    return "That holds for no one GPU, since the modules are built for different ones. Name yours, as with "
           "--gpu sm_86.\n";
  return fmt::format("That holds for {}. For another GPU, name it with --gpu.\n",
                     describe_architectures(common));
}

std::string caveat_text(const Kernels& kernels) {
  if (std::ranges::none_of(kernels,
                           [](const InspectedKernel& kernel) { return kernel.method().has_value(); }))
    return "";
  std::string text =
      "Only `longhaul run --report` shows how each kernel is launched, and what the driver makes of it.\n";
  if (std::ranges::count(kernels, run_folder::SlicingMethod::Blocks, &InspectedKernel::method) > 0)
    text +=
        "Whole blocks help only if a launch has more blocks than the GPU runs at once, and each is short.\n";
  return text;
}

}  // namespace

std::string inspection_json(const Kernels& kernels, const InspectionRequest& request) {
  OrderedJson json;
  json["gpu"] = request.gpu ? OrderedJson(fmt::format("sm_{}", request.gpu->sm)) : OrderedJson();
  json["kernels"] = OrderedJson::array();
  for (const InspectedKernel& kernel : kernels) json["kernels"].push_back(kernel_json(kernel));
  return json.dump(2, ' ', true, OrderedJson::error_handler_t::replace) + '\n';
}

std::string inspection_text(const Kernels& kernels, const InspectionRequest& request) {
  if (kernels.empty() && request.name_part.empty()) return "The file's CUDA code has no kernels.\n";
  if (kernels.empty()) return fmt::format("No kernel has {} in its name.\n", quote(request.name_part));
  return (request.modules_only ? summary_text(kernels) : listing_text(kernels)) +
         scope_text(kernels, request) + caveat_text(kernels);
}

}  // namespace longhaul::cli
