#include "machine_code/attributes.h"

#include <algorithm>
#include <array>
#include <limits>

#include "image/bytes.h"
#include "machine_code/records.h"

namespace longhaul::machine_code {
namespace {

struct AttributeHeader {
  Attribute::Format format = Attribute::Format::Flag;
  std::uint8_t kind = 0;
  std::uint16_t value = 0;  // For Format::Bytes, that many bytes follow.
};

// Among those that are left out are texture references (0x02, 0x06 to 0x09), dynamic parallelism (0x1F,
// 0x20), tensor memory (0x4F, 0x51, 0x52), and grids that are counted in clusters (0x5B).
constexpr auto kHarmless =
    std::to_array<std::uint8_t>({// These describe the parameters.
                                 0x0A, 0x17, 0x19, 0x45,
                                 // These describe the shapes of blocks and clusters.
                                 0x04, 0x05, 0x10, 0x3D, 0x3E, 0x3F,
                                 // These describe registers and the stack.
                                 0x11, 0x12, 0x1B, 0x1E, 0x23, 0x2F, 0x4A, 0x54,
                                 // These describe shared memory and barriers.
                                 0x32, 0x38, 0x41, 0x42, 0x4C,
                                 // These ask for workarounds of faults in the hardware.
                                 0x2A, 0x30, 0x35, 0x36, 0x53, 0x6B,
                                 // These name features and versions.
                                 0x0F, 0x15, 0x16, 0x21, 0x24, 0x26, 0x2B, 0x2C, 0x37, 0x50, 0x5F, 0x66, 0x6D,
                                 // These list places in the code, which does not move.
                                 0x1C, 0x1D, 0x25, 0x27, 0x28, 0x29, 0x2D, 0x2E, 0x31, 0x34, 0x39, 0x40, 0x44,
                                 0x46, 0x47, 0x55, 0x57, 0x59, 0x65});

}  // namespace

std::vector<std::uint32_t> Attribute::words() const { return records_in<std::uint32_t>(bytes); }

bool Attribute::allows_gate() const { return std::ranges::count(kHarmless, kind) > 0; }

Result<Attributes> read_attributes(std::string_view bytes) {
  Attributes attributes;
  while (!bytes.empty()) {
    const auto header = image::read_record<AttributeHeader>(bytes);
    const bool is_known =
        header && header->format >= Attribute::Format::Flag && header->format <= Attribute::Format::Bytes;
    const std::size_t length = is_known && header->format == Attribute::Format::Bytes ? header->value : 0;
    const auto body = image::slice(bytes, sizeof(AttributeHeader), length);
    if (!is_known || !body) return fail("its cubin's attributes are damaged");
    attributes.push_back({header->format, header->kind, header->value, std::string(*body)});
    bytes.remove_prefix(sizeof(AttributeHeader) + length);
  }
  return attributes;
}

Result<std::string> write_attributes(const Attributes& attributes) {
  std::string bytes;
  for (const Attribute& each : attributes) {
    const std::size_t value = each.format == Attribute::Format::Bytes ? each.bytes.size() : each.value;
    if (value > std::numeric_limits<std::uint16_t>::max())
      return fail("its attribute {:#x} is full", each.kind);
    bytes +=
        bytes_of(AttributeHeader{each.format, each.kind, static_cast<std::uint16_t>(value)}) + each.bytes;
  }
  return bytes;
}

Attribute* find_attribute(Attributes& attributes, Attribute::Kind kind) {
  const auto found = std::ranges::find(attributes, std::uint8_t{kind}, &Attribute::kind);
  return found == attributes.end() ? nullptr : &*found;
}

std::vector<std::uint32_t> words_of(const Attributes& attributes, Attribute::Kind kind) {
  std::string bytes;
  for (const Attribute& attribute : attributes) {
    if (attribute.kind == kind) bytes += attribute.bytes;
  }
  return records_in<std::uint32_t>(bytes);
}

}  // namespace longhaul::machine_code
