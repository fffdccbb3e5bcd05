#include "runtime/ordering/track.h"

#include <algorithm>
#include <utility>

#include "runtime/device/batching.h"

namespace longhaul::runtime {

CUresult ProxyPool::take(const driver::Driver& api, const Stream& like, Proxy& proxy) {
  proxy = {.context = like.context, .blocking = like.blocking};
  if (api.cuStreamGetPriority(like.handle, &proxy.priority) != CUDA_SUCCESS) proxy.priority = 0;
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(spare_, [&](const Proxy& spare) {
      return spare.context == proxy.context && spare.blocking == proxy.blocking &&
             spare.priority == proxy.priority;
    });
    if (found != spare_.end()) {
      proxy = *found;
      spare_.erase(found);
      return CUDA_SUCCESS;
    }
  }
  const CUresult made = api.cuStreamCreateWithPriority(
      &proxy.stream, like.blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING, proxy.priority);
  return made == CUDA_SUCCESS ? api.cuEventCreate(&proxy.fence, CU_EVENT_DISABLE_TIMING) : made;
}

void ProxyPool::give_back(const Proxy& proxy) {
  const std::lock_guard lock(mutex_);
  spare_.push_back(proxy);
}

void ProxyPool::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(spare_, [&](const Proxy& proxy) { return proxy.context == context; });
}

Track::~Track() {
  if (proxy_) proxies_.give_back(*proxy_);
}

CUresult Track::divert() {
  Proxy proxy = proxy_.value_or(Proxy{});
  CUresult result = proxy_ ? CUDA_SUCCESS : proxies_.take(api_, program_, proxy);
  if (result == CUDA_SUCCESS) result = api_.cuEventRecord(proxy.fence, program_.handle);
  if (result == CUDA_SUCCESS) result = api_.cuStreamWaitEvent(proxy.stream, proxy.fence, 0);
  if (result == CUDA_SUCCESS) proxy_ = proxy;
  return result;
}

// These fail only in a context that has faulted, where nothing runs any more.
void Track::set_fence() {
  if (proxy_) api_.cuEventRecord(proxy_->fence, proxy_->stream);
}

bool Track::has_passed_fence() const {
  return !proxy_ || api_.cuEventQuery(proxy_->fence) != CUDA_ERROR_NOT_READY;
}

Result<void> Track::reserve(const std::shared_ptr<Context>& context, std::size_t arena_bytes) {
  release();
  auto lane = context->lanes.acquire(arena_bytes);
  if (!lane) return tl::unexpected(lane.error());
  context_ = context;
  lane_ = std::move(*lane);
  lane_->chain.settle();
  return {};
}

bool Track::can_extend_chain(std::size_t arena_bytes) const {
  return open_ && lane_->arena_bytes >= arena_bytes &&
         lane_->chain.has_room(context_->batches ? kMostSlicesTogether : Chain::kLongest);
}

void Track::fetch_statuses(bool even_if_fetching) {
  if (chained_ && (even_if_fetching || !lane_->chain.is_fetching())) lane_->chain.fetch(stream());
}

void Track::release() {
  // Launches that were chained behind a cancelled job may still have to read the lane, to skip themselves.
  if (lane_ && !lane_->chain.is_settled()) lane_->drain(api_, stream());
  lane_.reset();
  set_chained(false);
}

}  // namespace longhaul::runtime
