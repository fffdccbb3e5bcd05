#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/result.h"

namespace longhaul::platform {

// An exclusive advisory lock, between threads as well as processes. It ends with the object or the process.
// The file is created when missing, and stays afterwards: removing it would let two holders in.
class FileLock {
 public:
  static Result<FileLock> acquire(const std::string& path);
  // Empty when someone else holds the lock.
  static Result<std::optional<FileLock>> try_acquire(const std::string& path);

  FileLock(FileLock&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileLock& operator=(FileLock&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileLock();

 private:
  explicit FileLock(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace longhaul::platform
