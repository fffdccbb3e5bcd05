// `tex` on one- and two-dimensional texture objects.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "interpreter/ops/lanewise.h"
#include "interpreter/ops/memory_access.h"

namespace longhaul::interpreter {
namespace {

// The 32 bits of each channel as the kernel gets them.
using Texel = std::array<std::uint64_t, 4>;

class Sampler {
 public:
  Sampler(Context& context, unsigned lane, const Texture& texture)
      : context_(&context), lane_(lane), texture_(&texture) {}

  Texel fetch(std::int64_t x, std::int64_t y) const {
    const std::optional<std::uint64_t> column = inside(x, 0);
    const std::optional<std::uint64_t> row = inside(y, 1);
    if (!column || !row) return texture_->linear_memory ? Texel{} : border();
    const std::uint32_t bytes = texture_->channel_bytes;
    const Address start = texture_->data + *row * texture_->pitch + *column * texture_->channels * bytes;
    Texel texel = {};
    for (std::uint64_t i = 0; i < texture_->channels; ++i) {
      texel.at(i) = promote(load_bits(
          context_->locate(ptx::Space::Global, start + i * bytes, bytes, lane_, Access::Read), bytes));
    }
    return texel;
  }

  Texel sample(double x, std::optional<double> y) const {
    const bool filters = texture_->linear_filter && gives_floats();
    const Position u = position(x, 0, filters);
    const Position v = y ? position(*y, 1, filters) : Position{};
    if (!filters) return fetch(u.index, v.index);
    std::array<double, 4> sum = {};
    for (int corner = 0; corner < 4; ++corner) {
      const double weight =
          (corner % 2 != 0 ? u.fraction : 1 - u.fraction) * (corner / 2 != 0 ? v.fraction : 1 - v.fraction);
      if (weight == 0) continue;
      const Texel texel = fetch(u.index + corner % 2, v.index + corner / 2);
      for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += weight * widen(kSingle, texel[i]);
    }
    return {narrow(kSingle, sum[0]), narrow(kSingle, sum[1]), narrow(kSingle, sum[2]),
            narrow(kSingle, sum[3])};
  }

 private:
  struct Position {
    std::int64_t index = 0;
    double fraction = 0;
  };

  std::int64_t size(unsigned axis) const {
    return static_cast<std::int64_t>(axis == 0 ? texture_->width : texture_->height);
  }
  bool gives_floats() const {
    return texture_->channel == Texture::Channel::Float || texture_->read_as_normalized_float;
  }

  // Filter weights have eight fractional bits.
  Position position(double coordinate, unsigned axis, bool filters) const {
    if (texture_->normalized_coordinates) coordinate *= static_cast<double>(size(axis));
    coordinate = std::isnan(coordinate) ? 0 : std::clamp(coordinate, -0x1p40, 0x1p40);
    if (filters) coordinate = std::floor((coordinate - 0.5) * 256 + 0.5) / 256;
    return {static_cast<std::int64_t>(std::floor(coordinate)), coordinate - std::floor(coordinate)};
  }

  // Wrapping and mirroring exist only for normalized coordinates.
  std::optional<std::uint64_t> inside(std::int64_t index, unsigned axis) const {
    using Edge = Texture::Edge;
    const std::int64_t count = size(axis);
    const Edge edge = texture_->linear_memory ? Edge::Border : texture_->edges.at(axis);
    if (edge == Edge::Border)
      return index >= 0 && index < count ? std::optional<std::uint64_t>(index) : std::nullopt;
    if (edge == Edge::Clamp || !texture_->normalized_coordinates)
      return std::clamp<std::int64_t>(index, 0, count - 1);
    const std::int64_t folded = (index % (2 * count) + 2 * count) % (2 * count);
    return edge == Edge::Wrap ? folded % count : std::min(folded, 2 * count - 1 - folded);
  }

  std::uint64_t promote(std::uint64_t raw) const {
    const unsigned bits = 8 * texture_->channel_bytes;
    if (texture_->channel == Texture::Channel::Float)
      return bits == 16 ? narrow(kSingle, widen(kHalf, raw)) : raw;
    const bool is_signed = texture_->channel == Texture::Channel::Signed;
    const std::uint64_t value = extend(raw, bits, is_signed);
    if (!texture_->read_as_normalized_float) return value;
    const double scaled = static_cast<double>(static_cast<std::int64_t>(value)) /
                          static_cast<double>(low_mask(bits - as_bit(is_signed)));
    return narrow(kSingle, std::max(scaled, -1.0));
  }

  Texel border() const {
    Texel texel = {};
    for (std::size_t i = 0; i < texture_->channels; ++i)
      texel.at(i) = std::bit_cast<std::uint32_t>(texture_->border.at(i));
    return texel;
  }

  Context* context_;
  unsigned lane_;
  const Texture* texture_;
};

// Row `a` is the texture, `b` and `c` the coordinates, and `mode` the number of dimensions.
void fetch_texels(Context& context, const Op& op, LaneMask lanes) {
  std::optional<Texture> texture;
  std::uint64_t handle = 0;
  for (const unsigned lane : Lanes{lanes}) {
    if (std::exchange(handle, context.cell(op.a, lane)) != context.cell(op.a, lane))
      texture = context.device().texture(handle);
    if (!texture)
      context.fault(FaultKind::OutOfBounds, lane, fmt::format("{:#x} is no texture object", handle));
    const Sampler sampler(context, lane, *texture);
    const std::uint64_t x = context.cell(op.b, lane);
    const std::uint64_t y = context.cell(op.c, lane);
    const Texel texel = op.source_type == ptx::Type::F32
                            ? sampler.sample(widen(kSingle, x),
                                             op.mode == 2 ? std::optional(widen(kSingle, y)) : std::nullopt)
                            : sampler.fetch(static_cast<std::int32_t>(x), static_cast<std::int32_t>(y));
    for (std::size_t i = 0; i < texel.size(); ++i) context.cell(op.outputs[i], lane) = texel[i];
  }
}

void decode_texture_fetch(Decoder& decoder) {
  decoder.require_one_of({"v4"});
  Op op = decoder.take_typed_op();
  op.run = fetch_texels;
  op.source_type = decoder.take_type();
  op.mode = 1 + decoder.require_one_of({"1d", "2d"});
  op.outputs = decoder.destinations(decoder.operand(0), op.type);
  const std::vector<ptx::Operand>& address = decoder.operand(1).elements;
  if (op.bits != 32 || is_pair(op.type) || op.outputs.size() != 4 || address.size() != 2 ||
      decoder.operand_count() != 2)
    Decoder::reject();
  op.a = decoder.source(address[0], ptx::Type::U64);
  const std::vector<Row> coordinates = decoder.sources(address[1], op.source_type);
  if (coordinates.size() < op.mode) Decoder::reject("it has too few coordinates");
  op.b = coordinates[0];
  if (op.mode == 2) op.c = coordinates[1];
  decoder.emit(std::move(op));
}

}  // namespace

Opcodes texture_opcodes() { return {{"tex", decode_texture_fetch}}; }

}  // namespace longhaul::interpreter
