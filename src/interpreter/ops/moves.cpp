// Moves, loads, stores and address conversion.
#include <algorithm>
#include <utility>

#include "interpreter/ops/lanewise.h"
#include "interpreter/ops/memory_access.h"

namespace longhaul::interpreter {
namespace {

// Up to 256 bits, as elements of up to 64.
class BitString {
 public:
  std::uint64_t get(std::size_t index, unsigned bits) const {
    return words_[index * bits / 64] >> (index * bits % 64);
  }
  void set(std::size_t index, unsigned bits, std::uint64_t value) {
    words_[index * bits / 64] |= (value & low_mask(bits)) << (index * bits % 64);
  }

 private:
  std::array<std::uint64_t, 4> words_ = {};
};

BitString gather(const Context& context, const std::vector<Row>& rows, unsigned bits, unsigned lane) {
  BitString value;
  for (std::size_t i = 0; i < rows.size(); ++i) value.set(i, bits, context.cell(rows[i], lane));
  return value;
}

void scatter(const Context& context, const Op& op, const BitString& value, unsigned lane) {
  for (std::size_t i = 0; i < op.outputs.size(); ++i)
    context.cell(op.outputs[i], lane) = extend(op, value.get(i, op.bits));
}

// From inputs of `mode` bits to outputs of `bits` bits.
void repack(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes})
    scatter(context, op, gather(context, op.inputs, op.mode, lane), lane);
}

void load_scalar(Context& context, const Op& op, LaneMask lanes) {
  const std::uint32_t bytes = op.bits / 8U;
  for (const unsigned lane : Lanes{lanes}) {
    context.cell(op.d, lane) = extend(op, load_bits(context.locate(op, bytes, lane, Access::Read), bytes));
  }
}

void store_scalar(Context& context, const Op& op, LaneMask lanes) {
  const std::uint32_t bytes = op.bits / 8U;
  for (const unsigned lane : Lanes{lanes})
    store_bits(context.locate(op, bytes, lane, Access::Write), bytes, context.cell(op.b, lane));
}

// A vector has `mode` bytes, and moves in pieces that are as large as the host's atomics.
void load_vector(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    std::byte* place = context.locate(op, op.mode, lane, Access::Read);
    BitString value;
    for (std::size_t i = 0; 8 * i < op.mode; ++i)
      value.set(i, 64, load_bits(place + 8 * i, std::min(op.mode, 8U)));
    scatter(context, op, value, lane);
  }
}

void store_vector(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    std::byte* place = context.locate(op, op.mode, lane, Access::Write);
    const BitString value = gather(context, op.inputs, op.bits, lane);
    for (std::size_t i = 0; 8 * i < op.mode; ++i)
      store_bits(place + 8 * i, std::min(op.mode, 8U), value.get(i, 64));
  }
}

void in_one_piece(Context& context, const Op& op, LaneMask lanes) {
  const std::scoped_lock lock(wide_access_mutex());
  op.inner(context, op, lanes);
}

void decode_load_or_store(Decoder& decoder) {
  const bool stores = decoder.opcode() == "st";
  const bool races = take_memory_order(decoder);
  const unsigned width = decoder.take_vector_width();
  Op op = decoder.take_typed_op();
  op.space = decoder.take_space();
  op.mode = width * ptx::size_of(op.type);
  op.bits = std::min<std::uint8_t>(op.bits, 64);
  decoder.set_address(op, decoder.operand(stores ? 0 : 1));
  std::vector<Row> rows = stores ? decoder.sources(decoder.operand(1), op.type)
                                 : decoder.destinations(decoder.operand(0), op.type);
  if (op.mode > 32 || rows.size() * op.bits != std::size_t{8} * op.mode)
    Decoder::reject("its vector has the wrong length");
  if (rows.size() == 1) {
    op.run = stores ? store_scalar : load_scalar;
    (stores ? op.b : op.d) = rows.front();
  } else {
    op.run = stores ? store_vector : load_vector;
    (stores ? op.inputs : op.outputs) = std::move(rows);
  }
  if (races && !stores) op.cost = Op::kPollingCost;
  if (races && op.mode > 8) op.inner = std::exchange(op.run, in_one_piece);
  decoder.emit(std::move(op));
}

