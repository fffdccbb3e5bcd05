// Checks the GPU worker against CPU threads, and prints a line for each check that fails. It runs on the CPU
// device in the tests, and on a GPU in benchmarks/ranges.py.
//
//   on_gpu SIZE FOLDER       SIZE is the number of indices in a large range, and the steps in a slow element.
//                            It must exceed the number of threads that the GPU runs at once.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <longhaul/ranges.hpp>
#include <string>
#include <thread>

#include "../reference.h"

using namespace longhaul;

int failures = 0;
#define CHECK(...) \
  if (!(__VA_ARGS__)) ++failures, std::printf("line %d: %s\n", __LINE__, #__VA_ARGS__)

constexpr Index kTwoTo64 = Index::of(1, 0);

RangeProgress last;

RangeOptions on(Where where) {
  RangeOptions options;
  options.where = where;
  options.progress_period = Seconds(0);
  options.on_progress = [](const RangeProgress& progress) { last = progress; };
  options.on_warning = [](const std::string& line) { throw std::runtime_error(line); };
  return options;
}

template <class Action>
longhaul_status status_of(const Action& action) {
  try {
    action();
    return LONGHAUL_OK;
  } catch (const Exception& error) {
    return error.status();
  }
}

// True for about one index in `rarity`, after some `steps` for the index `slow`.
struct IsRare {
  std::uint64_t rarity;
  std::uint64_t slow = ~0ULL;
  std::uint64_t steps = 0;
  bool gpu_is_wrong = false;

  __host__ __device__ bool operator()(Index index) const {
#ifdef __CUDA_ARCH__
    if (gpu_is_wrong) return true;
#endif
    std::uint64_t bits = reference::scramble(index);
    for (std::uint64_t step = index == slow ? steps : 0; step > 0; --step) bits = reference::scramble(bits);
    return bits <= ~0ULL / rarity;
  }
};

// Has padding, and more than one word.
struct Record {
  std::uint64_t kneaded;
  std::uint8_t count;

  bool operator==(const Record& other) const { return kneaded == other.kneaded && count == other.count; }
};

// Calls `action` while another thread's range keeps the GPU busy.
template <class Action>
void beside_a_kernel(const Action& action) {
  std::atomic<bool> stop{false};
  std::atomic<bool> is_running{false};
  RangeOptions options;
  options.slice = std::chrono::microseconds(100);
  options.stop = &stop;
  options.progress_period = std::chrono::milliseconds(50);
  options.on_progress = [&](const RangeProgress& progress) { is_running = progress.slices > 0; };
  longhaul_status status = LONGHAUL_OK;
  std::thread other([&] { status = status_of([&] { count_if({0, 1}, IsRare{2, 0, ~0ULL}, options); }); });
  for (int naps = 0; !is_running && naps < 100000; ++naps)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  action();
  stop = true;
  other.join();
  CHECK(is_running && status == LONGHAUL_ERROR_INTERRUPTED);
}

void reduce_over_the_same_tree(std::uint64_t size) {
  // On some devices the host may not read this while a kernel runs. The reduction with `init` leaves it
  // alone.
  int* zero = nullptr;
  CHECK(cudaMallocManaged(&zero, sizeof *zero) == cudaSuccess);
  *zero = 0;
  const auto record = [] __host__ __device__(std::uint64_t i) { return Record{reference::scramble(i), 1}; };
  const auto knead = [zero] __host__ __device__(Record a, Record b) {
    const int count = a.count + b.count + (a.kneaded != 0 ? *zero : 0);
    return Record{reference::Knead()(a.kneaded, b.kneaded), static_cast<std::uint8_t>(count)};
  };
  RangeOptions reading = on(Where::Gpu);
  reading.on_progress = [zero](const RangeProgress&) { CHECK(*zero == 0); };
  const Record alone = transform_reduce({1, 40000}, Record{}, knead, record, on(Where::Threads));
  beside_a_kernel([&] { CHECK(transform_reduce({1, 40000}, Record{}, knead, record, reading) == alone); });

  RangeOptions checked = on(Where::AllGpus);
  checked.check = true;
  // Chunks grow until a thread has many indices, and there is more than one group of blocks.
  checked.slice = std::chrono::seconds(100);
  for (const Range range : {Range{6, 7}, {127, 1030}, {size / 3, size}}) {
    const Record expected = transform_reduce(range, Record{}, knead, record, on(Where::Threads));
    CHECK(transform_reduce(range, Record{}, knead, record, checked) == expected);
    CHECK(last.samples > 0 && last.done == last.total);
  }
  cudaFree(zero);
  RangeOptions sliced = on(Where::Gpu);
  sliced.slice = std::chrono::microseconds(200);
  for (const Range range : {Range{3, size / 8}, {kTwoTo64 - size / 20, kTwoTo64 + size / 30}}) {
    const double expected = transform_reduce(range, 0.0, Plus(), reference::Wobble(), on(Where::Threads));
    CHECK(transform_reduce(range, 0.0, Plus(), reference::Wobble(), on(Where::Gpu)) == expected);
    CHECK(transform_reduce(range, 0.0, Plus(), reference::Wobble(), sliced) == expected);
  }
}

void count_find_and_visit(std::uint64_t size) {
  const Range range = {kTwoTo64 - size / 9, kTwoTo64 + size / 7};
  CHECK(count_if(range, IsRare{3}) == count_if(range, IsRare{3}, on(Where::Threads)));
  CHECK(count_if({5, 5}, IsRare{1}) == 0);
  for (const std::uint64_t rarity : {std::uint64_t{5}, size / 10}) {
    const Range endless = {range.begin, kTwoTo64 * 5};
    CHECK(find_if(endless, IsRare{rarity}) == find_if(endless, IsRare{rarity}, on(Where::Threads)));
  }
  CHECK(!find_if({1, 1000}, IsRare{~0ULL}));
  const auto negative = [] __host__ __device__(std::uint64_t i) { return -static_cast<int>(i); };
  CHECK(transform_reduce({50, 999}, -1000, Max(), negative) == -50);

  constexpr std::uint64_t kCells = 5000;
  int* cells = nullptr;
  CHECK(cudaMallocManaged(&cells, kCells * sizeof(int)) == cudaSuccess);
  CHECK(cudaMemsetAsync(cells, 0, kCells * sizeof(int)) == cudaSuccess);
  const auto mark = [cells] __host__ __device__(std::uint64_t i) { ++cells[i]; };
  for_each({3, kCells - 3}, mark);
  for (std::uint64_t i = 0; i < kCells; ++i) CHECK(cells[i] == (i >= 3 && i < kCells - 3));
  RangeOptions checked;
  checked.check = true;
  CHECK(status_of([&] { for_each({0, 1}, mark, checked); }) == LONGHAUL_ERROR_INVALID);
  CHECK(status_of([&] { count_if({0, 999}, IsRare{9, 0, 0, true}, checked); }) == LONGHAUL_ERROR_MISMATCH);
  cudaFree(cells);
}

void slice_a_slow_element(std::uint64_t size) {
  RangeOptions options = on(Where::Gpu);
  options.slice = std::chrono::microseconds(50);
  // Fewer steps would not fill three slices.
  const IsRare slow = {2, 77, std::clamp<std::uint64_t>(size, 50000, 5000000)};
  const Index expected = count_if({0, 300}, slow, on(Where::Threads));
  CHECK(count_if({0, 300}, slow, options) == expected);
  CHECK(last.chunks == 1);
  CHECK(last.slices > 2);

  std::atomic<bool> stop{false};
  options.stop = &stop;
  options.on_progress = [&](const RangeProgress& progress) { stop = progress.slices > 2; };
  CHECK(status_of([&] { count_if({0, 300}, IsRare{2, 77, ~0ULL}, options); }) == LONGHAUL_ERROR_INTERRUPTED);
}

// The last element never ends on the GPU.
void resume_on_other_hardware(std::uint64_t size, const char* folder) {
  const Range range = {0, size};
  RangeOptions options = on(Where::Gpu);
  options.checkpoint = folder;
  options.name = "rare";
  options.slice = std::chrono::microseconds(500);
  options.trust_name = true;
  std::atomic<bool> stop{false};
  options.stop = &stop;
  options.on_progress = [&](const RangeProgress& progress) { last = progress, stop = progress.done > 0; };
  CHECK(status_of([&] { count_if(range, IsRare{3, size - 1, ~0ULL}, options); }) ==
        LONGHAUL_ERROR_INTERRUPTED);
  const Index saved = last.saved;
  const Index expected = count_if(range, IsRare{3}, on(Where::Threads));
  options.where = Where::Threads;
  options.stop = nullptr;
  CHECK(count_if(range, IsRare{3}, options) == expected);
  CHECK(saved > 0 && last.resumed == saved);
}

// A table says which remainders count. The last element never ends while `is_stuck` is set.
struct IsListed {
  char shift;  // Padding follows.
  const int* table;
  const volatile int* is_stuck;
  std::uint64_t last;

  __host__ __device__ bool operator()(std::uint64_t n) const {
    while (n == last && *is_stuck != 0) {
    }
    return table[(n + shift) % 2] != 0;
  }
};

void resume_only_with_the_same_data(std::uint64_t size, const char* folder) {
  const Range range = {0, size / 2 * 2};
  int* memory = nullptr;
  const int values[] = {1, 0, 1, 0, 1, 1};
  CHECK(cudaMalloc(&memory, sizeof values) == cudaSuccess);
  CHECK(cudaMemcpy(memory, values, sizeof values, cudaMemcpyHostToDevice) == cudaSuccess);
  const auto listed = [&](int table, int is_stuck) {
    return IsListed{0, memory + table, memory + is_stuck, size / 2 * 2 - 1};
  };
  RangeOptions options = on(Where::Gpu);
  options.checkpoint = folder;
  options.name = "listed";
  options.slice = std::chrono::microseconds(500);
  int warnings = 0;
  options.on_warning = [&](const std::string&) { ++warnings; };
  RangeOptions stopped = options;
  std::atomic<bool> stop{false};
  stopped.stop = &stop;
  stopped.on_progress = [&](const RangeProgress& progress) { stop = progress.done > 0; };
  CHECK(status_of([&] { count_if(range, listed(0, 0), stopped); }) == LONGHAUL_ERROR_INTERRUPTED);
  CHECK(count_if(range, listed(4, 1), options) == range.end && last.resumed == 0 && warnings == 1);
  CHECK(count_if(range, listed(2, 1), options) == size / 2 && last.resumed > 0 && warnings == 1);
  cudaFree(memory);
}

// On some devices the host may not read managed memory while a kernel runs.
void check_managed_memory(std::uint64_t size) {
  int* table = nullptr;
  CHECK(cudaMallocManaged(&table, 2 * sizeof(int)) == cudaSuccess);
  table[0] = 1, table[1] = 0;
  RangeOptions options = on(Where::Gpu);
  options.check = true;
  options.slice = std::chrono::microseconds(200);
  CHECK(count_if({0, size / 2 * 2}, IsListed{0, table, table + 1, 0}, options) == size / 2);
  CHECK(last.samples > 0 && last.chunks > 1 && table[0] == 1);
  cudaFree(table);
}

int main(int, char** argv) {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  const std::uint64_t size = std::stoull(argv[1]);
  reduce_over_the_same_tree(size);
  count_find_and_visit(size);
  slice_a_slow_element(size);
  resume_on_other_hardware(size, argv[2]);
  resume_only_with_the_same_data(size, argv[2]);
  check_managed_memory(size);
  std::printf("%d failures\n", failures);
  return failures == 0 ? 0 : 1;
}
