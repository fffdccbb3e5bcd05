// Follows the program's own loads of code, for two reasons.
//
// A load waits for the waiters of its context, and blocks every launch meanwhile. A waiter may be waiting for
// a job, so the call first lets the jobs go on (Scheduler::load_code).
//
// And NVIDIA advises a program to load its kernels before it starts work that waits for them. Their
// companions must then be loaded by that time too, so that is done just before the next waiter is issued.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <tuple>

#include "runtime/launches/kernel_table.h"
#include "runtime/ordering/scheduler.h"

namespace longhaul::runtime {

// Any thread may use it.
class CodeLoads {
 public:
  // The references must outlive this object. Without `preloads`, preload() does nothing.
  CodeLoads(const driver::Driver& api, Scheduler& scheduler, KernelTable& kernels, bool preloads)
      : api_(api), scheduler_(scheduler), kernels_(kernels), preloads_(preloads) {}

  // Makes the program's call that loads a module into the current context.
  CUresult load_module(const std::function<CUresult()>& call);
  // Makes a call that loads a kernel into the current context, unless it is loaded already. The kernel is the
  // CUkernel or CUlibrary `owner` with no name, or the one of that name in the CUmodule `owner`.
  CUresult load_kernel(const void* owner, const char* name, const std::function<CUresult()>& call);

  // Notes a CUfunction or a CUkernel that the program has been given, and may launch.
  void note(const void* handle);
  // Loads the companions of the kernels that were noted last, unless their launches have settled that.
  void preload(CUcontext context);
  // Call this before `module` is unloaded, which makes its handles invalid, or with null before a context
  // ends.
  void forget(const Module* module = nullptr);

 private:
  struct Noted {
    CUfunction handle;
    const Module* module;
  };

  CUcontext current_context() const;

  const driver::Driver& api_;
  Scheduler& scheduler_;
  KernelTable& kernels_;
  bool preloads_;
  std::atomic<bool> has_noted_ = false;

  std::recursive_mutex preloading_;  // It is held while handles are used, so that forget() waits for that.
  std::mutex mutex_;                 // It guards the next three.
  std::deque<Noted> noted_;          // The newest is first.
  std::set<CUfunction> ever_noted_;
  std::set<std::tuple<CUcontext, const void*, std::string>> loaded_;
};

}  // namespace longhaul::runtime
