// Records the links that the program makes at run time, with the driver's linker or with nvJitLink. A linked
// cubin contains no PTX, so longhaul recovers the PTX from the link's inputs.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "image/origin.h"

namespace longhaul::runtime {

struct LinkInput {
  int type = 0;  // This is a value of the linker's own enumeration of input types.
  std::string name;
  Result<std::string> bytes;
  std::string assembler_options;  // These matter only if the input is not machine code yet.
};

struct LinkRecord {
  std::vector<std::string> options;
  std::vector<LinkInput> inputs;
};

// Holds the links that are in progress, by the linker's handle. Any thread may use it.
class LinkRecords {
 public:
  // The instance is never destroyed.
  static LinkRecords& instance();

  void begin(const void* handle, std::vector<std::string> options);
  // This does nothing for a link whose beginning was not seen.
  void add(const void* handle, LinkInput input);
  std::optional<LinkRecord> take(const void* handle);

 private:
  std::mutex mutex_;
  std::map<const void*, LinkRecord> links_;
};

// Recovers the PTX of a link that compiled each input by itself. `cubin` is the link's result.
image::Origin origin_of_inputs(const LinkRecord& link, std::string_view cubin);

// Recovers the PTX of a link with link-time optimisation, where PTX exists only inside the linker. `twin` is
// the result of repeating the link with line info, which makes ptxas embed its input in the cubin.
image::Origin origin_of_optimised(const LinkRecord& link, std::string_view cubin,
                                  const Result<std::string>& twin);

}  // namespace longhaul::runtime