void decode_move(Decoder& decoder) {
  const unsigned width = decoder.take_vector_width();
  Op op = decoder.take_typed_op();
  const auto element_type = [&](const ptx::Operand& side) {
    return op.type == ptx::Type::B128 && side.is(ptx::Operand::Kind::Vector) ? ptx::Type::B64 : op.type;
  };
  op.outputs = decoder.destinations(decoder.operand(0), element_type(decoder.operand(0)));
  op.inputs = decoder.sources(decoder.operand(1), element_type(decoder.operand(1)));
  if (op.outputs.size() == 1 && op.inputs.size() == 1) {
    decoder.emit({.run = lanewise<copy_bits>, .d = op.outputs.front(), .a = op.inputs.front()});
    return;
  }
  const std::size_t total = std::size_t{width} * op.bits;
  for (const std::size_t count : {op.outputs.size(), op.inputs.size()}) {
    if (count == 0 || total > 256 || total % count != 0 || total / count > 64)
      Decoder::reject("its vector has the wrong length");
  }
  op.run = repack;
  op.mode = static_cast<std::uint32_t>(total / op.inputs.size());
  op.bits = static_cast<std::uint8_t>(total / op.outputs.size());
  decoder.emit(std::move(op));
}

Address window_of(const Context& context, ptx::Space space) {
  switch (space) {
    case ptx::Space::Shared:
      return kSharedWindow;
    case ptx::Space::Local:
      return kLocalWindow;
    case ptx::Space::Const:
      return context.grid->constants;
    default:
      return parameter_window(context.grid->number);
  }
}

void to_generic(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    const Address address = context.cell(op.a, lane) & kWindowMask;
    const bool in_frame = op.space == ptx::Space::Param && address >= kLocalBase;
    context.cell(op.d, lane) = window_of(context, in_frame ? ptx::Space::Local : op.space) + address;
  }
}

void from_generic(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    const Address address = context.cell(op.a, lane);
    const bool in_frame = op.space == ptx::Space::Param && in_window(address, kLocalWindow);
    context.cell(op.d, lane) =
        (address - window_of(context, in_frame ? ptx::Space::Local : op.space)) & kWindowMask;
  }
}

bool is_in_space(const Context& context, ptx::Space space, Address address) {
  const Address offset = address - window_of(context, space);
  switch (space) {
    case ptx::Space::Global:
      return !in_window(address, kSharedWindow) && !in_window(address, kLocalWindow);
    case ptx::Space::Const:
      return offset < context.grid->constant_bytes;
    case ptx::Space::Param:
      return offset - kParameterBase < context.grid->parameters.size();
    default:
      return offset <= kWindowMask;
  }
}

void test_space(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes})
    context.cell(op.d, lane) = as_bit(is_in_space(context, op.space, context.cell(op.a, lane)));
}

void decode_address_conversion(Decoder& decoder) {
  const bool tests = decoder.opcode() == "isspacep";
  const Op op = {.type = tests ? ptx::Type::U64 : decoder.take_type(), .space = decoder.take_space()};
  if (op.space == kGeneric) Decoder::reject();
  Handler handler = decoder.take("to") ? from_generic : to_generic;
  if (op.space == ptx::Space::Global) handler = lanewise<copy_bits>;
  decoder.emit(op, tests ? test_space : handler, 1);
}

void decode_hint(Decoder& decoder) { decoder.ignore_prefixed(""); }

void decode_cache_policy(Decoder& decoder) {
  decode_hint(decoder);
  decoder.emit({.run = lanewise<copy_bits>, .d = decoder.destination(0)});
}

}  // namespace

Opcodes move_opcodes() {
  return {
      {"mov", decode_move},
      {"ld", decode_load_or_store},
      {"ldu", decode_load_or_store},
      {"st", decode_load_or_store},
      {"cvta", decode_address_conversion},
      {"isspacep", decode_address_conversion},
      {"prefetch", decode_hint},
      {"prefetchu", decode_hint},
      {"applypriority", decode_hint},
      {"discard", decode_hint},
      {"pmevent", decode_hint},
      {"griddepcontrol", decode_hint},
      {".pragma", decode_hint},
      {"createpolicy", decode_cache_policy},
  };
}

}  // namespace longhaul::interpreter
