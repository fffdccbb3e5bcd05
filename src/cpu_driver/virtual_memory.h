#pragma once

#include <cstddef>
#include <map>

#include "driver/cuda_api.h"

namespace longhaul::cpu_driver {

// Each table gives a size in bytes.
struct VirtualMemory {
  bool is_reserved(CUdeviceptr start, std::size_t bytes) const;
  // The bytes may lie in several adjacent mappings.
  bool is_mapped(CUdeviceptr start, std::size_t bytes) const;

  std::map<CUdeviceptr, std::size_t> reservations;
  std::map<CUmemGenericAllocationHandle, std::size_t> handles;  // The size is zero once it has been mapped.
  std::map<CUdeviceptr, std::size_t> mappings;
};

}  // namespace longhaul::cpu_driver
