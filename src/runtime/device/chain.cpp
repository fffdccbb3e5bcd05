#include "runtime/device/chain.h"

namespace longhaul::runtime {

Result<void> Chain::create(const driver::Driver& api, std::byte* mirror) {
  api_ = &api;
  mirror_ = mirror;
  Result<void> made;
  if (!cells_)
    made = api.check(cells_.create(api, api.cuMemAlloc_v2, kBytes + (kSpareCells * slicing::kStatusBytes)),
                     "cuMemAlloc");
  for (Fetch& fetch : fetches_) {
    if (made && !fetch.done) made = api.check(create_event(api, fetch.done), "cuEventCreate");
  }
  return made;
}

void Chain::disown() {
  cells_.disown();
  for (Fetch& fetch : fetches_) fetch.done.disown();
}

void Chain::settle() {
  known_ = asked_ = next_;
  known_time_ = asked_time_ = launched_time_;
  fetches_ended_ = fetches_begun_;
  previous_ = {};
  error_ = CUDA_SUCCESS;
}

// The ring is cleared one half at a time, as the first launch enters that half. The previous status, which
// that launch reads, is in the other half.
CUresult Chain::before_launch(CUstream stream) const {
  return next_ % (kCells / 2) == 0 ? api_->cuMemsetD8Async(next_cell(), 0, kBytes / 2, stream) : CUDA_SUCCESS;
}

std::uint64_t Chain::after_launch(CUstream stream, const slicing::PreviousSlice& launched,
                                  Duration expected_time) {
  previous_ = launched;
  launched_time_ += expected_time;
  // Fetching at each multiple of kFetchEvery ensures that no fetch wraps around the end of the ring. It also
  // lets the host read one half of a full chain while the other half keeps the device busy.
  if (++next_ % kFetchEvery == 0 || launched_time_ - asked_time_ >= kLongestTime / 2) fetch(stream);
  return next_ - 1;
}

void Chain::fetch(CUstream stream) {
  if (asked_ == next_ || error_ != CUDA_SUCCESS) return;
  // If every entry of `fetches_` is in use, the newest one is extended to cover this fetch too.
  if (fetches_begun_ - fetches_ended_ < kMostFetches) ++fetches_begun_;
  Fetch& newest = fetches_[(fetches_begun_ - 1) % kMostFetches];
  const std::size_t offset = offset_of(asked_);
  error_ = api_->cuMemcpyDtoHAsync_v2(mirror_ + offset, cells_.get() + offset,
                                      (next_ - asked_) * slicing::kStatusBytes, stream);
  if (error_ == CUDA_SUCCESS) error_ = api_->cuEventRecord(newest.done.get(), stream);
  newest.end = asked_ = next_;
  newest.end_time = asked_time_ = launched_time_;
}

CUresult Chain::poll(std::uint64_t number) {
  while (known_ <= number) {
    if (error_ != CUDA_SUCCESS) return error_;
    if (!is_fetching()) return CUDA_ERROR_NOT_READY;
    const Fetch& oldest = fetches_[fetches_ended_ % kMostFetches];
    if (const CUresult state = api_->cuEventQuery(oldest.done.get()); state != CUDA_SUCCESS) return state;
    known_ = oldest.end;
    known_time_ = oldest.end_time;
    ++fetches_ended_;
  }
  return CUDA_SUCCESS;
}

std::span<const std::byte, slicing::kStatusBytes> Chain::status(std::uint64_t number) const {
  return std::span<const std::byte, slicing::kStatusBytes>(mirror_ + offset_of(number),
                                                           slicing::kStatusBytes);
}

}  // namespace longhaul::runtime
