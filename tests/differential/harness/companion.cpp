#include "differential/harness/companion.h"

#include <algorithm>
#include <cstring>

#include "ptx/printer.h"

namespace longhaul::differential {
namespace {

// After the arena, where a GPU would not notice an overrun.
constexpr std::size_t kGuardBytes = 256;

Result<DeviceRange> require_variable(Executor& executor, ModuleId module, const std::string& name) {
  if (const std::optional<DeviceRange> range = executor.variable(module, name)) return *range;
  return fail("a module lacks the variable {}, which the manifest names", name);
}

Result<std::uint64_t> read_pointer(Executor& executor, std::uint64_t address) {
  return executor.read({address, sizeof address}).map([](const std::vector<std::byte>& bytes) {
    std::uint64_t pointer = 0;
    std::memcpy(&pointer, bytes.data(), sizeof pointer);
    return pointer;
  });
}

// Finds what the original's names stand for.
class Resolver {
 public:
  explicit Resolver(const Original& original) : original_(original), executor_(original.executor()) {}

  Result<std::uint64_t> value_of(const slicing::Binding& binding) {
    const bool is_variable = binding.kind == slicing::Binding::Kind::Variable;
    if (!is_variable && binding.holder.empty()) {
      if (executor_.assembles()) return fail("no machine code tells the pointer to {}", binding.name);
      return 8 * (std::uint64_t{binding.mention} + 1);
    }
    const auto module = binding.holder_may_change ? untouched_module() : original_.module();
    DIFFERENTIAL_TRY(module);
    const auto range = require_variable(executor_, *module, is_variable ? binding.name : binding.holder);
    DIFFERENTIAL_TRY(range);
    if (is_variable) return range->address;
    return read_pointer(executor_, range->address + binding.holder_offset);
  }

 private:
  Result<ModuleId> untouched_module() {
    if (!untouched_) untouched_ = executor_.load(original_.subject().ptx);
    return *untouched_;
  }

