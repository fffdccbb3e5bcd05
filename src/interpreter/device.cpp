#include "interpreter/device.h"

#include <algorithm>
#include <cstdio>
#include <thread>
#include <utility>

#include "interpreter/address_map.h"
#include "interpreter/grid_runner.h"
#include "interpreter/layout.h"
#include "interpreter/symbols.h"

namespace longhaul::interpreter {
namespace {

std::string shape_text(const Dim3& shape) { return fmt::format("{}x{}x{}", shape[0], shape[1], shape[2]); }

bool fits(const Dim3& shape, const Dim3& most) {
  return std::equal(shape.begin(), shape.end(), most.begin(),
                    [](std::uint32_t size, std::uint32_t limit) { return size >= 1 && size <= limit; });
}

std::optional<std::string> shape_problem(const KernelFacts& facts, const Launch& launch,
                                         const Limits& limits) {
  if (!fits(launch.grid, limits.grid)) {
    return fmt::format("the grid is {}; it must be from 1x1x1 to {}", shape_text(launch.grid),
                       shape_text(limits.grid));
  }
  const std::uint32_t most_threads = std::min(limits.threads_per_block, facts.max_threads_per_block);
  if (!fits(launch.block, limits.block) ||
      launch.block[0] * launch.block[1] * launch.block[2] > most_threads) {
    return fmt::format("the block is {}; it must fit in {} and have 1 to {} threads",
                       shape_text(launch.block), shape_text(limits.block), most_threads);
  }
  if (facts.required_block && launch.block != *facts.required_block) {
    return fmt::format("the block is {}; the kernel requires {}", shape_text(launch.block),
                       shape_text(*facts.required_block));
  }
  return std::nullopt;
}

std::optional<std::string> memory_problem(const KernelFacts& facts, const Launch& launch,
                                          const Limits& limits) {
  if (const std::uint64_t shared = facts.static_shared_bytes + launch.dynamic_shared_bytes;
      shared > limits.shared_bytes_per_block) {
    return fmt::format("it needs {} bytes of shared memory; the limit is {}", shared,
                       limits.shared_bytes_per_block);
  }
  if (facts.local_bytes > limits.local_bytes_per_thread) {
    return fmt::format("it needs {} bytes of local memory; the limit is {}", facts.local_bytes,
                       limits.local_bytes_per_thread);
  }
  if (facts.parameter_bytes > limits.parameter_bytes) {
    return fmt::format("it has {} bytes of parameters; the limit is {}", facts.parameter_bytes,
                       limits.parameter_bytes);
  }
  if (launch.parameters.size() < facts.parameter_bytes) {
    return fmt::format("it has {} bytes of parameters, but got {}", facts.parameter_bytes,
                       launch.parameters.size());
  }
  return std::nullopt;
}

std::uint32_t worker_count(const DeviceOptions& options) {
  if (options.seed && options.clock == ClockKind::Virtual) return 1;
  static const std::uint32_t kCores = std::max(std::thread::hardware_concurrency(), 1U);
  return options.worker_threads != 0 ? options.worker_threads : kCores;
}

}  // namespace

Device::Device(DeviceOptions options)
    : options_(std::move(options)),
      memory_(options_.limits.memory_bytes),
      virtual_now_(options_.virtual_start_ns) {}

Result<std::unique_ptr<LoadedModule>> Device::load(ptx::Module module) {
  if (module.address_size != 64) {
    return fail("the module has {}-bit addresses; build it for a 64-bit host", module.address_size);
  }
  auto loaded = std::make_unique<LoadedModule>(std::move(module), memory_);
  if (auto placed = loaded->symbols_->place_variables(loaded->source_); !placed)
    return tl::unexpected(placed.error());
  return loaded;
}

std::uint32_t Device::blocks_per_multiprocessor(const Kernel& kernel, std::uint32_t threads_per_block,
                                                std::uint64_t dynamic_shared_bytes) const {
  const Limits& most = limits();
  const std::uint64_t shared = kernel.facts().static_shared_bytes + dynamic_shared_bytes;
  if (threads_per_block == 0 ||
      threads_per_block > std::min(most.threads_per_block, kernel.facts().max_threads_per_block) ||
      std::max(shared, dynamic_shared_bytes) > most.shared_bytes_per_block) {
    return 0;
  }
  const std::uint64_t by_threads = most.threads_per_multiprocessor / align_up(threads_per_block, kWarpSize);
  const std::uint64_t by_shared = most.shared_bytes_per_multiprocessor / (kSharedBase + shared);
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(std::min(by_threads, by_shared), 1,
                                                              std::max(most.blocks_per_multiprocessor, 1U)));
}

