#include "api/host_turn.h"

#include <cstddef>
#include <limits>
#include <mutex>
#include <set>
#include <utility>

namespace longhaul::api {
namespace {

struct Turns {
  std::mutex mutex;
  std::size_t slices = 0;
  // For each HostTurn, this has the newest job that its callback passes. A later callback has no lower
  // number.
  std::multiset<runtime::JobNumber> hosts;
};

// The state is never destroyed, because a program may launch from its static destructors.
Turns& turns() {
  static auto* const state = new Turns;
  return *state;
}

thread_local HostTurn* own_turn = nullptr;

}  // namespace

bool excludes_host(const driver::Driver& api) {
  CUdevice device = 0;
  return api.cuCtxGetDevice(&device) == CUDA_SUCCESS && excludes_host(api, device);
}

bool excludes_host(const driver::Driver& api, CUdevice device) {
  int is_concurrent = 1;
  return api.cuDeviceGetAttribute(&is_concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device) ==
             CUDA_SUCCESS &&
         is_concurrent == 0;
}

bool SliceTurn::renew() {
  if (!is_needed_) return true;
  const std::lock_guard lock(turns().mutex);
  if (is_held_) --turns().slices;
  is_held_ = turns().hosts.empty() || *turns().hosts.rbegin() <= callback_;
  if (is_held_) ++turns().slices;
  return is_held_;
}

void SliceTurn::give_back() {
  if (!std::exchange(is_held_, false)) return;
  const std::lock_guard lock(turns().mutex);
  --turns().slices;
}

HostTurn::HostTurn(runtime::Scheduler& scheduler)
    : scheduler_(scheduler),
      callback_(runtime::Passes::InCallback::pass().through),
      outer_(std::exchange(own_turn, this)) {
  if (callback_ == 0) callback_ = std::numeric_limits<runtime::JobNumber>::max();
  take();
}

HostTurn::~HostTurn() {
  give_back();
  own_turn = outer_;
}

void HostTurn::take() const {
  {
    const std::lock_guard lock(turns().mutex);
    turns().hosts.insert(callback_);
  }
  scheduler_.wait_until([] {
    const std::lock_guard lock(turns().mutex);
    return turns().slices == 0;
  });
}

void HostTurn::give_back() const {
  const std::lock_guard lock(turns().mutex);
  turns().hosts.erase(turns().hosts.find(callback_));
}

HostTurn::Break::Break() : turn_(std::exchange(own_turn, nullptr)) {
  for (const HostTurn* each = turn_; each; each = each->outer_) each->give_back();
}

HostTurn::Break::~Break() {
  own_turn = turn_;
  for (const HostTurn* each = turn_; each; each = each->outer_) each->take();
}

}  // namespace longhaul::api
