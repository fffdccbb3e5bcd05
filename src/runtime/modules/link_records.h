// Links that the program makes while it runs, with the driver's linker or with nvJitLink. Their cubins hold
// no PTX, so it is taken from what went in.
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
  int type = 0;  // In the linker's own numbering.
  std::string name;
  Result<std::string> bytes;
  std::string assembler_options;  // Apply only if it is not machine code yet.
};

struct LinkRecord {
  std::vector<std::string> options;
  std::vector<LinkInput> inputs;
};

// The links in progress, by the linker's handle. Any thread may use it.
class LinkRecords {
 public:
  // Never destroyed.
  static LinkRecords& instance();

  void begin(const void* handle, std::vector<std::string> options);
  // Does nothing for a link whose beginning was not seen.
  void add(const void* handle, LinkInput input);
  std::optional<LinkRecord> take(const void* handle);

 private:
  std::mutex mutex_;
  std::map<const void*, LinkRecord> links_;
};

// For a link that compiles each input by itself. `cubin` is its result.
image::Origin origin_of_inputs(const LinkRecord& link, std::string_view cubin);

// For a link with link-time optimisation, whose PTX exists only inside the linker. `twin` is the result of
// the same link with line info, which makes ptxas put its input into the cubin.
image::Origin origin_of_optimised(const LinkRecord& link, std::string_view cubin,
                                  const Result<std::string>& twin);

}  // namespace longhaul::runtime
