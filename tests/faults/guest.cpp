// `fault_guest SCENARIO` runs a scenario, and checks every result that the driver calls good. If a call fails
// it says so and tries once more, after a reset if the context has had a fault.
//
// With a second argument, `fill-pools`, it then repeats the scenario both sliced and unsliced, and holds
// as many workspaces and events at once as any scenario can. The runtime's pools thus end equally full
// whichever way the first round went, and anything beyond them is a leak.
#include <atomic>
#include <map>
#include <string>

#include "longhaul/longhaul.h"
#include "workbench.h"

namespace faults {
namespace {

// The tests choose a slice that is shorter than the first of these, and longer than the second. The second
// is still too long to be timed in a group, whose events would be made in some runs and not in others.
constexpr std::uint32_t kLong = 2500;
constexpr std::uint32_t kBrief = 40;

void sliced(Workbench& bench) {
  Buffer buffer = bench.buffer();
  bench.launch(buffer, kLong);
  Workbench::read_and_verify(buffer);
}

void held_work(Workbench& bench) {
  Buffer buffer = bench.buffer();
  const Buffer copy = bench.buffer();
  CUstream stream = bench.stream();
  CUevent event = bench.event();
  Words* on_host = bench.pinned_words();
  bench.launch(buffer, kLong, stream);
  CHECK(cuMemcpyDtoDAsync(copy.address, buffer.address, sizeof(Words), stream));
  CHECK(cuMemsetD32Async(buffer.address, 0, kThreads, stream));
  CHECK(cuMemcpyDtoHAsync(on_host, copy.address, sizeof(Words), stream));
  CHECK(cuEventRecord(event, stream));
  CHECK(cuEventSynchronize(event));
  verify(*on_host, buffer.expected);
  Workbench::read_and_verify({buffer.address, {}});
}

void two_streams(Workbench& bench) {
  Buffer buffer = bench.buffer();
  CUstream first = bench.stream(), second = bench.stream();
  CUevent event = bench.event();
  bench.launch(buffer, kLong, first);
  CHECK(cuEventRecord(event, first));
  CHECK(cuStreamWaitEvent(second, event, 0));
  bench.launch(buffer, kLong, second);
  CHECK(cuStreamSynchronize(second));
  Workbench::read_and_verify(buffer);
}

// A kernel that has been brief has later launches chained behind it, and then suspends.
void chain(Workbench& bench) {
  Buffer buffer = bench.buffer();
  for (const std::uint32_t trips : {kBrief, kBrief, kBrief, kBrief, kLong, kBrief, kBrief}) {
    bench.launch(buffer, trips);
  }
  Workbench::read_and_verify(buffer);
}

void graph(Workbench& bench) {
  Buffer buffer = bench.buffer();
  const Buffer copy = bench.buffer();
  CUstream stream = bench.stream();
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  bench.launch(buffer, kLong, stream);
  CHECK(cuMemcpyDtoDAsync(copy.address, buffer.address, sizeof(Words), stream));
  CUgraph captured = nullptr;
  CHECK(cuStreamEndCapture(stream, &captured));
  bench.at_end([captured] { return cuGraphDestroy(captured); });
  CUgraphExec executable = nullptr;
  CHECK(cuGraphInstantiate(&executable, captured, 0));
  bench.at_end([executable] { return cuGraphExecDestroy(executable); });
  CHECK(cuGraphLaunch(executable, stream));
  Workbench::read_and_verify({copy.address, buffer.expected});
}

void library_job(Workbench& bench) {
  Buffer buffer = bench.buffer();
  const void* const arguments[] = {&buffer.address, &kLong};
  const std::uint32_t sizes[] = {sizeof buffer.address, sizeof kLong};
  const longhaul_launch_config config = {.size = sizeof config,
                                         .grid = {1, 1, 1},
                                         .block = {kThreads, 1, 1},
                                         .function = bench.function,
                                         .arguments = arguments,
                                         .argument_sizes = sizes,
                                         .argument_count = 2};
  longhaul_job* job = nullptr;
  CHECK(longhaul_launch(&config, &job));
  std::int32_t state = 0;
  const longhaul_status waited = longhaul_job_wait(job, LONGHAUL_FOREVER, &state);
  longhaul_job_release(job);
  CHECK(waited);
  buffer.churn(kLong);
  Workbench::read_and_verify(buffer);
}

void unload(Workbench& bench) {
  Buffer buffer = bench.buffer();
  CUmodule module = nullptr;
  CHECK(cuModuleLoadData(&module, bench.ptx.c_str()));
  try {
    CHECK(cuModuleGetFunction(&bench.function, module, "churn"));
    bench.launch(buffer, kLong);
    CHECK(cuModuleUnload(module));
  } catch (const CallFailed&) {
    cuModuleUnload(module);
    throw;
  }
  Workbench::read_and_verify(buffer);
}

void reset(Workbench& bench) {
  Buffer buffer = bench.buffer();
  bench.launch(buffer, kLong);
  bench.reset();
  bench.open();
  sliced(bench);
}

// The second GPU waits for the first, copies its result and carries on from there.
void two_gpus(Workbench& bench) {
  Buffer first = bench.buffer();
  CUevent event = bench.event();
  Workbench other(1, bench.ptx);
  other.open();
  Buffer second = other.buffer();
  bench.make_current();
  bench.launch(first, kLong);
  CHECK(cuEventRecord(event, nullptr));
  other.make_current();
  CHECK(cuStreamWaitEvent(nullptr, event, 0));
  CHECK(cuMemcpyDtoDAsync(second.address, first.address, sizeof(Words), nullptr));
  second.expected = first.expected;
  other.launch(second, kLong);
  CHECK(cuEventSynchronize(event));
  Workbench::read_and_verify(second);
}

// This kernel waits until its first word is not zero.
constexpr const char* kWaitingPtx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry wait_for_word(.param .u64 words, .param .u32 unused)
{
  .reg .b64 %address, %offset;
  .reg .b32 %word;
  .reg .pred %more;
  ld.param.u64 %address, [words];
again:
  ld.volatile.global.u32 %word, [%address];
  setp.eq.u32 %more, %word, 0;
  @%more bra again;
  ret;
})";

std::string unsliceable(std::string ptx) {
  return ptx.insert(ptx.find("ret;"), "mov.u64 %offset, %gridid; ");
}

// Makes `ptx` the bench's kernel. Its launches on `closed` cannot end until the gate is destroyed.
struct Gate {
  Gate(Workbench& bench, const std::string& ptx) : words(bench.pinned_words()) {
    *words = {};
    closed.address = reinterpret_cast<CUdeviceptr>(words);
    CUmodule module = nullptr;
    CHECK(cuModuleLoadData(&module, ptx.c_str()));
    bench.at_end([module] { return cuModuleUnload(module); });
    CHECK(cuModuleGetFunction(&bench.function, module, "wait_for_word"));
  }
  ~Gate() { std::atomic_ref(words->front()).store(1); }

