// A fatbin is a header and then entries, each with a header of its own. nvcc points to it from a wrapper.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "image/entry.h"

namespace longhaul::image {

constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";
constexpr std::string_view kWrapperMagic = "\xB1\x43\x62\x46";

constexpr std::size_t kMaxFatbinEntries = 4096;
constexpr std::size_t kMaxPrelinkFatbins = 65536;

struct FatbinWrapper {
  static constexpr std::uint32_t kLinkedVersion = 2;

  std::uint32_t magic;
  std::uint32_t version;
  std::uint64_t fatbin;   // An address.
  std::uint64_t prelink;  // With kLinkedVersion, the address of a list of addresses that ends in zero.
};

// The length of the fatbin at `start`, by its header.
Result<std::uint64_t> measure_fatbin(const char* start);

// The fatbin that `bytes` starts with.
Result<std::string_view> leading_fatbin(std::string_view bytes);

// Fatbins one after another, with zeros between them, as in a host file's section.
Result<std::vector<std::string_view>> split_fatbins(std::string_view bytes);

Result<std::vector<Entry>> fatbin_entries(std::string_view fatbin);

}  // namespace longhaul::image
