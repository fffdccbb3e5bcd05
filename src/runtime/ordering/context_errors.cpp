#include "runtime/ordering/context_errors.h"

#include <utility>

namespace longhaul::runtime {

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

CUresult ContextErrors::lasting(CUcontext context) {
  if (!any_) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex_);
  return errors_[context].lasting;
}

CUresult ContextErrors::take(CUcontext context) {
  if (!any_) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex_);
  Errors& errors = errors_[context];
  return errors.lasting != CUDA_SUCCESS ? errors.lasting : std::exchange(errors.once, CUDA_SUCCESS);
}

void ContextErrors::withdraw(CUresult error) {
  const std::lock_guard lock(mutex_);
  for (auto& [context, errors] : errors_) {
    if (errors.once == error) errors.once = CUDA_SUCCESS;
  }
}

void ContextErrors::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  errors_.erase(context);
}

}  // namespace longhaul::runtime