  Words* words;
  Buffer closed;
};

// A scenario takes a second workspace if a failure puts off loading a companion until a job holds the first.
void hold_two_workspaces(Workbench& bench) {
  Buffer open = bench.buffer();
  CUstream first = bench.stream(), second = bench.stream();
  Gate gate(bench, kWaitingPtx);
  bench.launch(gate.closed, kBrief, first);
  bench.launch(open, kBrief, second);
  CHECK(cuStreamSynchronize(second));
}

// An unsliced launch holds two events until it is seen to end. No run of a scenario makes this many launches.
void hold_timing_events(Workbench& bench) {
  Gate gate(bench, unsliceable(kWaitingPtx));
  for (int launches = 0; launches < 32; ++launches) bench.launch(gate.closed, kBrief);
}

// A context that has had a fault fails every call, and a sound one fails at most one.
void reset_faulted_contexts() {
  int count = 0;
  cuDeviceGetCount(&count);
  for (CUdevice device = 0; device < count; ++device) {
    CUcontext context = nullptr;
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
    if (cuCtxSynchronize() == CUDA_ERROR_LAUNCH_FAILED) cuDevicePrimaryCtxReset(device);
  }
}

using Scenario = void (*)(Workbench&);

bool attempt(Scenario scenario, const std::string& ptx) {
  try {
    CHECK(cuInit(0));
    Workbench bench(0, ptx);
    bench.open();
    scenario(bench);
    return true;
  } catch (const CallFailed& failure) {
    std::fprintf(stderr, "guest: %s failed with %d\n", failure.call, failure.status);
    reset_faulted_contexts();
    return false;
  }
}

bool succeeds(Scenario scenario, const std::string& ptx) {
  for (int tries = 0; tries < 2; ++tries) {
    if (attempt(scenario, ptx)) return true;
  }
  return false;
}

// The scenario comes first, since one that resets the context empties its pools.
bool fill_pools(Scenario scenario) {
  return succeeds(scenario, kPtx) && succeeds(scenario, unsliceable(kPtx)) &&
         succeeds(hold_two_workspaces, kPtx) && succeeds(hold_timing_events, kPtx);
}

}  // namespace
}  // namespace faults

int main(int count, char** arguments) {
  using namespace faults;
  const std::map<std::string, Scenario> scenarios = {
      {"sliced", sliced}, {"held_work", held_work}, {"two_streams", two_streams},
      {"chain", chain},   {"graph", graph},         {"library_job", library_job},
      {"unload", unload}, {"reset", reset},         {"two_gpus", two_gpus}};
  const auto found = scenarios.find(count > 1 ? arguments[1] : "");
  if (found == scenarios.end()) return 2;
  const Scenario scenario = found->second;
  if (!succeeds(scenario, kPtx)) return 3;
  if (count == 3 && !fill_pools(scenario)) return 3;
  std::puts("right");
}
