#include "platform/mirrored_pages.h"

#include <sys/mman.h>
#include <unistd.h>

namespace longhaul::platform {

std::unique_ptr<MirroredPages> MirroredPages::create(std::size_t bytes) {
  const int file = ::memfd_create("longhaul", MFD_CLOEXEC);
  if (file < 0) return nullptr;
  const auto map = [&] { return ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0); };
  std::unique_ptr<MirroredPages> pages;
  if (::ftruncate(file, static_cast<off_t>(bytes)) == 0) pages.reset(new MirroredPages(map(), map(), bytes));
  ::close(file);
  if (pages && (pages->first_ == MAP_FAILED || pages->second_ == MAP_FAILED)) pages.reset();
  return pages;
}

MirroredPages::~MirroredPages() {
  for (void* start : {first_, second_}) {
    if (start != MAP_FAILED) ::munmap(start, bytes_);
  }
}

void MirroredPages::close_first(bool closed) const {
  ::mprotect(first_, bytes_, closed ? PROT_NONE : PROT_READ | PROT_WRITE);
}

}  // namespace longhaul::platform
