// Where each state space lies. The spaces start away from zero and from each other, so that a null pointer or
// an address of the wrong space faults.
#pragma once

#include <cstdint>

#include "interpreter/memory.h"
#include "ptx/types.h"

namespace longhaul::interpreter {

// Stands for "no state space" in an address.
constexpr ptx::Space kGeneric = ptx::Space::Reg;

// Addresses within a space, which are 32 bits wide. Constants start at 0.
constexpr Address kParameterBase = 0x200;
constexpr Address kSharedBase = 0x400;
constexpr Address kLocalBase = 0xF0'0000;  // A device function's `.param` variables are local too.

// The generic windows lie above any address that the host hands out.
constexpr Address kWindowMask = 0xFFFF'FFFF;
constexpr Address kSharedWindow = Address{1} << 48;
constexpr Address kLocalWindow = kSharedWindow + (Address{1} << 32);

constexpr Address parameter_window(std::uint64_t launch_number) {
  return (Address{1} << 49) + ((launch_number & kWindowMask) << 16);
}

constexpr bool in_window(Address address, Address window) { return (address & ~kWindowMask) == window; }

constexpr std::uint64_t align_up(std::uint64_t value, std::uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace longhaul::interpreter
