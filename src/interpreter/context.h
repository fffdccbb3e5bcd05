#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "interpreter/address_map.h"
#include "interpreter/state.h"

namespace longhaul::interpreter {

enum class Access : std::uint8_t { Read, Write };

// Unwinds from a handler to its worker, and never further.
struct FaultSignal {
  Fault fault;
};

// One worker's view of the machine: what a handler works with.
class Context {
 public:
  explicit Context(const Grid& launched) : grid(&launched) {}

  const Grid* grid;
  Block* block = nullptr;
  Warp* warp = nullptr;
  const Op* op = nullptr;
  std::uint64_t warp_instructions = 0;
  std::uint64_t thread_instructions = 0;

  const Program& program() const { return *grid->program; }
  Device& device() const { return *grid->device; }
  std::uint64_t* row(Row index) const { return &warp->cell(index, 0); }
  std::uint64_t& cell(Row index, unsigned lane) const { return warp->cell(index, lane); }
  Thread& thread(unsigned lane) const { return warp->threads[lane]; }
  // Where a waiting lane waits.
  const Op& awaited_op(const Warp& waiting, unsigned lane) const {
    return program().code[waiting.pc[lane] - 1];
  }

  // The host's copy of `bytes` bytes, which must be a power of two and aligned. Faults on a bad address.
  std::byte* locate(ptx::Space space, Address address, std::uint32_t bytes, unsigned lane, Access access);
  // At the Op's own address operand.
  std::byte* locate(const Op& access_op, std::uint32_t bytes, unsigned lane, Access access) {
    return locate(access_op.space, cell(access_op.a, lane) + access_op.offset, bytes, lane, access);
  }
  void forget_freed_regions();

  // Pushes poison onto a lane's stack and returns its local address.
  Address grow_stack(unsigned lane, std::uint64_t bytes, std::uint64_t alignment) const;

  // Also charges the virtual clock with the instructions that have run since the last call.
  std::uint64_t now();

  // Blames the current Op, or the line of another.
  [[noreturn]] void fault(FaultKind kind, unsigned lane, std::string detail) const;
  [[noreturn]] void fault(FaultKind kind, unsigned lane, const Op& blamed, std::string detail) const;

 private:
  std::byte* find_in(ptx::Space space, Address address, std::uint32_t bytes, unsigned lane, Access access);
  std::byte* find_global(Address address, std::uint32_t bytes, Access access);
  [[noreturn]] void bad_access(FaultKind kind, ptx::Space space, Address address, std::uint32_t bytes,
                               unsigned lane, Access access) const;

  std::array<Region, 8> recent_regions_;
  std::size_t next_region_ = 0;
  std::uint64_t generation_ = 0;
  std::uint64_t clocked_instructions_ = 0;
};

}  // namespace longhaul::interpreter
