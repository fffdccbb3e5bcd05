#include "checkpoint/device/device_state.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "driver/context_id.h"
#include "run_folder/settings.h"

namespace longhaul::checkpoint {
namespace {

std::string name_of_device(const runtime::Context& context) {
  CUdevice device = 0;
  std::array<char, 256> name{};
  context.api.cuCtxGetDevice(&device);
  context.api.cuDeviceGetName(name.data(), name.size() - 1, device);
  return fmt::format("{} with {} multiprocessors", name.data(), context.limits.multiprocessors);
}

}  // namespace

unsigned long long id_of_context(const driver::Driver& api, CUcontext context) {
  unsigned long long id = 0;
  return context && driver::context_id(api, context, id) == CUDA_SUCCESS ? id + 1 : 0;
}

Result<void> DeviceState::open(const driver::Driver& api, CUcontext current, Rules rules) {
  const run_folder::Settings settings = run_folder::Settings::from_environment();
  auto inspected = runtime::Context::inspect(api, current, settings);
  if (!inspected) return tl::unexpected(inspected.error());
  if (auto opened = heap.open(); !opened) return opened;
  context = std::move(*inspected);
  context_id = id_of_context(api, current);
  name = name_of_device(*context);
  is_simulated = settings.cpu_device;
  slice_length = settings.slicing.length;
  modules.open(context, rules, is_simulated);
  CUdevice device = 0;
  int reaches_pageable = 1;
  api.cuCtxGetDevice(&device);
  api.cuDeviceGetAttribute(&reaches_pageable, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
  host_memory.open(api, reaches_pageable != 0);
  return {};
}

void DeviceState::forget_region(const void* start) {
  host_memory.remove(start);
  shared_memory.remove(start);
  modules.variables().forget(start);
}

void DeviceState::close() {
  context.reset();
  modules.forget_all();
  heap.clear();
  host_memory = {};
  shared_memory = {};
  events.clear();
  has_callback_pending = has_steps = false;
}

}  // namespace longhaul::checkpoint
