#include "runtime/hooks/streams/held_copy.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace longhaul::runtime::hooks {
namespace {

// The driver puts a source of up to this size into the stream itself.
constexpr std::size_t kLargestInlineCopy = 64 << 10;
// Driver 580 stages a pageable source of up to this size. It reads a larger one only after the earlier work,
// which might still write it, and so the call waits natively too.
constexpr std::size_t kLargestStagedCopy = 2 << 20;
// A copy also waits if this much is staged already. The driver's own buffer is smaller.
constexpr std::size_t kMostStagedBytes = 256 << 20;
std::atomic<std::size_t> staged_bytes;

// Such a device may use pageable memory in the stream's order, with no staging.
bool uses_host_page_tables() {
  return device_has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
}

// A held copy from a small pinned source. In a stream with no kernel or copy pending, driver 580 reads such a
// source during the call, even ahead of work that the legacy stream orders before it. Natively the stream
// would have been busy, and the source read later. So this operation waits until the earlier work has ended.
class CopyAfterEarlierWork : public Operation {
 public:
  explicit CopyAfterEarlierWork(Call::Issue copy) : copy_(std::move(copy)) {}

  CUresult issue(DeviceStream& device_stream) override {
    if (!device_stream.program_stream().blocking) return copy_(device_stream.handle());
    CUresult result = CUDA_SUCCESS;
    if (!earlier_) {
      result = create_event(api(), earlier_);
      if (result == CUDA_SUCCESS) result = api().cuEventRecord(earlier_.get(), device_stream.handle());
    }
    if (result == CUDA_SUCCESS) result = api().cuEventQuery(earlier_.get());
    return result == CUDA_SUCCESS ? copy_(device_stream.handle()) : result;
  }

 private:
  Call::Issue copy_;
  OwnedEvent earlier_;
};

}  // namespace

bool is_on_host(Memory memory) {
  return memory == Memory::Pinned || (memory == Memory::Pageable && !may_be_of_held_graph());
}

Deferral deferral_of_async(Memory to, Memory from, std::size_t bytes) {
  const bool to_device = is_on_device(to) && (is_on_device(from) || from == Memory::Pinned);
  const Deferral deferral = hold_if(to_device || (to == Memory::Pinned && is_on_device(from)), to, from);
  if (deferral != Deferral::Wait) return deferral;
  // Driver 580 waits in a copy within host memory, to pageable memory, or from a large pageable source.
  const bool blocks = is_on_host(to)
                          ? to == Memory::Pageable || is_on_host(from)
                          : is_on_host(from) && from == Memory::Pageable && bytes > kLargestStagedCopy;
  return blocks && !uses_host_page_tables() ? Deferral::Block : Deferral::Wait;
}

bool can_stage(Memory to, Memory from, std::size_t bytes, bool is_host) {
  const bool fits = bytes <= kLargestInlineCopy ||
                    (bytes <= kLargestStagedCopy && staged_bytes + bytes <= kMostStagedBytes);
  return is_on_device(to) && from == Memory::Pageable && fits && (is_host || !may_be_of_held_graph()) &&
         !uses_host_page_tables();
}

Staged stage(const SourceRows& source) {
  auto packed = std::make_unique<std::vector<std::byte>>();
  packed->reserve(source.bytes());
  for (std::size_t layer = 0; layer < source.layers; ++layer) {
    for (std::size_t row = 0; row < source.rows; ++row) {
      const auto* first = reinterpret_cast<const std::byte*>(source.start + (layer * source.layer_pitch) +
                                                             (row * source.row_pitch));
      packed->insert(packed->end(), first, first + source.width);
    }
  }
  staged_bytes += packed->size();
  return {packed.release(), [](const std::vector<std::byte>* bytes) {
            staged_bytes -= bytes->size();
            delete bytes;
          }};
}

bool may_be_read_early(Memory from, std::size_t bytes) {
  return from == Memory::Pinned && bytes <= kLargestInlineCopy;
}

std::unique_ptr<Operation> held_copy(Call::Issue copy, bool reads_early) {
  if (reads_early) return std::make_unique<CopyAfterEarlierWork>(std::move(copy));
  return std::make_unique<Call>(std::move(copy));
}

}  // namespace longhaul::runtime::hooks
