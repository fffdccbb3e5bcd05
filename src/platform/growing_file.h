// A file that is read and written at any offset, by several threads at once. Only checkpoints of programs use
// it, so on Windows it cannot be opened.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace longhaul::platform {

class GrowingFile {
 public:
  enum class Access : std::uint8_t { Read, Write };

  // To write, it creates a missing file, for its owner alone. Another user's file is refused.
  static Result<GrowingFile> open(const std::string& path, Access access);

  GrowingFile(GrowingFile&& other) noexcept { *this = std::move(other); }
  GrowingFile& operator=(GrowingFile&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(path_, other.path_);
    return *this;
  }
  ~GrowingFile();

  // Returns fewer than `count` bytes only at the end of the file.
  Result<std::string> read(std::uint64_t offset, std::size_t count) const;
  Result<void> write(std::uint64_t offset, std::string_view bytes) const;
  Result<void> cut_to(std::uint64_t bytes) const;
  // Returns once what has been written is on the disk.
  Result<void> flush() const;
  // Returns how many bytes are free on the file's disk.
  std::uint64_t free_bytes() const;

 private:
  GrowingFile(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_ = -1;
  std::string path_;
};

}  // namespace longhaul::platform
