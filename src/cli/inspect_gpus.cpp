#include "cli/inspect_gpus.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <iterator>
#include <memory>
#include <vector>

#include "base/log.h"
#include "base/text.h"
#include "driver/driver.h"
#include "image/bytes.h"
#include "platform/isolated_call.h"
#include "rewrite/ir/contract.h"
#include "runtime/device/context.h"

namespace longhaul::cli {
namespace {

constexpr auto kArchitectures = std::to_array<std::uint32_t>(
    {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121});

Result<image::Device> ask_for_first_device() {
  const auto loaded = driver::Driver::load();
  if (!loaded) return tl::unexpected(loaded.error());
  const driver::Driver& api = **loaded;
  CUdevice device = 0;
  CUcontext context = nullptr;
  return api.check(api.cuInit(0), "cuInit")
      .and_then([&] { return api.check(api.cuDeviceGet(&device, 0), "cuDeviceGet"); })
      .and_then([&] {
        return api.check(api.cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
      })
      .and_then([&] { return runtime::Context::inspect(api, context, {}); })
      .map([](const std::shared_ptr<runtime::Context>& known) { return known->target; });
}

std::optional<image::Device> local_gpu() {
  const auto ask = [] {
    return ask_for_first_device().map([](const image::Device& device) {
      return std::string(reinterpret_cast<const char*>(&device), sizeof device);
    });
  };
  const Result<std::string> answer = platform::call_isolated(ask, std::chrono::seconds(30));
  if (!answer) log_debug("there is no GPU to answer for: {}", answer.error().message);
  return image::read_record<image::Device>(answer.value_or(""));
}

}  // namespace

Result<std::optional<image::Device>> gpu_to_inspect_for(const std::string& option) {
  if (option == "auto") return local_gpu();
  if (option == "any") return std::nullopt;
  constexpr std::string_view kPrefix = "sm_";
  image::Device device;
  if (option.starts_with(kPrefix))
    std::from_chars(option.data() + kPrefix.size(), option.data() + option.size(), device.sm);
  if (option == fmt::format("sm_{}", device.sm) && device.sm >= 30 && device.sm < 256) return device;
  return fail(
      "--gpu: {} is no architecture; give one such as sm_86 for compute capability 8.6, or auto or any",
      quote(option, 60));
}

Architectures architectures_like(const image::Image& code, const image::Device& device,
                                 std::string_view ptx_target) {
  const auto entries = image::entries_of(code).value_or(std::vector<image::Entry>());
  const image::Entry* examined = image::entry_to_run(entries, device);
  Architectures alike = {device.sm};
  for (const std::uint32_t sm : kArchitectures) {
    const image::Entry* entry = image::entry_to_run(entries, {.sm = sm});
    if (!entry || (sm < rewrite::kVolta) != (device.sm < rewrite::kVolta)) continue;
    if (entry == examined || image::target_name(*entry) == ptx_target) alike.insert(sm);
  }
  return alike;
}

std::string describe_architectures(const Architectures& architectures) {
  std::string text;
  for (auto first = architectures.begin(); first != architectures.end();) {
    const auto end = std::mismatch(first, architectures.end(), std::ranges::find(kArchitectures, *first),
                                   kArchitectures.end())
                         .first;
    const auto count = std::distance(first, end);
    text += fmt::format("{}sm_{}", text.empty() ? "" : ", ", *first);
    if (count > 2) text += fmt::format(" to sm_{}", *std::prev(end));
    first = count > 2 ? end : std::next(first);
  }
  return text;
}

}  // namespace longhaul::cli
