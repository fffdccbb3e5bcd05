#include "runtime/device/stack_limit.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace longhaul::runtime {
namespace {

// The driver rounds the limit to a multiple of this.
constexpr std::size_t kStackGranularity = 16;

}  // namespace

std::size_t StackLimit::read_driver() const {
  std::size_t bytes = 0;
  return api_.cuCtxGetLimit(&bytes, CU_LIMIT_STACK_SIZE) == CUDA_SUCCESS ? bytes : seen_;
}

// Takes up a change that no hook reported. The caller must hold the lock.
void StackLimit::catch_up() {
  if (own_calls_ > 0) return;
  if (const std::size_t bytes = read_driver(); bytes != seen_) programs_ = seen_ = bytes;
}

std::uint32_t StackLimit::native_bytes() {
  const std::lock_guard lock(mutex_);
  catch_up();
  return static_cast<std::uint32_t>(std::max(programs_, largest_frame_));
}

void StackLimit::on_set(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  programs_ = round_up(bytes, kStackGranularity);
  fitted_ = seen_ = read_driver();
}

void StackLimit::on_kernel(std::size_t local_bytes) {
  const std::lock_guard lock(mutex_);
  largest_frame_ = std::max(largest_frame_, local_bytes);
}

void StackLimit::fit_companion(std::size_t local_bytes) {
  as_own([&] {
    std::size_t bytes = 0;
    const CUresult read = api_.cuCtxGetLimit(&bytes, CU_LIMIT_STACK_SIZE);
    if (read != CUDA_SUCCESS || bytes >= local_bytes) return read;
    // The new limit is not a round number, because catch_up() would miss a program setting the same one.
    return api_.cuCtxSetLimit(CU_LIMIT_STACK_SIZE,
                              round_up(local_bytes, 2 * kStackGranularity) + kStackGranularity);
  });
  const std::lock_guard lock(mutex_);
  fitted_ = seen_;
}

bool StackLimit::shrink() {
  const std::size_t native = round_up(native_bytes(), kStackGranularity);
  if (fitted_ <= native) return false;
  fitted_ = native;
  return as_own([&] { return api_.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, native); }) == CUDA_SUCCESS;
}

CUresult StackLimit::as_own(const std::function<CUresult()>& call) {
  std::unique_lock lock(mutex_);
  catch_up();
  ++own_calls_;
  lock.unlock();
  const CUresult result = call();
  lock.lock();
  --own_calls_;
  seen_ = read_driver();
  return result;
}

}  // namespace longhaul::runtime
