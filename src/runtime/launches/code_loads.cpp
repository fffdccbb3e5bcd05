#include "runtime/launches/code_loads.h"

#include <memory>
#include <utility>
#include <vector>

namespace longhaul::runtime {
namespace {

// A program may load thousands of kernels and launch few. So only this many handles are remembered, and one
// call of preload() starts on no further kernel after this long.
constexpr std::size_t kMostNoted = 32;
constexpr Duration kLongestPreload = std::chrono::seconds(1);

// A kernel with no safepoint needs a companion only for a very large grid, so it gets none here.
void load_companion(Kernel& kernel) {
  OriginalKernel& original = kernel.original;
  const auto lock = original.lock();
  if (!original.identity()->module || original.is_foreign() || original.closed_library() ||
      !original.module_ptx() || !original.accepts({}))
    return;
  const auto& plain = kernel.companions.plain_form(false);
  if (plain && !plain->manifest.safepoints.empty()) kernel.companions.preload(plain->manifest);
}

}  // namespace

CUcontext CodeLoads::current_context() const {
  CUcontext context = nullptr;
  return api_.cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : nullptr;
}

CUresult CodeLoads::load_module(const std::function<CUresult()>& call) {
  return scheduler_.load_code(current_context(), Scheduler::Loads::Surely, call);
}

CUresult CodeLoads::load_kernel(const void* owner, const char* name, const std::function<CUresult()>& call) {
  CUcontext context = current_context();
  std::unique_lock lock(mutex_);
  const bool is_new = loaded_.emplace(context, owner, name ? name : "").second;
  lock.unlock();
  CUmoduleLoadingMode mode = CU_MODULE_EAGER_LOADING;
  if (!is_new || api_.cuModuleGetLoadingMode(&mode) != CUDA_SUCCESS || mode == CU_MODULE_EAGER_LOADING)
    return call();
  return scheduler_.load_code(context, Scheduler::Loads::Perhaps, call);
}

void CodeLoads::note(const void* handle) {
  auto* const function = static_cast<CUfunction>(const_cast<void*>(handle));
  std::unique_lock lock(mutex_);
  if (!preloads_ || !ever_noted_.insert(function).second) return;
  lock.unlock();
  const Module* module = kernels_.identify(function)->module.get();
  if (!module) return;
  lock.lock();
  if (noted_.size() == kMostNoted) noted_.pop_back();
  noted_.push_front({function, module});
  has_noted_ = true;
}

void CodeLoads::preload(CUcontext context) {
  if (!has_noted_) return;
  const std::lock_guard preloading(preloading_);
  std::unique_lock lock(mutex_);
  const std::deque<Noted> noted = std::exchange(noted_, {});
  has_noted_ = false;
  lock.unlock();

  const driver::ContextScope scope(api_, context);
  std::vector<std::shared_ptr<Kernel>> kernels;
  // The program may have both a CUkernel and a CUfunction for a kernel, and launch it through either.
  std::set<std::pair<const Module*, std::string>> launched;
  for (const Noted& each : noted) {
    const auto kernel = kernels_.find(context, each.handle);
    if (!kernel) return;
    const Identity& identity = *kernels.emplace_back(*kernel)->original.identity();
    if ((*kernel)->was_launched && !(*kernel)->was_routed_by_cost)
      launched.emplace(identity.module.get(), identity.name);
  }
  const TimePoint deadline = steady_now() + kLongestPreload;
  for (const auto& kernel : kernels) {
    const Identity& identity = *kernel->original.identity();
    if (launched.contains({identity.module.get(), identity.name})) continue;
    const Waiters::Loading loading(scheduler_.waiters(), context);
    if (!loading || steady_now() > deadline) return;
    load_companion(*kernel);
  }
}

void CodeLoads::forget(const Module* module) {
  const std::scoped_lock lock(preloading_, mutex_);
  std::erase_if(noted_, [&](const Noted& each) { return !module || each.module == module; });
  ever_noted_.clear();
  loaded_.clear();
}

}  // namespace longhaul::runtime
