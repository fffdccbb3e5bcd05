#include "checkpoint/device/driver_variables.h"

#include <cstring>
#include <iterator>
#include <utility>

#include "base/demangle.h"

namespace longhaul::checkpoint {
namespace {

constexpr std::uint64_t kLargestCompared = 1 << 20;

Result<ContentHash> hash_on_device(const driver::Driver& api, Span place) {
  std::string bytes(place.bytes, '\0');
  return api.check(api.cuMemcpyDtoH_v2(bytes.data(), place.start, place.bytes), "reading a variable")
      .map([&] { return hash_bytes(bytes); });
}

}  // namespace

Result<void> DriverVariables::add(const driver::Driver& api, Variable variable) {
  if (variable.kind == Kind::Writable && variable.place.bytes <= kLargestCompared) {
    const auto hash = hash_on_device(api, variable.place);
    if (!hash) return tl::unexpected(hash.error());
    variable.initial = *hash;
  }
  variable.stable = std::exchange(next_stable_, next_stable_ + variable.place.bytes);
  const CUdeviceptr start = variable.place.start;
  by_address_[start] = std::move(variable);
  return {};
}

void DriverVariables::forget(const void* owner) {
  std::erase_if(by_address_, [&](const auto& entry) { return entry.second.owner == owner; });
}

const DriverVariables::Variable* DriverVariables::find(CUdeviceptr address) const {
  const auto after = by_address_.upper_bound(address);
  if (after == by_address_.begin()) return nullptr;
  const Variable& variable = std::prev(after)->second;
  return variable.place.contains(address) ? &variable : nullptr;
}

std::uint64_t DriverVariables::stable_address(CUdeviceptr address) const {
  const Variable* variable = find(address);
  return variable ? variable->stable + (address - variable->place.start) : address;
}

const DriverVariables::Variable* DriverVariables::find_pointer_in(std::string_view bytes,
                                                                  const AddressOf& address_of) const {
  if (by_address_.empty()) return nullptr;
  const CUdeviceptr lowest = by_address_.begin()->first;
  const Span last = by_address_.rbegin()->second.place;
  const std::uint64_t range = last.start + last.bytes - lowest;
  std::uint64_t word = 0;
  for (std::size_t at = 0; at + sizeof word <= bytes.size(); ++at) {
    std::memcpy(&word, &bytes[at], sizeof word);
    if (word - lowest >= range) continue;
    const Variable* variable = find(word);
    if (variable && (variable->kind != Kind::Shared || address_of(at) % sizeof word == 0)) return variable;
  }
  return nullptr;
}

Result<std::vector<const DriverVariables::Variable*>> DriverVariables::changed(
    const driver::Driver& api) const {
  std::vector<const Variable*> found;
  for (const auto& [address, variable] : by_address_) {
    if (variable.kind != Kind::Writable) continue;
    if (variable.initial) {
      const auto hash = hash_on_device(api, variable.place);
      if (!hash) return tl::unexpected(hash.error());
      if (*hash == *variable.initial) continue;
    }
    found.push_back(&variable);
  }
  return found;
}

std::optional<Span> DriverVariables::place_of(std::uint64_t stable) const {
  for (const auto& [address, variable] : by_address_) {
    if (variable.stable == stable) return variable.place;
  }
  return std::nullopt;
}

std::string describe_pointer_to(const DriverVariables::Variable& variable) {
  if (variable.kind == DriverVariables::Kind::Shared)
    return "a pointer in device memory to managed or mapped memory";
  return fmt::format("a pointer in device memory to {}, whose module has no PTX", short_name(variable.name));
}

}  // namespace longhaul::checkpoint
