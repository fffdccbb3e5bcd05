// Tracks the variables that stay where the driver put them, because machine code refers to them. Their
// addresses differ from run to run. So each gets a *stable address*, which depends only on the order in which
// the program used its modules, and which stands for it in the digest and in a checkpoint.
//
// A checkpoint holds those that have changed since their module was first used. It cannot hold a pointer to
// one, so saved memory is searched for those.
//
// The regions of shared_memory.h move in the same way, so they are listed here too, but never saved.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "checkpoint/device/heap.h"

namespace longhaul::checkpoint {

class DriverVariables {
 public:
  enum class Kind : std::uint8_t { Writable, Literal, Shared };

  struct Variable {
    std::string name;
    Span place;
    std::uint64_t stable = 0;
    const void* owner = nullptr;  // This is its module, or the host's address of a shared region.
    Kind kind = Kind::Writable;
    std::optional<ContentHash> initial;  // A large variable has none, and is always saved.
  };

  // The device must be idle, and the variable must still have its initial value.
  Result<void> add(const driver::Driver& api, Variable variable);
  void forget(const void* owner);

  // Returns the variable that holds `address`, or null.
  const Variable* find(CUdeviceptr address) const;
  // Returns any other address unchanged.
  std::uint64_t stable_address(CUdeviceptr address) const;
  // Returns a variable that any 8 consecutive bytes point into, or null. Shared regions are large enough to
  // be hit by chance, so for them only aligned words count. `address_of` says where the byte at an offset
  // lay.
  using AddressOf = std::function<CUdeviceptr(std::uint64_t offset)>;
  const Variable* find_pointer_in(std::string_view bytes,
                                  const AddressOf& address_of = std::identity()) const;

  // Returns those that a checkpoint must hold. The device must be idle.
  Result<std::vector<const Variable*>> changed(const driver::Driver& api) const;
  std::optional<Span> place_of(std::uint64_t stable) const;

 private:
  std::map<CUdeviceptr, Variable> by_address_;
  std::uint64_t next_stable_ = Heap::kAddresses.start + Heap::kAddresses.bytes;
};

// Names a pointer to `variable` as something that checkpoints do not cover.
std::string describe_pointer_to(const DriverVariables::Variable& variable);

}  // namespace longhaul::checkpoint
