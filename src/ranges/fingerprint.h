// What can be told about a range's functor without calling it.
#pragma once

#include <string>

#include "ranges/request.h"

namespace longhaul::ranges {

struct Fingerprint {
  static Fingerprint of(const Request& request);

  // Returns whether the functors hold the same values, apart from pointers that have moved.
  bool has_values_of(const Fingerprint& other) const;

  std::string captured;    // These are the task's bytes of the same name.
  std::string is_pointer;  // This has a 1 or a 0 for each 8 bytes of `captured`.
  // This is a hash of the program's code, and of the first bytes behind each pointer to host memory. It may
  // change although the functor has not.
  std::string surroundings;
};

}  // namespace longhaul::ranges
