#include "runtime/jobs/context_errors.h"

#include <algorithm>
#include <utility>

#include "platform/thread_id.h"
#include "runtime/jobs/run_control.h"

namespace longhaul::runtime {
namespace {

std::atomic<std::uint64_t> latest_mark = 0;

}  // namespace

Author Author::current() { return {platform::own_thread_id(), latest_mark.load(std::memory_order_relaxed)}; }

std::uint64_t Author::next_mark() { return ++latest_mark; }

void ContextErrors::set_lasting(CUcontext context, CUresult error) {
  const std::lock_guard lock(mutex_);
  errors_[context].lasting = error;
  any_ = true;
}

void ContextErrors::set_once(CUcontext context, CUresult error) {
  const std::lock_guard lock(mutex_);
  errors_[context].once = error;
  any_ = true;
}

void ContextErrors::set_lost(CUcontext context, Author author) {
  const std::lock_guard lock(mutex_);
  std::vector<Loss>& losses = errors_[context].losses;
  std::erase_if(losses, [&](const Loss& loss) { return loss.author == author; });
  losses.push_back({author});
  any_ = true;
}

CUresult ContextErrors::lasting(CUcontext context) {
  if (!any_) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex_);
  return errors_[context].lasting;
}

CUresult ContextErrors::take(CUcontext context) {
  if (!any_) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex_);
  Errors& errors = errors_[context];
  if (errors.lasting != CUDA_SUCCESS) return errors.lasting;
  CUresult error = std::exchange(errors.once, CUDA_SUCCESS);
  const Author caller = Author::current();
  for (Loss& loss : errors.losses) {
    const bool is_author = loss.author.thread == caller.thread;
    if (loss.reported && !(is_author && loss.is_owed_to_author)) continue;
    loss.reported = caller.mark;
    if (is_author) loss.is_owed_to_author = false;
    if (error == CUDA_SUCCESS) error = static_cast<CUresult>(kCancelledError);
  }
  return error;
}

bool ContextErrors::withdraw_losses(std::uint64_t mark, std::span<const std::uint64_t> other_threads) {
  const std::lock_guard lock(mutex_);
  const Author caller = Author::current();
  bool keeps_older = false;
  for (auto& [context, errors] : errors_) {
    std::erase_if(errors.losses, [&](const Loss& loss) {
      return loss.author.mark >= mark && std::ranges::count(other_threads, loss.author.thread) == 0;
    });
    for (Loss& loss : errors.losses) {
      if (loss.author.mark >= mark) {
        loss.reported = loss.reported.value_or(caller.mark);
      } else if (loss.reported.value_or(mark) >= mark) {
        loss.reported.reset();
        if (loss.author.thread == caller.thread) loss.is_owed_to_author = true;
        keeps_older = true;
      }
    }
  }
  return keeps_older;
}

void ContextErrors::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  errors_.erase(context);
}

}  // namespace longhaul::runtime