  const Original& original_;
  Executor& executor_;
  std::optional<Result<ModuleId>> untouched_;
};

}  // namespace

Result<Companion> Companion::load(const Original& original, const rewrite::RewrittenKernel& rewritten) {
  // A cached manifest takes the same way.
  auto manifest = slicing::manifest_from_json(slicing::to_json(rewritten.manifest));
  DIFFERENTIAL_TRY(manifest);
  Companion companion(original, std::move(*manifest));
  const auto module = original.executor().load(ptx::print(rewritten.module));
  if (!module) return fail("the companion does not load: {}", module.error().message);
  companion.module_ = *module;

  KernelLaunch launch = original.launch();
  launch.shared_bytes = std::max(launch.shared_bytes, companion.manifest_.least_dynamic_shared_bytes);
  const auto fit = original.executor().fit(*module, launch);
  DIFFERENTIAL_TRY(fit);
  if (fit->resident_blocks == 0) return fail("not one block of the companion fits on the device");
  companion.fit_ = *fit;
  DIFFERENTIAL_TRY(companion.fill_bindings());
  return companion;
}

Result<void> Companion::fill_bindings() const {
  if (manifest_.bindings.empty()) return {};
  Resolver resolver(*original_);
  std::vector<std::uint64_t> values;
  for (const slicing::Binding& binding : manifest_.bindings) {
    const auto value = resolver.value_of(binding);
    DIFFERENTIAL_TRY(value);
    values.push_back(*value);
  }
  const auto table = require_variable(original_->executor(), module_, std::string(slicing::kBindingTable));
  DIFFERENTIAL_TRY(table);
  return original_->executor().write(table->address, std::as_bytes(std::span(values)));
}

Result<void> Companion::mirror_constants() const {
  Executor& executor = original_->executor();
  for (const slicing::MirroredConstant& constant : manifest_.constants) {
    const auto from = require_variable(executor, original_->module(), constant.name);
    DIFFERENTIAL_TRY(from);
    const auto to = require_variable(executor, module_, constant.name);
    DIFFERENTIAL_TRY(to);
    const auto bytes = executor.read({from->address, constant.bytes});
    DIFFERENTIAL_TRY(bytes);
    DIFFERENTIAL_TRY(executor.write(to->address, *bytes));
  }
  return {};
}

slicing::JobShape Companion::shape(const Dim3& grid) const {
  return {.grid = grid,
          .block = original_->launch().block,
          .dynamic_shared_bytes = original_->launch().shared_bytes,
          .resident_blocks = std::max(fit_.resident_blocks, original_->fit().resident_blocks),
          .lingering_blocks = fit_.lingering_blocks,
          .multiprocessors = fit_.multiprocessors,
          .cooperative = original_->launch().cooperative};
}

Result<void> Companion::launch(slicing::SliceLaunch slice) const {
  KernelLaunch launch = {.grid = {slice.blocks, 1, 1},
                         .block = original_->launch().block,
                         .shared_bytes = slice.dynamic_shared_bytes,
                         .parameters = std::move(slice.parameters),
                         .parameter_offsets = original_->launch().parameter_offsets};
  launch.parameter_offsets.push_back(slice.added_parameter);
  return original_->executor().launch(module_, launch);
}

// If that leaves the job unfinished, chains two more launches of it behind, which must do nothing.
Result<void> Companion::run_chained_slice(slicing::SlicePlan& plan, std::uint64_t arena,
                                          std::chrono::nanoseconds length) const {
  constexpr std::size_t kBytes = slicing::kStatusBytes;
  Executor& executor = original_->executor();
  const auto cells = executor.allocate(3 * kBytes);
  DIFFERENTIAL_TRY(cells);
  DIFFERENTIAL_TRY(executor.fill(*cells, 0));
  slicing::SlicePlan follower = plan;
  slicing::PreviousSlice link;
  DIFFERENTIAL_TRY(launch(plan.next_in_chain(arena, length, cells->address, link)));
  const auto status = executor.read({cells->address, kBytes});
  DIFFERENTIAL_TRY(status);
  DIFFERENTIAL_TRY(plan.absorb(std::span(*status).first<kBytes>()));
  if (plan.finished()) return {};
  for (const std::uint64_t cell : {cells->address + kBytes, cells->address + (2 * kBytes)}) {
    DIFFERENTIAL_TRY(launch(follower.next_in_chain(arena, length, cell, link)));
    const auto after = executor.read({cell, kBytes});
    DIFFERENTIAL_TRY(after);
    if (!slicing::ChainedStatus::read(std::span(*after).first<kBytes>()).skipped)
      return fail("a chained launch ran behind an unfinished job");
  }
  return {};
}

Result<void> Companion::run_slice(slicing::SlicePlan& plan, std::uint64_t arena,
                                  std::chrono::nanoseconds length) const {
  Executor& executor = original_->executor();
  slicing::SliceLaunch slice = plan.next(arena, length);
  DIFFERENTIAL_TRY(slice.upload.empty() ? executor.fill({arena, slice.zeroed_bytes}, 0)
                                        : executor.write(arena, slice.upload));
  DIFFERENTIAL_TRY(launch(std::move(slice)));
  const auto status = executor.read({arena, slicing::kStatusBytes});
  DIFFERENTIAL_TRY(status);
  return plan.absorb(std::span(*status).first<slicing::kStatusBytes>());
}

Result<SlicedRun> Companion::run(const Dim3& grid,
                                 const std::function<std::chrono::nanoseconds()>& next_length,
                                 std::uint8_t garbage) const {
  Executor& executor = original_->executor();
  slicing::SlicePlan plan(manifest_, shape(grid), original_->launch().parameters);
  const auto arena = executor.allocate(plan.arena_bytes() + kGuardBytes);
  DIFFERENTIAL_TRY(arena);
  DIFFERENTIAL_TRY(executor.fill(*arena, garbage));
  DIFFERENTIAL_TRY(original_->reset());
  DIFFERENTIAL_TRY(mirror_constants());

  std::uint64_t slices = 0;
  while (!plan.finished()) {
    if (++slices > kMostSlices) return fail("livelock: the job is unfinished after {} slices", kMostSlices);
    const std::chrono::nanoseconds length = next_length();
    const bool chained = garbage > 0x7F && plan.can_chain(length);  // Half of the jobs that can be.
    const auto ran =
        chained ? run_chained_slice(plan, arena->address, length) : run_slice(plan, arena->address, length);
    if (!ran) return fail("slice {}: {}", slices, ran.error().message);
  }

  const auto guard = executor.read({arena->address + plan.arena_bytes(), kGuardBytes});
  DIFFERENTIAL_TRY(guard);
  if (*guard != std::vector(kGuardBytes, std::byte{garbage})) return fail("the job wrote beyond its arena");
  auto output = original_->output();
  DIFFERENTIAL_TRY(output);
  return SlicedRun{std::move(*output), slices, plan.suspensions()};
}

}  // namespace longhaul::differential
