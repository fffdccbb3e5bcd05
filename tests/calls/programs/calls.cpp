// Each case makes driver calls while a kernel waits for the host, and checks that they return and what they
// did. The arguments name the cases to run. `--list` names those that run on the CPU device, and
// `--list-gpu` names the others.
#include <iostream>
#include <map>
#include <sstream>

#include "copy_cases.h"
#include "graph_cases.h"
#include "release_cases.h"
#include "stall_cases.h"

namespace calls {
namespace {

void settings(Bench& bench) {
  bench.behind_kernel([] {
    OK(cuCtxSetCacheConfig(CU_FUNC_CACHE_PREFER_NONE));
    OK(cuDevicePrimaryCtxSetFlags(0, 0));
  });
}

void profiler_and_attributes(Bench& bench) {
  CUdeviceptr address = 0;
  OK(cuMemAlloc(&address, 64));
  bench.behind_kernel([&] {
    for (const char* name : {"cuProfilerStart", "cuProfilerStop"}) {
      void* call = nullptr;
      OK(cuGetProcAddress(name, &call, CUDA_VERSION, 0, nullptr));
      OK(reinterpret_cast<CUresult (*)()>(call)());
    }
    const unsigned yes = 1;
    OK(cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
    OK(cuDeviceGraphMemTrim(0));
    OK(cuCtxResetPersistingL2Cache());
  });
}

void unshared_interprocess_event(Bench& bench) {
  CUevent event = nullptr;
  OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
  bench.behind_kernel([&] {
    OK(cuEventRecord(event, bench.stream));
    REQUIRE(cuEventQuery(event) == CUDA_ERROR_NOT_READY);
  });
  OK(cuEventQuery(event));
}

// Under --checkpoint the destruction waits. The other calls wait natively too.
void texture_and_native_waits(Bench& bench) {
  const CUtexObject texture = texture_of(bench, 43);
  CUdeviceptr spare = 0;
  OK(cuMemAlloc(&spare, 64));
  Word downloaded = 0;
  const Words large(Bench::kBytes / sizeof(Word), 43);
  bench.start();
  call_side_by_side(
      bench, {[&] { OK(cuTexObjectDestroy(texture)); }, [&] { OK(cuMemFree(spare)); },
              [&] { REQUIRE(read(bench.memory, 1)[0] == 43); },
              [&] { OK(cuMemcpyDtoHAsync(&downloaded, bench.memory, 4, bench.stream)); },
              [&] { OK(cuMemcpyHtoDAsync(bench.memory, large.data(), Bench::kBytes, bench.stream)); }});
  OK(cuCtxSynchronize());
  REQUIRE(downloaded == 43);
}

// Looks up the calls that the variable CALLS_NAMES lists.
void look_up(Bench& /*unused*/) {
  const char* const listed = std::getenv("CALLS_NAMES");
  REQUIRE(listed != nullptr);
  std::istringstream names(listed);
  for (std::string name; names >> name;) {
    void* call = nullptr;
    OK(cuGetProcAddress(name.c_str(), &call, CUDA_VERSION, 0, nullptr));
    REQUIRE(call != nullptr);
  }
}

enum class Where : std::uint8_t { Anywhere, OnlyGpu, Unlisted };

struct Case {
  void (*run)(Bench&);
  Where where = Where::Anywhere;
};

const std::map<std::string, Case>& cases() {
#define CASE(name, ...)          \
  {                              \
    #name, { name, __VA_ARGS__ } \
  }
  static const std::map<std::string, Case> all = {
      CASE(pageable_copy),
      CASE(pageable_rows),
      CASE(pageable_layers),
      CASE(batch_of_copies),
      CASE(free_nothing),
      CASE(texture_in_use),
      CASE(texture_destroyed_twice),
      CASE(mapping_in_use),
      CASE(mapped_again),
      CASE(reserved_again),
      CASE(freed_pool_memory_is_allocated_again),
      CASE(pool_memory_in_use),
      CASE(held_frees_are_reused),
      CASE(held_frees_stay_in_their_stream),
      CASE(whole_graph_destroyed),
      CASE(whole_graph_updated),
      CASE(settings),
      CASE(array_copies, Where::OnlyGpu),
      CASE(batch_of_boxes, Where::OnlyGpu),
      CASE(batch_of_prefetches, Where::OnlyGpu),
      CASE(surface_object, Where::OnlyGpu),
      CASE(graph_that_allocates, Where::OnlyGpu),
      CASE(profiler_and_attributes, Where::OnlyGpu),
      CASE(unshared_interprocess_event, Where::OnlyGpu),
      CASE(stall_of_a_shared_event, Where::OnlyGpu),
      CASE(stalls, Where::Unlisted),
      CASE(stalls_before_a_release, Where::Unlisted),
      CASE(stall_behind_a_still_grid, Where::Unlisted),
      CASE(texture_and_native_waits, Where::Unlisted),
      CASE(look_up, Where::Unlisted),
  };
#undef CASE
  return all;
}

void list(Where where) {
  for (const auto& [name, each] : cases()) {
    if (each.where == where) std::cout << name << '\n';
  }
}

// Returns whether the case passed.
bool run(Bench& bench, const std::string& name) {
  try {
    cases().at(name).run(bench);
    std::cout << name << " ok\n" << std::flush;
    return true;
  } catch (const std::exception& error) {
    std::cout << name << " FAILED at " << error.what() << '\n' << std::flush;
    bench.signals->released = 1;
    cuCtxSynchronize();
    return false;
  }
}

}  // namespace
}  // namespace calls

int main(int count, char** words) try {
  const std::vector<std::string> names(words + 1, words + count);
  if (names.size() == 1 && names[0].starts_with("--list")) {
    calls::list(names[0] == "--list" ? calls::Where::Anywhere : calls::Where::OnlyGpu);
    return 0;
  }
  calls::Bench bench;
  bool passed = true;
  for (const std::string& name : names) passed = calls::run(bench, name) && passed;
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::cout << "FAILED at " << error.what() << '\n';
  return 1;
}
