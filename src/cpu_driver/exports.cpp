// The library's symbols: every entry point that the toolkit knows, supported or not.
#include <array>
#include <exception>
#include <new>
#include <optional>

#include "base/log.h"
#include "base/portable.h"
#include "cpu_driver/api.h"
#include "cpu_driver/diagnostics.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/exports.h"
#include "driver/entry_points.h"

namespace longhaul::cpu_driver {
namespace {

using driver::EntryPoint;

constexpr std::size_t kPerThreadSuffixLength = std::string_view("_ptsz").size();

struct Addresses {
  void* exported;
  void* implementation;
};
const Addresses& addresses_of(const EntryPoint& entry);

// These work before cuInit, in callbacks and after a fork, and need no lock.
bool is_stateless(std::string_view name) {
  return name == "cuGetErrorName" || name == "cuGetErrorString" || name == "cuGetProcAddress" ||
         name == "cuDriverGetVersion";
}

class ExportedCall {
 public:
  explicit ExportedCall(std::string_view symbol) {
    const EntryPoint* entry = driver::find_entry_point(symbol);
    require(entry->version <= driver_version(), CUDA_ERROR_NOT_SUPPORTED);
    const bool per_thread = entry->per_thread;
    if (per_thread)
      entry = driver::find_entry_point(symbol.substr(0, symbol.size() - kPerThreadSuffixLength));
    if (entry != nullptr) implementation_ = addresses_of(*entry).implementation;
    if (entry == nullptr || implementation_ == nullptr) unsupported(symbol);
    if (is_stateless(entry->name)) return;
    scope_.emplace(per_thread);
    if (entry->name == "cuStreamQuery" || entry->name == "cuEventQuery") {
      query_ = entry->name;
    } else {
      count_call(entry->name);
    }
  }

  // A query counts only if the work is done, so that the count does not depend on how often a thread polls.
  CUresult finish(CUresult status) const {
    if (!query_.empty() && status == CUDA_SUCCESS) count_call(query_);
    return status;
  }

  void* implementation() const { return implementation_; }

 private:
  void* implementation_ = nullptr;
  std::string_view query_;
  std::optional<CallScope> scope_;
};

CUresult status_of_exception(const char* symbol) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    log_error("the CPU device failed in {}: {}", symbol, error.what());
  } catch (...) {
    log_error("the CPU device failed in {}", symbol);
  }
  return CUDA_ERROR_UNKNOWN;
}

}  // namespace

void* exported_address(const EntryPoint& entry) { return addresses_of(entry).exported; }

}  // namespace longhaul::cpu_driver

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own.
#define LONGHAUL_EXPORT(symbol, name, version, per_thread, Pointer, parameters, arguments)              \
  LONGHAUL_EXPORTED CUresult symbol parameters {                                                        \
    try {                                                                                               \
      const longhaul::cpu_driver::ExportedCall exported_call(#symbol);                                  \
      return exported_call.finish(reinterpret_cast<Pointer>(exported_call.implementation()) arguments); \
    } catch (...) {                                                                                     \
      return longhaul::cpu_driver::status_of_exception(#symbol);                                        \
    }                                                                                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)
LONGHAUL_ENTRY_POINTS(LONGHAUL_EXPORT)
#undef LONGHAUL_EXPORT

namespace longhaul::cpu_driver {
namespace {

const Addresses& addresses_of(const EntryPoint& entry) {
#define LONGHAUL_ADDRESSES(symbol, ...) \
  Addresses{reinterpret_cast<void*>(&::symbol), reinterpret_cast<void*>(&api::symbol)},
  static const Addresses kAddresses[] = {LONGHAUL_ENTRY_POINTS(LONGHAUL_ADDRESSES)};
#undef LONGHAUL_ADDRESSES
  return kAddresses[&entry - driver::entry_points().data()];
}

}  // namespace
}  // namespace longhaul::cpu_driver
