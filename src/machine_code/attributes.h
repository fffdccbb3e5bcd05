// The records of a cubin's `.nv.info` sections, which tell the driver about each function. cuobjdump prints
// their names with the prefix EIATTR.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::machine_code {

struct Attribute {
  enum class Format : std::uint8_t { Flag = 1, Byte = 2, Half = 3, Bytes = 4 };

  enum Kind : std::uint8_t {
    kBlockIndexZUsed = 0x04,
    kMostThreads = 0x05,
    kParameterBank = 0x0A,  // It holds a ParameterBank.
    kExternalFunctions = 0x0F,
    kRequiredThreads = 0x10,
    kFrameBytes = 0x11,
    kParameter = 0x17,  // It holds a ParameterRecord.
    kParameterBytes = 0x19,
    kExits = 0x1C,
    kBlockIndexReads = 0x1D,
    kRegisterCount = 0x2F,   // It holds a symbol and the count.
    kLargeParameter = 0x45,  // A kernel with large parameters has this in place of every kParameter.
  };

  // Returns `bytes` as 32-bit words.
  std::vector<std::uint32_t> words() const;
  // Returns whether the attribute is known to hold for a kernel's gated copy too.
  bool allows_gate() const;

  Format format = Format::Bytes;
  std::uint8_t kind = 0;
  std::uint16_t value = 0;  // Format::Bytes has `bytes` instead.
  std::string bytes;
};

struct ParameterBank {
  std::uint32_t symbol;
  std::uint16_t base, bytes;
};

struct ParameterRecord {
  static constexpr unsigned kSizeShift = 18;  // In a kParameter, flags lie below the size.

  std::uint32_t unused;
  std::uint16_t ordinal, offset;
  std::uint32_t size;
};

using Attributes = std::vector<Attribute>;

Result<Attributes> read_attributes(std::string_view bytes);
// It fails if an attribute has grown too long for its record.
Result<std::string> write_attributes(const Attributes& attributes);

// Returns the first attribute of this kind, or null.
Attribute* find_attribute(Attributes& attributes, Attribute::Kind kind);
// Returns the words of all the attributes of this kind.
std::vector<std::uint32_t> words_of(const Attributes& attributes, Attribute::Kind kind);

}  // namespace longhaul::machine_code
