// Implements runtime/interface.h: chooses the hook for each driver function that the program looks up.
#include "runtime/interface.h"

#include <algorithm>
#include <new>
#include <string>

#include "base/log.h"
#include "base/portable.h"
#include "driver/call_class.h"
#include "runtime/hooks/hooks.h"

namespace longhaul::runtime::hooks {
namespace {

thread_local bool inside_hook = false;

void* own_hook_for(const driver::EntryPoint& entry, void* real) {
  const driver::CallClass call_class = driver::classify(entry.name);
  if (call_class == driver::CallClass::Independent) return real;
  if (!api().address(entry)) return unknown_call_hook(real);
  for (const auto find : {find_launch_hook, find_copy_hook, find_stream_hook, find_graph_hook,
                          find_module_hook, find_lifetime_hook, find_release_hook, find_pool_hook,
                          find_batch_hook, find_interop_hook, find_attachment_hook}) {
    if (void* hook = find(entry.symbol)) return hook;
  }
  if (call_class == driver::CallClass::Custom)
    log_debug("{} has no hook of its own, so it waits for all jobs", entry.symbol);
  return generic_hook(entry);
}

void* hook_for_entry(const driver::EntryPoint& entry, void* real) {
  void* hook = own_hook_for(entry, real);
  CallInterceptor* interceptor = Runtime::interceptor();
  return interceptor ? interceptor->wrap(entry, hook) : hook;
}

void* hook_without_entry(const char* symbol, void* real) {
  return driver::is_independent_extension(symbol) ? real : unknown_call_hook(real);
}

void* hook_symbol(const char* symbol, void* real) {
  const driver::EntryPoint* entry = driver::find_entry_point(symbol);
  return entry ? hook_for_entry(*entry, real) : hook_without_entry(symbol, real);
}

void* driver_answer(const char* name, int cuda_version, bool per_thread) {
  void* answer = nullptr;
  const cuuint64_t flags =
      per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
  return api().cuGetProcAddress(name, &answer, cuda_version, flags) == CUDA_SUCCESS ? answer : nullptr;
}

const driver::EntryPoint* per_thread_twin(const driver::EntryPoint& entry) {
  const driver::EntryPoint* twin = driver::find_entry_point(std::string(entry.symbol) + "_ptsz");
  return twin ? twin : driver::find_entry_point(std::string(entry.symbol) + "_ptds");
}

// Returns the entry point that cuGetProcAddress gave as `real`, or null if this build does not know it.
const driver::EntryPoint* identify_procedure(const char* name, int cuda_version, bool per_thread,
                                             const void* real) {
  const driver::EntryPoint* entry = driver::select_entry_point(name, cuda_version, per_thread);
  if (!entry) return nullptr;
  // A caller that was built with a newer toolkit may have been given a newer version of the call.
  if (cuda_version > CUDA_VERSION && driver_answer(name, CUDA_VERSION, per_thread) != real) return nullptr;
  // The call's per-thread form may be newer than the version that was asked for. Whether the driver gave that
  // form shows only by comparing with its answer for the legacy stream.
  const driver::EntryPoint* twin = per_thread ? per_thread_twin(*entry) : nullptr;
  return twin && driver_answer(name, cuda_version, false) != real ? twin : entry;
}

void* hook_procedure(const char* name, int cuda_version, int per_thread, void* real) {
  const driver::EntryPoint* entry = identify_procedure(name, cuda_version, per_thread != 0, real);
  return entry ? hook_for_entry(*entry, real) : hook_without_entry(name, real);
}

constexpr LonghaulRuntime kInterface = {hook_symbol, hook_procedure};

}  // namespace

const driver::Driver& api() { return **driver::Driver::load(); }

Inside::Inside() : nested_(inside_hook) { inside_hook = true; }

Inside::~Inside() { inside_hook = nested_; }

CUresult error_for_exception() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    log_line("internal error: ", error.what());
    return CUDA_ERROR_UNKNOWN;
  }
}

void* find_hook_among(std::span<const CustomHook> hooks, std::string_view symbol) {
  const auto found = std::ranges::find(hooks, symbol, &CustomHook::symbol);
  return found == hooks.end() ? nullptr : found->function;
}

}  // namespace longhaul::runtime::hooks

LONGHAUL_EXPORTED int longhaul_slice_all_launches() {
  return longhaul::runtime::Launcher::slice_all_launches() ? 1 : 0;
}

LONGHAUL_EXPORTED const LonghaulRuntime* longhaul_runtime(unsigned version) {
  using namespace longhaul;
  try {
    if (version > LONGHAUL_RUNTIME_VERSION) {
      log_error("the runtime library has version {} of its interface, not {}", LONGHAUL_RUNTIME_VERSION,
                version);
      return nullptr;
    }
    const auto loaded = driver::Driver::load();
    if (loaded) return &runtime::hooks::kInterface;
    log_error("{}", loaded.error().message);
  } catch (const std::exception&) {
    runtime::hooks::error_for_exception();
  }
  return nullptr;
}
