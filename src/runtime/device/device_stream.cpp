#include "runtime/device/device_stream.h"

#include <algorithm>
#include <utility>

#include "runtime/device/batching.h"

namespace longhaul::runtime {

CUresult StandInPool::take(const driver::Driver& api, const Stream& like, StandInStream& stand_in) {
  stand_in = {.context = like.context, .blocking = like.blocking};
  if (api.cuStreamGetPriority(like.handle, &stand_in.priority) != CUDA_SUCCESS) stand_in.priority = 0;
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(spare_, [&](const StandInStream& spare) {
      return spare.context == stand_in.context && spare.blocking == stand_in.blocking &&
             spare.priority == stand_in.priority && attached_.is_free_for(like, spare.stream.get());
    });
    if (found != spare_.end()) {
      stand_in = std::move(*found);
      spare_.erase(found);
      return CUDA_SUCCESS;
    }
  }
  const unsigned flags = like.blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  const CUresult made = stand_in.stream.create(api, api.cuStreamCreateWithPriority, flags, stand_in.priority);
  return made == CUDA_SUCCESS ? create_event(api, stand_in.fence) : made;
}

void StandInPool::give_back(StandInStream stand_in) {
  const std::lock_guard lock(mutex_);
  spare_.push_back(std::move(stand_in));
}

void StandInPool::forget(CUcontext context) {
  attached_.forget(context);
  const std::lock_guard lock(mutex_);
  for (StandInStream& stand_in : spare_) {
    if (stand_in.context != context) continue;
    stand_in.stream.disown();
    stand_in.fence.disown();
  }
  std::erase_if(spare_, [&](const StandInStream& stand_in) { return stand_in.context == context; });
}

DeviceStream::~DeviceStream() {
  if (stand_in_) stand_ins_.give_back(std::move(*stand_in_));
}

CUresult DeviceStream::use_stand_in() {
  if (stand_in_) return order_behind_program(*stand_in_);
  StandInStream taken;
  CUresult result = stand_ins_.take(api_, program_, taken);
  if (result == CUDA_SUCCESS) result = order_behind_program(taken);
  if (result == CUDA_SUCCESS) stand_in_ = std::move(taken);
  return result;
}

CUresult DeviceStream::order_behind_program(const StandInStream& stand_in) const {
  const CUresult result = api_.cuEventRecord(stand_in.fence.get(), program_.handle);
  return result == CUDA_SUCCESS ? api_.cuStreamWaitEvent(stand_in.stream.get(), stand_in.fence.get(), 0)
                                : result;
}

// The driver calls of the next two functions fail only in a context that has faulted, where nothing runs.
void DeviceStream::set_fence() {
  if (stand_in_) api_.cuEventRecord(stand_in_->fence.get(), stand_in_->stream.get());
}

bool DeviceStream::has_passed_fence() const {
  return !stand_in_ || api_.cuEventQuery(stand_in_->fence.get()) != CUDA_ERROR_NOT_READY;
}

CUresult DeviceStream::order_program_behind_stand_in() {
  if (!stand_in_) return CUDA_SUCCESS;
  const CUresult result = api_.cuEventRecord(stand_in_->fence.get(), stand_in_->stream.get());
  return result == CUDA_SUCCESS ? api_.cuStreamWaitEvent(program_.handle, stand_in_->fence.get(), 0) : result;
}

Result<void> DeviceStream::reserve(const std::shared_ptr<Context>& context, std::size_t state_bytes) {
  release();
  auto workspace = context->workspaces.acquire(state_bytes);
  if (!workspace) return tl::unexpected(workspace.error());
  context_ = context;
  workspace_ = std::move(*workspace);
  workspace_->chain.settle();
  return {};
}

bool DeviceStream::can_extend_chain(std::size_t state_bytes) const {
  return open_ && workspace_->arena_bytes >= state_bytes &&
         workspace_->chain.has_room(context_->batches ? kMostSlicesTogether : Chain::kLongest);
}

void DeviceStream::fetch_statuses(bool even_if_fetching) {
  if (chained_ && (even_if_fetching || !workspace_->chain.is_fetching())) workspace_->chain.fetch(handle());
}

void DeviceStream::release() {
  // Launches that were chained behind a cancelled job may still have to read the workspace, to skip
  // themselves.
  if (workspace_ && !workspace_->chain.is_settled()) workspace_->drain(api_, handle());
  workspace_.reset();
  set_chained(false);
}

}  // namespace longhaul::runtime
