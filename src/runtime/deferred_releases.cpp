#include "runtime/deferred_releases.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

// A kernel that never ends must not make the program run out of handles. Beyond this many releases, the
// oldest is made at once.
constexpr std::size_t kMostDeferredReleases = 4096;

// A held call names such a resource, where natively the driver would keep the resource alive for that call.
bool is_named_by_held_calls(const Resource& resource) {
  return resource.kind == Resource::Kind::Executable || resource.kind == Resource::Kind::Semaphore;
}

}  // namespace

void DeferredReleases::add(const Resource& resource, std::function<CUresult()> release) {
  CUcontext context = nullptr;
  if (api_.cuCtxGetCurrent(&context) != CUDA_SUCCESS) context = nullptr;
  const std::lock_guard lock(mutex_);
  pending_.push_back({resource, scheduler_.newest(), context, std::move(release)});
  any_ = true;
  if (pending_.size() <= kMostDeferredReleases) return;
  const auto oldest = std::ranges::find_if_not(pending_, is_named_by_held_calls, &Release::resource);
  if (oldest == pending_.end()) return;
  make(*oldest);
  pending_.erase(oldest);
}

bool DeferredReleases::is_pending(const Resource& resource) {
  if (!any_) return false;
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(pending_, [&](const Release& each) { return each.resource.overlaps(resource); });
}

bool DeferredReleases::collect() {
  if (!any_) return false;
  const std::lock_guard lock(mutex_);
  for (; !pending_.empty() && scheduler_.has_ended(pending_.front().after); pending_.pop_front())
    make(pending_.front());
  return any_ = !pending_.empty();
}

bool DeferredReleases::make_now(Resource resource) {
  if (!any_) return false;
  const std::lock_guard lock(mutex_);
  // A reservation can be freed only after all its mappings, so the range grows to cover what it touches.
  for (const Release& each : pending_) {
    if (!each.resource.overlaps(resource)) continue;
    const std::uint64_t end =
        std::max(resource.start + resource.size, each.resource.start + each.resource.size);
    resource.start = std::min(resource.start, each.resource.start);
    resource.size = end - resource.start;
  }
  const auto is_needed = [&](const Release& each) { return each.resource.overlaps(resource); };
  for (const Release& each : pending_) {
    if (is_needed(each)) make(each);
  }
  return std::erase_if(pending_, is_needed) > 0;
}

void DeferredReleases::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  // Mappings and the memory of pools belong to a device, and outlive the context.
  std::erase_if(pending_, [&](const Release& each) {
    return each.context == context && each.resource.kind != Resource::Kind::Addresses;
  });
  for (Release& each : pending_) {
    if (each.context == context) each.context = nullptr;
  }
}

void DeferredReleases::make(const Release& release) const {
  const driver::ContextScope scope(api_, release.context);
  const CUresult result = release.call();
  if (result != CUDA_SUCCESS) log_debug("a deferred release failed with {}", api_.describe(result));
}

}  // namespace longhaul::runtime
