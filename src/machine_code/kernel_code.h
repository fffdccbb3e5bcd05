// Takes one kernel out of a cubin, and refuses it unless its sections and its code are recognised.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "machine_code/attributes.h"
#include "machine_code/cubin_file.h"
#include "machine_code/instruction.h"
#include "slicing/manifest.h"
#include "slicing/refusal.h"

namespace longhaul::machine_code {

constexpr std::size_t kMostInstructions = 1 << 22;

// A cubin that has one kernel left, with the module's variables and any functions that were linked to it.
struct KernelCode {
  static slicing::OrRefusal<KernelCode> extract(std::string_view cubin, const std::string& name);

  // Returns the kernel's own section whose name starts with `prefix`, such as ".text.", or null.
  Section* section(std::string_view prefix) { return file.find(std::string(prefix) + name); }
  // Returns whether the kernel can call nothing outside its section but these functions of the driver.
  bool calls_only(std::initializer_list<std::string_view> functions) const;

  CubinFile file;
  std::string name;
  std::uint32_t symbol = 0;
  // These three are copies, which nothing writes back to `file`.
  Code code;
  Attributes attributes;
  Attributes file_attributes;

  std::uint32_t parameter_base = 0;  // The parameters start at this offset in constant bank 0.
  std::uint32_t parameter_bytes = 0;
  std::vector<slicing::Parameter> parameters;
};

// Returns the refusal of machine code that longhaul does not recognise.
tl::unexpected<slicing::Refusal> unrecognised(std::string_view what);

}  // namespace longhaul::machine_code
