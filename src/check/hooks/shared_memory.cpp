#include "check/hooks/shared_memory.h"

#include <atomic>
#include <cstring>
#include <optional>

#include "check/hooks/device_memory.h"
#include "runtime/hooks/streams/ordered.h"
#include "runtime/jobs/forcing.h"

namespace longhaul::check::hooks {
namespace {

// Beyond this much, a region is hashed after fewer and fewer of the host's waits.
constexpr std::uint64_t kMostEagerBytes = std::uint64_t{2} << 30;
constexpr std::size_t kPieceBytes = 4 << 20;

constexpr const char* kLateLook =
    "Some managed or mapped memory was not compared after every wait, because other streams or threads could "
    "still write it.";
constexpr const char* kSampledLooks =
    "After the first 2 GiB, managed and mapped memory was compared after only some waits, and at its end.";

// Empty if the memory has gone with its context or its module.
std::optional<Digest> digest_of_region(CUcontext context, CUdeviceptr start, std::size_t bytes,
                                       const Allocations& allocations) {
  const driver::ContextScope scope(runtime::hooks::api(), context);
  const Memory memory = kind_at(start);
  if (scope.status() != CUDA_SUCCESS || memory == Memory::Pageable) return std::nullopt;
  // On Windows and Jetson the host faults if it touches managed memory while any kernel runs.
  const bool is_in_reach =
      memory == Memory::Pinned || (memory == Memory::Managed &&
                                   runtime::hooks::device_has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS));
  Digest digest;
  std::string copy;
  for (std::size_t at = 0; at < bytes; at += kPieceBytes) {
    const std::string_view piece(reinterpret_cast<const char*>(start + at),
                                 std::min(kPieceBytes, bytes - at));
    if (!is_in_reach) {
      copy.resize(piece.size());
      if (read_device_memory(context, copy.data(), start + at, copy.size()) != CUDA_SUCCESS)
        return std::nullopt;
    }
    digest.append(is_in_reach ? piece : copy, allocations);
  }
  return digest;
}

}  // namespace

std::uint64_t host_thread() {
  static std::atomic<std::uint64_t> count;
  thread_local const std::uint64_t own = ++count;
  return own;
}

SharedMemory::Regions::iterator SharedMemory::find(CUdeviceptr address) {
  auto next = regions_.upper_bound(address);
  if (next == regions_.begin()) return regions_.end();
  --next;
  return address - next->first < next->second.bytes ? next : regions_.end();
}

void SharedMemory::add(CUdeviceptr start, std::size_t bytes, Use use) {
  if (bytes == 0 || (use == Use::Variable && bytes_at(start) == bytes)) return;
  // Whatever was here has gone with its context.
  for (auto old = regions_.lower_bound(start + bytes); old != regions_.begin();) {
    if (--old; old->first + old->second.bytes <= start) break;
    writes_.drop([&](CUdeviceptr written) { return written == old->first; });
    set_overdue(old->second, false);
    old = regions_.erase(old);
  }
  regions_[start] = {bytes, use, runtime::hooks::current_context(), ++last_number_, host_thread()};
}

void SharedMemory::note_mapping(CUdeviceptr address) {
  const auto found = find(address);
  if (found != regions_.end() && found->second.use == Use::Pinned) found->second.use = Use::Mapped;
}

void SharedMemory::expect_write(Regions::value_type& entry, const runtime::Stream& stream,
                                std::uint64_t number) {
  Region& region = entry.second;
  region.context = stream.context;
  if (region.writer == 0) region.writer = host_thread();
  if (region.writer != host_thread() && !std::exchange(region.has_several_writers, true))
    journal_.withdraw_looks_at(region.number);
  writes_.add(stream, entry.first, number);
}

void SharedMemory::on_launch(const runtime::Stream& stream, std::span<const std::byte> arguments,
                             std::uint64_t number) {
  CUdeviceptr word = 0;
  for (std::size_t at = 0; at + sizeof word <= arguments.size(); at += sizeof word) {
    std::memcpy(&word, &arguments[at], sizeof word);
    note_mapping(word);
    if (const auto found = find(word); found != regions_.end()) expect_write(*found, stream, number);
  }
  for (auto& entry : regions_) {
    const Region& region = entry.second;
    if (region.use == Use::Variable || (region.use != Use::Pinned && region.allocator == host_thread()))
      expect_write(entry, stream, number);
  }
}

void SharedMemory::on_copy_into(CUdeviceptr address, const runtime::Stream& stream, std::uint64_t number) {
  const auto found = find(address);
  if (found != regions_.end() && found->second.use != Use::Pinned) expect_write(*found, stream, number);
}

bool SharedMemory::is_being_written(CUdeviceptr start) const {
  return writes_.has([&](CUdeviceptr written) { return written == start; });
}

void SharedMemory::set_overdue(Region& region, bool is_overdue) {
  if (std::exchange(region.is_overdue, is_overdue)) --overdue_;
  if (is_overdue) ++overdue_;
}

void SharedMemory::on_waited(const Wait& wait, const KernelList& kernels) {
  // In the order of their allocation, which unlike that of their addresses is the same in every run.
  std::map<std::uint64_t, Regions::iterator> written;
  for (const CUdeviceptr start : writes_.take(wait)) {
    const auto found = regions_.find(start);
    written.emplace(found->second.number, found);
  }
  for (const auto& [number, entry] : written) {
    Region& region = entry->second;
    set_overdue(region, true);
    if (region.has_several_writers || is_being_written(entry->first)) {
      journal_.add_gap(kLateLook);
    } else if (!runtime::is_sampled(region.waits++) && bytes_read_ > kMostEagerBytes) {
      journal_.add_gap(kSampledLooks);
    } else {
      read(*entry, kernels, false);
    }
  }
}

void SharedMemory::read(Regions::value_type& entry, const KernelList& kernels, bool is_final) {
  Region& region = entry.second;
  const auto digest = digest_of_region(region.context, entry.first, region.bytes, allocations_);
  if (!digest) return;
  set_overdue(region, false);
  bytes_read_ += region.bytes;
  journal_.add_result(
      region.use == Use::Mapped ? Observation::Kind::MappedMemory : Observation::Kind::ManagedMemory,
      static_cast<std::int64_t>(region.bytes), *digest, kernels, is_final ? 0 : region.number);
}

std::size_t SharedMemory::bytes_at(CUdeviceptr start) const {
  const auto found = regions_.find(start);
  return found == regions_.end() ? 0 : found->second.bytes;
}

bool SharedMemory::remove(CUdeviceptr start, const KernelList& kernels) {
  const auto found = regions_.find(start);
  if (found == regions_.end()) return true;
  const bool was_being_written = writes_.drop([&](CUdeviceptr written) { return written == start; });
  if (found->second.is_overdue && !was_being_written) read(*found, kernels, true);
  set_overdue(found->second, false);
  regions_.erase(found);
  return !was_being_written;
}

void SharedMemory::read_overdue(const KernelList& kernels) {
  std::map<std::uint64_t, Regions::value_type*> overdue;
  for (auto& entry : regions_) {
    if (entry.second.is_overdue && !is_being_written(entry.first)) overdue[entry.second.number] = &entry;
  }
  for (const auto& [number, entry] : overdue) read(*entry, kernels, true);
}

}  // namespace longhaul::check::hooks
