// Picks the PTX that stands for the code which the driver would run.
//
// PTX of another virtual architecture will not do, even if it compiles: the source saw another __CUDA_ARCH__,
// and libraries such as CUB pick launch shapes on the host to match the code that the driver loaded. Such PTX
// is taken only under `--allow other-ptx`.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "image/entry.h"
#include "image/image.h"
#include "ptx/link.h"
#include "slicing/allowances.h"
#include "slicing/refusal.h"

namespace longhaul::image {

struct Device {
  std::uint32_t sm = 0;
  // The newest PTX that the driver compiles: see newest_ptx_version().
  std::uint32_t ptx_version = std::numeric_limits<std::uint32_t>::max();
  // False for a device that runs only PTX, and under CUDA_FORCE_PTX_JIT.
  bool runs_cubins = true;
  slicing::Allowances allowed;
};

// 90 for 13000, as cuDriverGetVersion reports CUDA 13.0.
std::uint32_t newest_ptx_version(int driver_version);

// Why an image has no PTX to work on.
struct NoPtx {
  std::string code;    // This is one of slicing/refusal_codes.h.
  std::string reason;  // Worded as slicing::Refusal is: "it was compiled without PTX".
  std::string cure;
  std::string missing_target;  // This is "compute_90" if adding that PTX to the build is the cure.
  bool has_other_ptx = false;  // Allowances::other_ptx would give the image PTX.

  // The refusal's cure also names `--allow other-ptx`, if that applies.
  slicing::Refusal refusal() const;
  static NoPtx unreadable(const Error& error);
};

struct SelectedPtx {
  std::string text;    // For an -rdc program, one module linked from those of its files that have PTX.
  std::string target;  // "compute_90".
  AssemblerOptions options;
  bool linked = false;
  // The toolkit was newer than the driver, so `.version` was set to the driver's. The driver then rejects
  // only a kernel that uses something that it lacks.
  bool lowered = false;
  // Some of the text is not what the machine code was compiled from. select_ptx() then gives that machine
  // code too, if it can be read, so that the two can be compared.
  bool is_other = false;
  std::string cubin;
  std::vector<ptx::Renaming> renamings;  // File-local names that linking had to change.
  std::uint32_t device_sm = 0;           // select_newest_ptx() sets this to the architecture that it chose.
};

tl::expected<SelectedPtx, NoPtx> select_ptx(const Image& image, const Device& device);

// For PTX that ptxas has already made a cubin of, with `options`.
tl::expected<SelectedPtx, NoPtx> select_assembled_ptx(std::string_view text, std::string_view options,
                                                      const Device& device);

// The cubin that the driver would run. It fails where the driver would compile PTX instead.
Result<Entry> select_cubin(const Image& image, const Device& device);
// Returns the bytes of that cubin.
Result<std::string> select_machine_code(const Image& image, const Device& device);

// Returns the cubin or the PTX that the driver would take, or null if none runs on the device.
const Entry* entry_to_run(const std::vector<Entry>& entries, const Device& device);

// With no device at hand: as select_ptx() for the newest device that the image has usable PTX for.
tl::expected<SelectedPtx, NoPtx> select_newest_ptx(const Image& image);

}  // namespace longhaul::image
