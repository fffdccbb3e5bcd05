#pragma once

#include <cstddef>
#include <memory>

namespace longhaul::platform {

// Zeroed memory that appears at two addresses. Access through the first can be taken away.
class MirroredPages {
 public:
  // Returns null if the system has no room.
  static std::unique_ptr<MirroredPages> create(std::size_t bytes);

  MirroredPages(const MirroredPages&) = delete;
  MirroredPages& operator=(const MirroredPages&) = delete;
  ~MirroredPages();

  void* first() const { return first_; }
  void* second() const { return second_; }

  // While the first address is closed, a thread that reads or writes through it gets a segmentation fault.
  void close_first(bool closed) const;

 private:
  MirroredPages(void* first, void* second, std::size_t bytes)
      : first_(first), second_(second), bytes_(bytes) {}

  void* first_;
  void* second_;
  std::size_t bytes_;
};

}  // namespace longhaul::platform
