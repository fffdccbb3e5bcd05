#include <utility>

#include "interpreter/ops/floats.h"

namespace longhaul::interpreter {
namespace {

// An Op's `mode` has a bit for each outcome that makes its comparison true.
enum Outcome : std::uint8_t { kEqual = 1, kLess = 2, kGreater = 4, kUnordered = 8 };

template <class T>
std::uint64_t accepts(const Op& op, T a, T b) {
  return op.mode >> (as_bit(!(a >= b)) | as_bit(!(a <= b)) << 1) & 1;
}

std::uint64_t compare_integers(const Op& op, Inputs x) {
  return accepts(op, sort_key(op, x.a), sort_key(op, x.b));
}

template <class T>
std::uint64_t compare_floats(const Op& op, Inputs x) {
  return accepts(op, read_float<T>(op, x.a), read_float<T>(op, x.b));
}

// Of the halves that start at bit `target`.
std::uint64_t compare_halves(const Op& op, Inputs x) {
  const FloatFormat format = format_of(op.type);
  return accepts(op, read_float(op, format, x.a >> op.target), read_float(op, format, x.b >> op.target));
}

// `mode` is a truth table. Both results are worked out before either is written, since `c` may be one of
// them.
void combine_predicates(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    const std::uint64_t c = (context.cell(op.c, lane) & 1) << 1;
    const std::uint64_t first = op.mode >> ((context.cell(op.a, lane) & 1) | c);
    const std::uint64_t second = op.mode >> ((context.cell(op.b, lane) & 1) | c);
    context.cell(op.d, lane) = first;
    context.cell(op.p, lane) = second;
  }
}

std::uint64_t select_bits(const Op& /*op*/, Inputs x) { return is_true(x.c) ? x.a : x.b; }
std::uint64_t select_halves(const Op& /*op*/, Inputs x) {
  return (is_true(x.a) ? x.c : 0) | (is_true(x.b) ? x.c << 16 : 0);
}

Op comparison_of(Op op, std::uint32_t outcomes) {
  op.mode = outcomes;
  op.run = lanewise<compare_integers>;
  if (op.type == ptx::Type::F32) op.run = lanewise<compare_floats<float>>;
  if (op.type == ptx::Type::F64) op.run = lanewise<compare_floats<double>>;
  if (is_half(op.type)) op.run = lanewise<compare_halves>;
  if (op.bits > 64) Decoder::reject();
  return op;
}

// Reads operands 1 and 2.
Op take_comparison(Decoder& decoder) {
  constexpr std::array<std::uint32_t, 6> kOrdered = {kEqual,         kLess | kGreater, kLess,
                                                     kLess | kEqual, kGreater,         kGreater | kEqual};
  Op op = decoder.take_typed_op();
  op.flush = decoder.take("ftz");
  op.a = decoder.source(1, op.type);
  op.b = decoder.source(2, op.type);
  if (const auto plain = decoder.take_one_of({"eq", "ne", "lt", "le", "gt", "ge"}))
    return comparison_of(op, kOrdered.at(*plain));
  if (const auto loose = decoder.take_one_of({"equ", "neu", "ltu", "leu", "gtu", "geu"})) {
    return comparison_of(op, kOrdered.at(*loose) | kUnordered);
  }
  if (decoder.take("nan")) return comparison_of(op, kUnordered);
  if (decoder.take("num")) return comparison_of(op, kLess | kEqual | kGreater);
  op.is_signed = false;
  return comparison_of(op, kOrdered.at(2 + decoder.require_one_of({"lo", "ls", "hi", "hs"})));
}

// Sets `first` to the comparison and `second` to its inverse, or for an x2 type to that of the upper halves.
void emit_comparison(Decoder& decoder, Op compare, Row first, Row second) {
  constexpr std::array<std::uint32_t, 4> kTruthTables = {0b1000, 0b1110, 0b0110, 0b1010};
  const std::optional<unsigned> combination = decoder.take_one_of({"and", "or", "xor"});
  if (!combination && second == kSinkRow) {
    compare.d = first;
    decoder.emit(std::move(compare));
    return;
  }
  Op other = compare;
  compare.d = decoder.scratch();
  other.d = decoder.scratch();
  if (is_pair(compare.type)) {
    other.target = 16;
  } else {
    other.mode = ~other.mode;
  }
  decoder.emit(compare);
  if (second != kSinkRow) decoder.emit(other);
  const Row c = combination ? decoder.source(3, ptx::Type::Pred) : kZeroRow;
  decoder.emit({.run = combine_predicates,
                .d = first,
                .p = second,
                .a = compare.d,
                .b = other.d,
                .c = c,
                .mode = kTruthTables.at(combination.value_or(3))});
}

void decode_setp(Decoder& decoder) {
  Op results;
  decoder.set_results(results);
  emit_comparison(decoder, take_comparison(decoder), results.d, results.p);
}

void decode_set(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  const Op compare = take_comparison(decoder);
  const bool pair = is_pair(compare.type);
  const Row first = decoder.scratch();
  const Row second = pair ? decoder.scratch() : kSinkRow;
  emit_comparison(decoder, compare, first, second);
  const Row truth =
      decoder.constant(ptx::is_float(type) ? narrow(format_of(type), 1) : low_mask(pair ? 16 : 32));
  if (pair) {
    decoder.emit(
        {.run = lanewise<select_halves>, .d = decoder.destination(0), .a = first, .b = second, .c = truth});
  } else {
    decoder.emit({.run = lanewise<select_bits>, .d = decoder.destination(0), .a = truth, .c = first});
  }
}

void emit_select(Decoder& decoder, ptx::Type type, Row predicate) {
  if (type == ptx::Type::B128) Decoder::reject();
  decoder.emit({.run = lanewise<select_bits>,
                .d = decoder.destination(0),
                .a = decoder.source(1, type),
                .b = decoder.source(2, type),
                .c = predicate});
}

void decode_slct(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  Op compare = comparison_of(decoder.take_typed_op(), kGreater | kEqual);
  compare.flush = decoder.take("ftz");
  compare.d = decoder.scratch();
  compare.a = decoder.source(3, compare.type);
  decoder.emit(compare);
  emit_select(decoder, type, compare.d);
}

void decode_selp(Decoder& decoder) {
  emit_select(decoder, decoder.take_type(), decoder.source(3, ptx::Type::Pred));
}

}  // namespace

Opcodes compare_opcodes() {
  return {{"setp", decode_setp}, {"set", decode_set}, {"selp", decode_selp}, {"slct", decode_slct}};
}

}  // namespace longhaul::interpreter
