#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace longhaul::platform {

// A file that several processes map, and that tells them whether its maker still lives.
class SharedFile {
 public:
  // The file appears whole, and this process holds it until the object goes or the process ends or execs. A
  // forked child does not. A name that ends in XXXXXX is made unique. Its maker must not open() it as well.
  static Result<SharedFile> create(const std::string& path, std::string_view contents);
  // Makes a file in memory, which needs no folder and can be opened only by its alias. Windows has none.
  static Result<SharedFile> create_unnamed(std::string_view contents);
  // Fails unless it has exactly this size. `alias`, unless empty, is tried if nothing is at `path`.
  static Result<SharedFile> open(const std::string& path, std::size_t bytes, const std::string& alias = "");

  // Returns a path by which other processes reach the file while this object exists, even if the file has
  // been removed. It is empty on Windows, where a mapped file cannot be removed.
  std::string alias() const;

  // The id of the other process that holds the file, which is 0 for one in another container.
  static std::optional<int> holder_of(const std::string& path);
  std::optional<int> holder() const;

  SharedFile(SharedFile&& other) noexcept { *this = std::move(other); }
  SharedFile& operator=(SharedFile&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~SharedFile();

  void* data() const { return data_; }

 private:
  SharedFile() = default;
  bool map(std::size_t bytes);

  int descriptor_ = -1;
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace longhaul::platform
