#include "runtime/slicers/blocks/status_probe.h"

#include <algorithm>

namespace longhaul::runtime {

void StatusProbe::request(SideStreams taken) {
  for (std::size_t i = 0; i < taken.size(); ++i) {
    if (taken[i] || pending_[i]) continue;
    OwnedStream& stream = workspace_->side_streams[i];
    pending_[i] =
        (stream || create_nonblocking_stream(*api_, stream) == CUDA_SUCCESS) &&
        api_->cuMemcpyDtoHAsync_v2(mirror_, status_, slicing::kStatusBytes, stream.get()) == CUDA_SUCCESS;
    return;
  }
}

// Another copy may overwrite the mirror while it is read. That does no harm, since each word of a status only
// moves towards its final value, and a reader acts only on words that are final.
std::optional<StatusProbe::Reading> StatusProbe::poll() {
  for (std::size_t i = 0; pending_.any() && i < pending_.size(); ++i) {
    const CUresult state =
        pending_[i] ? api_->cuStreamQuery(workspace_->side_streams[i].get()) : CUDA_ERROR_NOT_READY;
    if (state == CUDA_ERROR_NOT_READY) continue;
    pending_[i] = false;
    if (state != CUDA_SUCCESS) continue;
    Reading reading = {.stream = i};
    std::copy_n(mirror_, reading.status.size(), reading.status.begin());
    return reading;
  }
  return std::nullopt;
}

}  // namespace longhaul::runtime