std::uint32_t Device::resident_blocks(const Kernel& kernel, std::uint32_t threads_per_block,
                                      std::uint64_t dynamic_shared_bytes) const {
  const std::uint32_t blocks = blocks_per_multiprocessor(kernel, threads_per_block, dynamic_shared_bytes) *
                               std::max(limits().multiprocessors, 1U);
  return options_.max_resident_blocks == 0 ? blocks : std::min(blocks, options_.max_resident_blocks);
}

std::uint32_t Device::lingering_blocks(const Kernel& kernel, std::uint64_t dynamic_shared_bytes) const {
  return blocks_per_multiprocessor(kernel, 1, dynamic_shared_bytes) * std::max(limits().multiprocessors, 1U);
}

std::optional<Fault> Device::check(const Kernel& kernel, const Launch& launch) const {
  std::optional<std::string> problem = shape_problem(kernel.facts(), launch, limits());
  if (!problem) problem = memory_problem(kernel.facts(), launch, limits());
  if (!problem) return std::nullopt;
  return Fault{FaultKind::InvalidLaunch, kernel.name(), {}, {}, kernel.function().line, std::move(*problem)};
}

LaunchResult Device::launch(const Kernel& kernel, const Launch& launch) {
  if (std::optional<Fault> fault = check(kernel, launch)) return tl::unexpected(std::move(*fault));
  if (kernel.function().directive("reqnctapercluster") != nullptr ||
      kernel.function().directive("explicitcluster") != nullptr) {
    return tl::unexpected(Fault{FaultKind::Unsupported,
                                kernel.name(),
                                {},
                                {},
                                kernel.function().line,
                                "the CPU device has no thread block clusters; run this kernel on a GPU"});
  }
  const std::uint64_t number = launches_++;
  const Symbols& symbols = kernel.module().symbols();
  const std::span<const std::byte> parameters = launch.parameters.first(kernel.facts().parameter_bytes);
  const Grid grid = {.device = this,
                     .kernel = &kernel,
                     .program = &kernel.program(),
                     .launch = &launch,
                     .number = number,
                     .seed = Random(options_.seed.value_or(0), number).next(),
                     .local_limit = kernel.layout().stack_bytes + launch.stack_bytes,
                     .constants = symbols.constants,
                     .constant_bytes = symbols.constant_bytes,
                     .parameters = {parameters.begin(), parameters.end()}};
  const std::uint32_t threads = launch.block[0] * launch.block[1] * launch.block[2];
  return run_grid(grid,
                  {resident_blocks(kernel, threads, launch.dynamic_shared_bytes),
                   lingering_blocks(kernel, launch.dynamic_shared_bytes)},
                  worker_count(options_));
}

Result<std::uint64_t> Device::create_texture(const Texture& texture) {
  const auto one_two_or_four = [](std::uint32_t count) { return count == 1 || count == 2 || count == 4; };
  if (!one_two_or_four(texture.channels) || !one_two_or_four(texture.channel_bytes) ||
      (texture.channel == Texture::Channel::Float && texture.channel_bytes == 1)) {
    return fail("a texture cannot have {} channels of {} bytes", texture.channels, texture.channel_bytes);
  }
  const std::uint64_t bytes =
      (texture.height - 1) * texture.pitch + texture.width * texture.channels * texture.channel_bytes;
  if (texture.width == 0 || texture.height == 0 ||
      std::max({texture.width, texture.height, texture.pitch}) > (1U << 30) ||
      !memory_.find(texture.data, bytes)) {
    return fail("a texture of {}x{} texels at {:#x} does not lie in device memory", texture.width,
                texture.height, texture.data);
  }
  const std::scoped_lock lock(texture_mutex_);
  textures_[++last_texture_] = texture;
  return last_texture_;
}

bool Device::destroy_texture(std::uint64_t handle) {
  const std::scoped_lock lock(texture_mutex_);
  return textures_.erase(handle) != 0;
}

std::optional<Texture> Device::texture(std::uint64_t handle) const {
  const std::scoped_lock lock(texture_mutex_);
  const auto found = textures_.find(handle);
  return found == textures_.end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t Device::now() const {
  if (options_.clock == ClockKind::Virtual) return virtual_now_;
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

std::uint64_t Device::advance_clock(std::uint64_t nanoseconds) {
  return options_.clock == ClockKind::Virtual ? virtual_now_ += nanoseconds : now();
}

void Device::print(std::string_view text) {
  const std::scoped_lock lock(print_mutex_);
  if (options_.print) {
    options_.print(text);
  } else {
    std::ignore = std::fwrite(text.data(), 1, text.size(), stdout);
  }
}

}  // namespace longhaul::interpreter
