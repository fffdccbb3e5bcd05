#include "interpreter/context.h"

#include <algorithm>
#include <span>
#include <utility>

namespace longhaul::interpreter {
namespace {

std::byte* within(std::span<std::byte> space, Address offset, std::uint32_t bytes) {
  return offset < space.size() && bytes <= space.size() - offset ? &space[offset] : nullptr;
}

std::span<std::byte> parameters_of(const Grid& grid) {
  return {host_pointer(address_of(grid.parameters.data())), grid.parameters.size()};
}

bool is_barred(const Grid& grid, const Region& region) {
  return std::ranges::find(grid.launch->barred, region.base) != grid.launch->barred.end();
}

}  // namespace

std::byte* Context::locate(ptx::Space space, Address address, std::uint32_t bytes, unsigned lane,
                           Access access) {
  if ((address & (bytes - 1)) != 0) bad_access(FaultKind::Misaligned, space, address, bytes, lane, access);
  std::byte* found = find_in(space, address, bytes, lane, access);
  if (found == nullptr) bad_access(FaultKind::OutOfBounds, space, address, bytes, lane, access);
  return found;
}

std::byte* Context::find_in(ptx::Space space, Address address, std::uint32_t bytes, unsigned lane,
                            Access access) {
  using ptx::Space;
  const Address low = address & kWindowMask;
  if (space == Space::Shared || (space == kGeneric && in_window(address, kSharedWindow))) {
    return low < kSharedBase ? within(block->reserved_shared, low, bytes)
                             : within(block->shared, low - kSharedBase, bytes);
  }
  if (space == Space::Local || (space == kGeneric && in_window(address, kLocalWindow)) ||
      (space == Space::Param && low >= kLocalBase)) {
    return within(thread(lane).local, low - kLocalBase, bytes);
  }
  if (space == Space::Global || space == kGeneric) return find_global(address, bytes, access);
  if (access == Access::Write) return nullptr;
  if (space == Space::Const) return within({host_pointer(grid->constants), grid->constant_bytes}, low, bytes);
  return within(parameters_of(*grid), low - kParameterBase, bytes);
}

std::byte* Context::find_global(Address address, std::uint32_t bytes, Access access) {
  const auto checked = [&](const Region& region) {
    const bool refused = access == Access::Write && region.kind == RegionKind::Constants;
    return refused ? nullptr : host_pointer(address + region.mirror_offset);
  };
  for (const Region& region : recent_regions_) {
    if (region.contains(address, bytes)) return checked(region);
  }
  const Address offset = address - parameter_window(grid->number) - kParameterBase;
  if (std::byte* parameter = within(parameters_of(*grid), offset, bytes)) {
    return access == Access::Read ? parameter : nullptr;
  }
  std::optional<Region> region = device().memory().find(address, bytes);
  if (!region || is_barred(*grid, *region)) return nullptr;
  return checked(recent_regions_[next_region_++ % recent_regions_.size()] = std::move(*region));
}

void Context::forget_freed_regions() {
  const std::uint64_t generation = device().memory().generation();
  if (std::exchange(generation_, generation) != generation) recent_regions_ = {};
}

void Context::bad_access(FaultKind kind, ptx::Space space, Address address, std::uint32_t bytes,
                         unsigned lane, Access access) const {
  const bool wide = space == kGeneric || space == ptx::Space::Global;
  std::string detail = fmt::format(
      "{} of {} bytes at {} address {:#x}", access == Access::Read ? "read" : "write", bytes,
      space == kGeneric ? "generic" : ptx::name_of(space), wide ? address : address & kWindowMask);
  if (kind == FaultKind::OutOfBounds && (space == ptx::Space::Shared || in_window(address, kSharedWindow))) {
    detail += fmt::format("; the block has {} bytes from {:#x}", block->shared.size(), kSharedBase);
  }
  if (const auto region = device().memory().find(address); wide && region && is_barred(*grid, *region)) {
    detail += "; that memory belongs to another GPU, or is attached to the host or to another stream";
  }
  fault(kind, lane, std::move(detail));
}

Address Context::grow_stack(unsigned lane, std::uint64_t bytes, std::uint64_t alignment) const {
  std::vector<std::byte>& local = thread(lane).local;
  const std::size_t top = local.size();
  const std::uint64_t start = align_up(top, alignment);
  if (bytes > grid->local_limit || start + bytes > grid->local_limit) {
    fault(FaultKind::StackOverflow, lane,
          fmt::format("{} more bytes at call depth {} pass the limit of {}; raise the stack size", bytes,
                      thread(lane).frames.size(), grid->local_limit));
  }
  local.resize(start + bytes);
  block->random.poison(std::span(local).subspan(top));
  return kLocalBase + start;
}

std::uint64_t Context::now() {
  const std::uint64_t executed = warp_instructions - std::exchange(clocked_instructions_, warp_instructions);
  return device().advance_clock(executed * device().options().virtual_ns_per_instruction);
}

void Context::fault(FaultKind kind, unsigned lane, std::string detail) const {
  fault(kind, lane, *op, std::move(detail));
}

void Context::fault(FaultKind kind, unsigned lane, const Op& blamed, std::string detail) const {
  throw FaultSignal{{kind, grid->kernel->name(), unflatten(block->index, grid->launch->grid),
                     unflatten(warp->index * kWarpSize + lane, grid->launch->block), blamed.line,
                     std::move(detail)}};
}

}  // namespace longhaul::interpreter
