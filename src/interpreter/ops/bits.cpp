#include <algorithm>
#include <bit>
#include <utility>

#include "interpreter/ops/lanewise.h"

namespace longhaul::interpreter {
namespace {

constexpr std::uint64_t kLow32 = 0xFFFF'FFFF;
constexpr std::uint64_t kNoBit = kLow32;

std::uint64_t and_bits(const Op& /*op*/, Inputs x) { return x.a & x.b; }
std::uint64_t or_bits(const Op& /*op*/, Inputs x) { return x.a | x.b; }
std::uint64_t xor_bits(const Op& /*op*/, Inputs x) { return x.a ^ x.b; }
std::uint64_t logical_not(const Op& op, Inputs x) { return as_bit(extend(op, x.a) == 0); }

std::uint64_t look_up_bits(const Op& /*op*/, Inputs x) {
  std::uint64_t result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    if (!is_true(x.e >> row)) continue;
    result |=
        (is_true(row >> 2) ? x.a : ~x.a) & (is_true(row >> 1) ? x.b : ~x.b) & (is_true(row) ? x.c : ~x.c);
  }
  return result;
}

std::uint64_t shift_left(const Op& /*op*/, Inputs x) {
  return (x.b & kLow32) >= 64 ? 0 : x.a << (x.b & kLow32);
}

std::uint64_t shift_right(const Op& op, Inputs x) {
  const std::uint64_t value = extend(op, x.a);
  const std::uint64_t distance = x.b & kLow32;
  if (!op.is_signed) return distance >= 64 ? 0 : value >> distance;
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value) >>
                                    std::min<std::uint64_t>(distance, 63));
}

// `saturate` stands for `.clamp`; the alternative is `.wrap`.
std::uint64_t bit_count(const Op& op, std::uint64_t value) {
  return op.saturate ? std::min<std::uint64_t>(value & kLow32, 32) : value & 31;
}

std::uint64_t joined(Inputs x) { return x.b << 32 | (x.a & kLow32); }
std::uint64_t funnel_left(const Op& op, Inputs x) { return joined(x) << bit_count(op, x.c) >> 32; }
std::uint64_t funnel_right(const Op& op, Inputs x) { return joined(x) >> bit_count(op, x.c); }
std::uint64_t bit_mask(const Op& op, Inputs x) { return low_mask(bit_count(op, x.b)) << bit_count(op, x.a); }

std::uint64_t extend_from(const Op& op, Inputs x) {
  const auto bits = static_cast<unsigned>(bit_count(op, x.b));
  return bits == 0 ? 0 : extend(x.a, bits, op.is_signed);
}

std::uint64_t count_ones(const Op& op, Inputs x) {
  return static_cast<std::uint64_t>(std::popcount(extend(op, x.a)));
}
std::uint64_t significant_bits(std::uint64_t value) {
  return static_cast<std::uint64_t>(64 - std::countl_zero(value));
}
std::uint64_t count_leading_zeros(const Op& op, Inputs x) {
  return op.bits - significant_bits(extend(op, x.a));
}

std::uint64_t reverse_bits(const Op& op, Inputs x) {
  std::uint64_t result = 0;
  for (unsigned i = 0; i < op.bits; ++i) result = result << 1 | (x.a >> i & 1);
  return result;
}

std::uint64_t find_top_bit(const Op& op, Inputs x) {
  const std::uint64_t value = extend(op, x.a);
  const std::uint64_t width = significant_bits(op.is_signed && is_true(value >> 63) ? ~value : value);
  if (width == 0) return kNoBit;
  return op.mode != 0 ? op.bits - width : width - 1;
}

std::uint64_t find_nth_set(const Op& /*op*/, Inputs x) {
  const auto offset = static_cast<std::int64_t>(extend(x.c, 32, true));
  std::uint64_t position = x.b & kLow32;
  if (offset == 0) return position < 32 && is_true(x.a >> position) ? position : kNoBit;
  for (std::int64_t left = std::max(offset, -offset); position < 32; offset > 0 ? ++position : --position) {
    if (is_true(x.a >> position) && --left == 0) return position;
  }
  return kNoBit;
}

std::uint64_t extract_field(const Op& op, Inputs x) {
  const auto length = static_cast<unsigned>(std::min<std::uint64_t>(x.c & 0xFF, 64));
  return length == 0 ? 0 : extend(shift_right(op, {x.a, x.b & 0xFF, 0, 0}), length, op.is_signed);
}

