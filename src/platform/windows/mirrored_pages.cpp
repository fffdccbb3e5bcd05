#include "platform/mirrored_pages.h"

#include "platform/windows/win32.h"

namespace longhaul::platform {

std::unique_ptr<MirroredPages> MirroredPages::create(std::size_t bytes) {
  HANDLE section = ::CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE,
                                        static_cast<DWORD>(bytes >> 32), static_cast<DWORD>(bytes), nullptr);
  if (section == nullptr) return nullptr;
  const auto map = [&] { return ::MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, bytes); };
  std::unique_ptr<MirroredPages> pages(new MirroredPages(map(), map(), bytes));
  ::CloseHandle(section);
  if (pages->first_ == nullptr || pages->second_ == nullptr) pages.reset();
  return pages;
}

MirroredPages::~MirroredPages() {
  for (void* start : {first_, second_}) {
    if (start != nullptr) ::UnmapViewOfFile(start);
  }
}

void MirroredPages::close_first(bool closed) const {
  DWORD before = 0;
  ::VirtualProtect(first_, bytes_, closed ? PAGE_NOACCESS : PAGE_READWRITE, &before);
}

}  // namespace longhaul::platform
