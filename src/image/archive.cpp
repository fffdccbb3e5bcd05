#include "image/archive.h"

#include <charconv>

#include "image/bytes.h"

namespace longhaul::image {

Result<std::vector<std::string_view>> archive_members(std::string_view archive) {
  constexpr std::size_t kHeaderBytes = 60;
  constexpr std::size_t kSizeStart = 48;
  constexpr std::size_t kSizeEnd = 58;
  std::vector<std::string_view> members;
  for (std::uint64_t offset = kArchiveMagic.size(); offset < archive.size();) {
    const std::string_view header = slice(archive, offset, kHeaderBytes).value_or("");
    std::uint64_t size = 0;
    const bool sized = header.ends_with("`\n") &&
                       std::from_chars(&header[kSizeStart], &header[kSizeEnd], size).ec == std::errc();
    const auto member = slice(archive, offset + kHeaderBytes, size);
    if (!sized || !member) {
      return fail("the archive is truncated or damaged at byte {}; copy or build it again", offset);
    }
    members.push_back(*member);
    offset += kHeaderBytes + size + size % 2;
  }
  return members;
}

}  // namespace longhaul::image
