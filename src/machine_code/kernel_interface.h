// What a cubin says about how one of its kernels is called. This reads no instruction, so it works for every
// architecture.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "machine_code/attributes.h"
#include "machine_code/cubin_file.h"
#include "slicing/manifest.h"

namespace longhaul::machine_code {

struct KernelInterface {
  std::vector<slicing::Parameter> parameters;
  // These two are the threads of a block by `.maxntid` and by `.reqntid`, or 0 if there is no such bound.
  std::uint64_t most_threads = 0;
  std::uint64_t required_threads = 0;
  std::uint64_t static_shared_bytes = 0;  // This leaves out what the system reserves.
};

Result<KernelInterface> read_interface(const CubinFile& file, const std::string& kernel);

// Returns the parameters' records in order, each with its plain size.
std::vector<ParameterRecord> parameter_records(const Attributes& attributes);

}  // namespace longhaul::machine_code
