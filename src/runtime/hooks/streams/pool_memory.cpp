#include "runtime/hooks/streams/pool_memory.h"

#include <utility>

#include "runtime/hooks/hooks.h"

namespace longhaul::runtime::hooks {
namespace {

unsigned long long buffer_id_at(CUdeviceptr address) {
  unsigned long long id = 0;
  return api().cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) == CUDA_SUCCESS ? id : 0;
}

}  // namespace

class PoolMemory::HeldFree : public Operation {
 public:
  HeldFree(PoolMemory& books, const Allocation& allocation, const Stream& stream)
      : books_(books), allocation_(allocation), stream_(stream) {
    const std::lock_guard lock(books.mutex_);
    place_ = books.held_.insert(books.held_.begin(), this);
    books.held_bytes_ += allocation.bytes;
  }
  HeldFree(const HeldFree&) = delete;
  HeldFree& operator=(const HeldFree&) = delete;
  ~HeldFree() override { withdraw(); }

  void on_queued() override { is_queued_ = true; }
  CUresult issue(DeviceStream& device_stream) override { return free_in(device_stream.handle()); }
  void drop(CUstream stream, CUresult /*why*/) override { free_in(stream); }

  // The books' lock must be held for these two. An allocation fits if at most half of it would be wasted.
  bool fits(const Stream& stream, std::size_t bytes, CUmemoryPool pool) const {
    return is_queued_ && stream.context == stream_.context && stream.handle == stream_.handle &&
           stream.thread == stream_.thread && pool == allocation_.pool &&
           allocation_.choice == books_.choices_ && bytes <= allocation_.bytes &&
           bytes > allocation_.bytes / 2;
  }
  Allocation give_up() {
    books_.held_.erase(*std::exchange(place_, std::nullopt));
    books_.held_bytes_ -= allocation_.bytes;
    return allocation_;
  }

 private:
  // Keeps the memory from being reused. Returns false if it has been reused or withdrawn already.
  bool withdraw() {
    const std::lock_guard lock(books_.mutex_);
    if (!place_) return false;
    give_up();
    return true;
  }

  CUresult free_in(CUstream stream) {
    return withdraw() ? api().cuMemFreeAsync(allocation_.address, stream) : CUDA_SUCCESS;
  }

  PoolMemory& books_;
  Allocation allocation_;
  Stream stream_;
  std::atomic<bool> is_queued_ = false;
  std::optional<std::list<HeldFree*>::iterator> place_;
};

PoolMemory& PoolMemory::instance() {
  // It is never destroyed, because programs call the driver from their own static destructors.
  static auto* const books = new PoolMemory;
  return *books;
}

void PoolMemory::note_allocation(CUdeviceptr address, std::size_t bytes, CUmemoryPool pool) {
  const Allocation allocation = {address, bytes, pool, buffer_id_at(address), choices_};
  const std::lock_guard lock(mutex_);
  allocations_[address] = allocation;
}

std::optional<PoolMemory::Allocation> PoolMemory::take(CUdeviceptr address) {
  std::unique_lock lock(mutex_);
  const auto entry = allocations_.extract(address);
  lock.unlock();
  if (!entry || entry.mapped().buffer_id != buffer_id_at(address)) return std::nullopt;
  return entry.mapped();
}

std::unique_ptr<Operation> PoolMemory::held_free(const Allocation& allocation, const Stream& stream) {
  return std::make_unique<HeldFree>(*this, allocation, stream);
}

CUdeviceptr PoolMemory::reuse(const Stream& stream, std::size_t bytes, CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  for (HeldFree* held : held_) {
    if (!held->fits(stream, bytes, pool)) continue;
    const Allocation allocation = held->give_up();
    allocations_[allocation.address] = allocation;
    return allocation.address;
  }
  return 0;
}

}  // namespace longhaul::runtime::hooks
