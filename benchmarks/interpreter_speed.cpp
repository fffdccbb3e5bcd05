// Thread-instructions a second of CPU time, on one core, for the kernel of workloads/mandelbrot.cu.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <span>

#include "interpreter/device.h"
#include "platform/file.h"
#include "ptx/parser.h"

namespace longhaul::interpreter {
namespace {

struct MandelbrotParameters {
  Address times;
  Address orbit_sums;
  std::uint32_t side;
  std::uint32_t iterations;
};

void mandelbrot(benchmark::State& state, std::uint32_t side, std::optional<std::uint64_t> seed) {
  const auto source = platform::read_file(LONGHAUL_MANDELBROT_PTX, 1 << 20).and_then(ptx::parse);
  if (!source) {
    state.SkipWithError(source.error().message.c_str());
    return;
  }
  Device device({.seed = seed, .worker_threads = 1});
  const std::unique_ptr<LoadedModule> module = device.load(*source).value();
  const MandelbrotParameters parameters = {device.memory().allocate(side * side * sizeof(int)).value(),
                                           device.memory().allocate(side * side * sizeof(double)).value(),
                                           side, 1000};
  const std::uint32_t tiles = (side + 15) / 16;
  const Launch launch = {.grid = {tiles, tiles, 1},
                         .block = {16, 16, 1},
                         .parameters = std::as_bytes(std::span(&parameters, 1))};
  double executed = 0;
  while (state.KeepRunning()) {
    executed +=
        static_cast<double>(device.launch(*module->kernels().front(), launch).value().thread_instructions);
  }
  state.counters["thread_instructions"] = benchmark::Counter(executed, benchmark::Counter::kIsRate);
}

BENCHMARK_CAPTURE(mandelbrot, in_turns, 128, std::nullopt)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(mandelbrot, random_schedule, 128, 1)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(mandelbrot, one_thread, 1, std::nullopt)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace longhaul::interpreter

BENCHMARK_MAIN();