std::uint64_t insert_field(const Op& /*op*/, Inputs x) {
  const std::uint64_t position = x.c & 0xFF;
  if (position >= 64) return x.b;
  const std::uint64_t field = low_mask(x.e & 0xFF) << position;
  return (x.b & ~field) | (x.a << position & field);
}

std::uint64_t permute_bytes(const Op& op, Inputs x) {
  // The named modes, as selectors of the plain form: f4e, b4e, rc8, ecl, ecr and rc16.
  static constexpr std::array<std::array<std::uint16_t, 4>, 6> kSelectors = {
      {{0x3210, 0x4321, 0x5432, 0x6543},
       {0x5670, 0x6701, 0x7012, 0x0123},
       {0x0000, 0x1111, 0x2222, 0x3333},
       {0x3210, 0x3211, 0x3222, 0x3333},
       {0x0000, 0x1110, 0x2210, 0x3210},
       {0x1010, 0x3232, 0x1010, 0x3232}}};
  const std::uint64_t selectors = op.mode == 0 ? x.c : kSelectors[op.mode - 1][x.c & 3];
  std::uint64_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    const std::uint64_t selector = selectors >> (4 * i);
    const std::uint64_t byte = joined(x) >> (8 * (selector & 7)) & 0xFF;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << (8 * i);
  }
  return result;
}

void emit_clamping(Decoder& decoder, Handler handler, std::size_t inputs) {
  Op op = take_integer_op(decoder);
  op.saturate = decoder.require_one_of({"wrap", "clamp"}) == 1;
  decoder.emit(std::move(op), handler, inputs);
}

void decode_funnel_shift(Decoder& decoder) {
  emit_clamping(decoder,
                decoder.require_one_of({"l", "r"}) == 0 ? lanewise<funnel_left> : lanewise<funnel_right>, 3);
}

void decode_find_top_bit(Decoder& decoder) {
  Op op = take_integer_op(decoder);
  op.mode = decoder.take("shiftamt") ? 1 : 0;
  decoder.emit(std::move(op), lanewise<find_top_bit>, 1);
}

// `mode` is 1 for the high half of the carry-less product.
std::uint64_t carry_less_multiply_add(const Op& op, Inputs x) {
  std::uint64_t sum = x.c;
  for (unsigned bit = op.mode; bit < 64; ++bit) {
    if (is_true(x.b >> bit)) sum ^= op.mode == 0 ? x.a << bit : x.a >> (64 - bit);
  }
  return sum;
}

void decode_carry_less(Decoder& decoder) {
  Op op = take_integer_op(decoder);
  op.mode = decoder.require_one_of({"lo", "hi"});
  decoder.emit(std::move(op), lanewise<carry_less_multiply_add>, 3);
}

void decode_permute(Decoder& decoder) {
  Op op = take_integer_op(decoder);
  if (const auto mode = decoder.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})) op.mode = *mode + 1;
  decoder.emit(std::move(op), lanewise<permute_bytes>, 3);
}

}  // namespace

Opcodes bit_opcodes() {
  return {
      {"and", decode_integer<and_bits, 2>},
      {"or", decode_integer<or_bits, 2>},
      {"xor", decode_integer<xor_bits, 2>},
      {"not", decode_integer<not_bits, 1>},
      {"cnot", decode_integer<logical_not, 1>},
      {"lop3", decode_integer<look_up_bits, 4>},
      {"shl", decode_integer<shift_left, 2>},
      {"shr", decode_integer<shift_right, 2>},
      {"shf", decode_funnel_shift},
      {"popc", decode_integer<count_ones, 1>},
      {"clz", decode_integer<count_leading_zeros, 1>},
      {"brev", decode_integer<reverse_bits, 1>},
      {"bfind", decode_find_top_bit},
      {"fns", decode_integer<find_nth_set, 3>},
      {"bfe", decode_integer<extract_field, 3>},
      {"bfi", decode_integer<insert_field, 4>},
      {"prmt", decode_permute},
      {"clmad", decode_carry_less},
      {"bmsk", [](Decoder& decoder) { emit_clamping(decoder, lanewise<bit_mask>, 2); }},
      {"szext", [](Decoder& decoder) { emit_clamping(decoder, lanewise<extend_from>, 2); }},
  };
}

}  // namespace longhaul::interpreter
