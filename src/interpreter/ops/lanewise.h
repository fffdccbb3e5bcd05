// For instructions whose result in each lane depends only on that lane's registers.
#pragma once

#include <cstdint>

#include "interpreter/context.h"
#include "interpreter/ops/opcodes.h"

namespace longhaul::interpreter {

// One lane's cells of the Op's input rows.
struct Inputs {
  std::uint64_t a, b, c, e;
};

template <std::uint64_t (*kFunction)(const Op&, Inputs)>
void lanewise(Context& context, const Op& op, LaneMask lanes) {
  std::uint64_t* d = context.row(op.d);
  const std::uint64_t* a = context.row(op.a);
  const std::uint64_t* b = context.row(op.b);
  const std::uint64_t* c = context.row(op.c);
  const std::uint64_t* e = context.row(op.e);
  for (const unsigned lane : Lanes{lanes}) d[lane] = kFunction(op, {a[lane], b[lane], c[lane], e[lane]});
}

// `bits` is from 0 to 64.
constexpr std::uint64_t low_mask(std::uint64_t bits) {
  return bits >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << bits) - 1;
}

// The low `bits` bits, from 1 to 64, as a 64-bit number.
constexpr std::uint64_t extend(std::uint64_t value, unsigned bits, bool is_signed) {
  const unsigned spare = (64 - bits) % 64;
  return is_signed ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value << spare) >> spare)
                   : value << spare >> spare;
}
constexpr std::uint64_t extend(const Op& op, std::uint64_t value) {
  return extend(value, op.bits, op.is_signed);
}

// An unsigned number that sorts as the value does in the Op's integer type.
constexpr std::uint64_t sort_key(const Op& op, std::uint64_t value) {
  return (value << ((64U - op.bits) % 64)) ^ (std::uint64_t{op.is_signed ? 1U : 0U} << 63);
}

constexpr std::uint64_t as_bit(bool value) { return value ? 1 : 0; }
constexpr bool is_true(std::uint64_t predicate) { return (predicate & 1) != 0; }

inline std::uint64_t copy_bits(const Op& /*op*/, Inputs x) { return x.a; }
inline std::uint64_t add_bits(const Op& /*op*/, Inputs x) { return x.a + x.b; }
inline std::uint64_t not_bits(const Op& /*op*/, Inputs x) { return ~x.a; }

// An Op of an integer, bit or predicate type of up to 64 bits.
inline Op take_integer_op(Decoder& decoder) {
  Op op = decoder.take_typed_op();
  if (op.type > ptx::Type::S64 || op.type == ptx::Type::B128) Decoder::reject();
  return op;
}

template <std::uint64_t (*kFunction)(const Op&, Inputs), std::size_t kInputs>
void decode_integer(Decoder& decoder) {
  decoder.emit(take_integer_op(decoder), lanewise<kFunction>, kInputs);
}

}  // namespace longhaul::interpreter
