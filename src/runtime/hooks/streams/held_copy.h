// The rules for holding an asynchronous copy, which the hooks of single and of batched copies share.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/hooks/streams/ordered.h"

namespace longhaul::runtime::hooks {

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline CUdeviceptr address_of(CUdeviceptr address) { return address; }
inline bool is_on_device(Memory memory) { return memory == Memory::Device || memory == Memory::Managed; }

// Decides about a copy whose source is not staged.
Deferral deferral_of_async(Memory to, Memory from, std::size_t bytes);
// Returns whether memory of this kind is sure to be the host's.
bool is_on_host(Memory memory);

// Describes the rows of a copy's source.
struct SourceRows {
  std::size_t bytes() const { return width * rows * layers; }

  CUdeviceptr start = 0;
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t layers = 1;
  std::size_t row_pitch = 0;
  std::size_t layer_pitch = 0;
};

// The driver reads a small pageable source during the call, and does not wait for the device. So a held copy
// *stages* such a source: it keeps its own copy of the bytes. `is_host` says that the program called the
// source host memory, and did not leave that to the driver.
bool can_stage(Memory to, Memory from, std::size_t bytes, bool is_host);
using Staged = std::shared_ptr<const std::vector<std::byte>>;
// Returns the rows with no gaps between them.
Staged stage(const SourceRows& source);

// Returns whether the driver may read a source of this kind and size during the call, in an idle stream.
bool may_be_read_early(Memory from, std::size_t bytes);
// Makes the held form of a copy. `reads_early` is the answer of may_be_read_early().
std::unique_ptr<Operation> held_copy(Call::Issue copy, bool reads_early);

}  // namespace longhaul::runtime::hooks
