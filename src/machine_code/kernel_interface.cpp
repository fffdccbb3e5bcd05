#include "machine_code/kernel_interface.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "image/bytes.h"

namespace longhaul::machine_code {
namespace {

// From sm_90 on, a kernel's section of shared memory starts with this many bytes for the system.
constexpr std::uint64_t kSystemSharedBytes = 1024;

std::uint64_t threads_in(const Attributes& attributes, Attribute::Kind bound) {
  const std::vector<std::uint32_t> sizes = words_of(attributes, bound);
  return sizes.empty() ? 0 : std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{1}, std::multiplies());
}

}  // namespace

std::vector<ParameterRecord> parameter_records(const Attributes& attributes) {
  std::vector<ParameterRecord> records;
  for (const Attribute& attribute : attributes) {
    if (attribute.kind != Attribute::kParameter && attribute.kind != Attribute::kLargeParameter) continue;
    ParameterRecord& record = records.emplace_back(
        image::read_record<ParameterRecord>(attribute.bytes).value_or(ParameterRecord{}));
    record.size = attribute.kind == Attribute::kParameter ? record.size >> ParameterRecord::kSizeShift
                                                          : record.size & 0xFFFF;
  }
  std::ranges::sort(records, {}, &ParameterRecord::ordinal);
  return records;
}

Result<KernelInterface> read_interface(const CubinFile& file, const std::string& kernel) {
  const auto info = std::ranges::find(file.sections, ".nv.info." + kernel, &Section::name);
  if (info == file.sections.end()) return fail("the machine code does not describe the kernel");
  return read_attributes(info->bytes).map([&](const Attributes& attributes) {
    KernelInterface found = {.most_threads = threads_in(attributes, Attribute::kMostThreads),
                             .required_threads = threads_in(attributes, Attribute::kRequiredThreads)};
    for (const ParameterRecord& record : parameter_records(attributes))
      found.parameters.push_back({record.offset, record.size});
    const auto shared = std::ranges::find(file.sections, ".nv.shared." + kernel, &Section::name);
    if (shared != file.sections.end()) found.static_shared_bytes = shared->record.size;
    if (file.sm() >= 90 && found.static_shared_bytes >= kSystemSharedBytes)
      found.static_shared_bytes -= kSystemSharedBytes;
    return found;
  });
}

}  // namespace longhaul::machine_code
