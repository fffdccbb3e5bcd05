#include "cpu_driver/gpu_identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace longhaul::cpu_driver {
namespace {

std::string uuid_text(int number) {
  const CUuuid uuid = uuid_of_gpu(number);
  std::string text = "GPU";
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

std::optional<int> gpu_named(const std::string& entry, int count) {
  std::optional<int> found;
  for (int number = 0; number < count; ++number) {
    const bool by_uuid = entry.starts_with("GPU-") && uuid_text(number).starts_with(entry);
    if (!by_uuid && entry != std::to_string(number)) continue;
    if (found) return std::nullopt;
    found = number;
  }
  return found;
}

}  // namespace

CUuuid uuid_of_gpu(int number) {
  return {{static_cast<char>('l' + number), 'o', 'n', 'g', 'h', 'a', 'u', 'l', '-', 'c', 'p', 'u'}};
}

std::vector<int> visible_gpus(std::span<const std::string> entries, int count) {
  std::vector<int> numbers;
  for (const std::string& entry : entries) {
    const std::optional<int> number = gpu_named(entry, count);
    if (!number) break;
    if (std::ranges::find(numbers, *number) != numbers.end()) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace longhaul::cpu_driver
