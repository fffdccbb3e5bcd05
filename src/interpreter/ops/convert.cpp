// `cvt`. An Op's `type`, `bits` and `is_signed` describe the result. An integer result is extended to the
// whole cell, because its register may be wider than its type.
#include <utility>

#include "interpreter/ops/floats.h"

namespace longhaul::interpreter {
namespace {

enum ConvertMode : std::uint8_t { kToIntegral = 1, kFinite = 2, kToTensorFloat = 4 };

struct SignAndSize {
  bool negative;
  std::uint64_t size;
};

// `target` is the source's width, and `mode` whether it is signed.
std::uint64_t integer_source(const Op& op, std::uint64_t cell) {
  return extend(cell, op.target, op.mode != 0);
}

SignAndSize split_integer(const Op& op, std::uint64_t cell) {
  const std::uint64_t value = integer_source(op, cell);
  const bool negative = op.mode != 0 && is_true(value >> 63);
  return {negative, negative ? -value : value};
}

std::uint64_t clamp_integer(const Op& op, SignAndSize value) {
  const std::uint64_t most = low_mask(op.bits - as_bit(op.is_signed));
  if (!value.negative) return std::min(value.size, most);
  return op.is_signed ? -std::min(value.size, most + 1) : 0;
}

std::uint64_t wrap_integer(const Op& op, Inputs x) { return extend(op, integer_source(op, x.a)); }
std::uint64_t saturate_integer(const Op& op, Inputs x) { return clamp_integer(op, split_integer(op, x.a)); }

std::uint64_t pack_integers(const Op& op, Inputs x) {
  const auto field = [&](std::uint64_t cell) {
    return clamp_integer(op, split_integer(op, cell)) & low_mask(op.bits);
  };
  return (x.c << op.bits | field(x.a)) << op.bits | field(x.b);
}

std::uint64_t integer_to_float(const Op& op, Inputs x) {
  const auto [negative, size] = split_integer(op, x.a);
  const FloatFormat format = format_of(op.type);
  const std::uint64_t bits = narrow_integer(format, negative, size, op.rounding);
  return op.saturate ? narrow(format, clamp_to_unit(widen(format, bits))) : bits;
}

double to_integral(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::Zero:
      return std::trunc(value);
    case Rounding::Down:
      return std::floor(value);
    case Rounding::Up:
      return std::ceil(value);
    default:
      return std::nearbyint(value);
  }
}

// `.ftz` applies only to single precision, on either side.
double float_source(const Op& op, std::uint64_t cell) {
  return widen(format_of(op.source_type),
               op.flush && op.source_type == ptx::Type::F32 ? kSingle.flush(cell) : cell);
}

std::uint64_t float_to_integer(const Op& op, Inputs x) {
  const double value = to_integral(float_source(op, x.a), op.rounding);
  if (std::isnan(value)) {
    return op.source_type == ptx::Type::F64 || op.bits == 64 ? extend(op, std::uint64_t{1} << (op.bits - 1))
                                                             : 0;
  }
  const double size = std::fabs(value);
  return clamp_integer(op, {value < 0, size >= 0x1p64 ? low_mask(64) : static_cast<std::uint64_t>(size)});
}

std::uint64_t float_to_float(const Op& op, Inputs x) {
  const bool tensor = (op.mode & kToTensorFloat) != 0;
  const FloatFormat format = tensor ? kTensorFloat : format_of(op.type);
  double value = float_source(op, x.a);
  if ((op.mode & kToIntegral) != 0) value = to_integral(value, op.rounding);
  if (op.saturate) value = clamp_to_unit(value);
  if (op.relu && value <= 0) value = 0;
  if (std::isnan(value) && op.source_type == ptx::Type::F64 && op.type == ptx::Type::F32) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  }
  std::uint64_t bits = narrow(format, value, op.rounding);
  if ((op.mode & kFinite) != 0 && format.magnitude(bits) == format.infinity()) --bits;
  if (tensor) return bits << (kSingle.fraction_bits - kTensorFloat.fraction_bits);
  return op.flush && op.type == ptx::Type::F32 ? kSingle.flush(bits) : bits;
}

std::uint64_t floats_to_pair(const Op& op, Inputs x) {
  return float_to_float(op, x) << 16 | float_to_float(op, {x.b, 0, 0, 0});
}

void note_integer_source(Op& op) {
  op.target = 8 * ptx::size_of(op.source_type);
  op.mode = ptx::is_signed(op.source_type) ? 1 : 0;
}

void decode_pack(Decoder& decoder) {
  const unsigned form = decoder.require_one_of({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  Op op = {.source_type = decoder.take_type(),
           .bits = static_cast<std::uint8_t>(2U << (form / 2)),
           .is_signed = form % 2 != 0};
  decoder.ignore({"sat", "b32"});
  note_integer_source(op);
  decoder.emit(op, lanewise<pack_integers>, op.bits == 16 ? 2 : 3);
}

Handler choose_float_conversion(Decoder& decoder, Op& op) {
  if (const auto integral = decoder.take_one_of({"rni", "rzi", "rmi", "rpi"})) {
    op.rounding = static_cast<Rounding>(*integral);
    op.mode |= kToIntegral;
  }
  if (!ptx::is_float(op.type)) return lanewise<float_to_integer>;
  op.relu = decoder.take("relu");
  if (decoder.take("satfinite")) op.mode |= kFinite;
  if (!is_pair(op.type)) return lanewise<float_to_float>;
  op.b = decoder.source(2, op.source_type);
  return lanewise<floats_to_pair>;
}

void decode_convert(Decoder& decoder) {
  if (decoder.take("pack")) {
    decode_pack(decoder);
    return;
  }
  Op op = decoder.take("tf32") ? Op{.type = ptx::Type::F32, .mode = kToTensorFloat} : decoder.take_typed_op();
  op.source_type = decoder.take_type();
  if (op.bits > 64 || op.source_type == ptx::Type::B128 || is_pair(op.source_type)) Decoder::reject();
  op.rounding = decoder.take_rounding().value_or(Rounding::NearestEven);
  op.flush = decoder.take("ftz");
  op.saturate = decoder.take("sat");
  op.d = decoder.destination(0);
  op.a = decoder.source(1, op.source_type);
  if (ptx::is_float(op.source_type)) {
    op.run = choose_float_conversion(decoder, op);
  } else {
    note_integer_source(op);
    op.run = op.saturate ? lanewise<saturate_integer> : lanewise<wrap_integer>;
    if (ptx::is_float(op.type)) op.run = lanewise<integer_to_float>;
  }
  decoder.emit(std::move(op));
}

}  // namespace

Opcodes convert_opcodes() { return {{"cvt", decode_convert}}; }

}  // namespace longhaul::interpreter
