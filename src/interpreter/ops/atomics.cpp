#include <utility>

#include "interpreter/ops/floats.h"
#include "interpreter/ops/memory_access.h"

namespace longhaul::interpreter {
namespace {

enum class AtomicKind : std::uint8_t {
  Add,
  And,
  Or,
  Xor,
  Exchange,
  CompareAndSwap,
  Increment,
  Decrement,
  Min,
  Max
};

std::uint64_t updated_float(const Op& op, std::uint64_t old, std::uint64_t b, bool flushes) {
  const FloatFormat format = format_of(op.type);
  const auto flushed = [&](std::uint64_t bits) { return flushes ? format.flush(bits) : bits; };
  std::uint64_t result = 0;
  for (unsigned shift = 0; shift <= (is_pair(op.type) ? 16U : 0U); shift += 16) {
    const double x = widen(format, flushed(old >> shift));
    const double y = widen(format, flushed(b >> shift));
    double value = op.type == ptx::Type::F64 ? x + y : add_for_narrowing(x, y);
    if (static_cast<AtomicKind>(op.mode) == AtomicKind::Min) value = std::fmin(x, y);
    if (static_cast<AtomicKind>(op.mode) == AtomicKind::Max) value = std::fmax(x, y);
    result |= flushed(narrow(format, value)) << shift;
  }
  return result;
}

std::uint64_t updated_integer(const Op& op, std::uint64_t old, std::uint64_t b, std::uint64_t c) {
  const std::uint64_t old_key = sort_key(op, old);
  const std::uint64_t b_key = sort_key(op, b);
  switch (static_cast<AtomicKind>(op.mode)) {
    case AtomicKind::Add:
      return old + b;
    case AtomicKind::And:
      return old & b;
    case AtomicKind::Or:
      return old | b;
    case AtomicKind::Xor:
      return old ^ b;
    case AtomicKind::Exchange:
      return b;
    case AtomicKind::CompareAndSwap:
      return old_key == b_key ? c : old;
    case AtomicKind::Increment:
      return old_key >= b_key ? 0 : old + 1;
    case AtomicKind::Decrement:
      return old == 0 || old_key > b_key ? b : old - 1;
    case AtomicKind::Min:
      return old_key < b_key ? old : b;
    default:
      return old_key > b_key ? old : b;
  }
}

template <class T>
void update_atomically(Context& context, const Op& op, LaneMask lanes) {
  const bool is_float = ptx::is_float(op.type);
  for (const unsigned lane : Lanes{lanes}) {
    std::byte* place =
        context.locate(op, static_cast<std::uint32_t>(sizeof(T) * op.inputs.size()), lane, Access::Write);
    // Single-precision atomics flush subnormals in global memory, but not in shared memory.
    const bool flushes = op.type == ptx::Type::F32 && op.space != ptx::Space::Shared &&
                         !in_window(context.cell(op.a, lane), kSharedWindow);
    std::array<T, 8> old = {};
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const std::uint64_t b = context.cell(op.inputs[i], lane);
      const auto updated = [&] {
        return static_cast<T>(is_float ? updated_float(op, old[i], b, flushes)
                                       : updated_integer(op, old[i], b, context.cell(op.c, lane)));
      };
      const std::atomic_ref<T> word = atomic_at<T>(place + i * sizeof(T));
      old[i] = word.load();
      while (!word.compare_exchange_weak(old[i], updated())) {
      }
    }
    for (std::size_t i = 0; i < op.outputs.size(); ++i) context.cell(op.outputs[i], lane) = old[i];
  }
}

// `inputs` holds the two halves of `b`, then those of `c`.
void update_128_bits(Context& context, const Op& op, LaneMask lanes) {
  const std::scoped_lock lock(wide_access_mutex());
  for (const unsigned lane : Lanes{lanes}) {
    std::byte* place = context.locate(op, 16, lane, Access::Write);
    const auto input = [&](std::size_t index) { return context.cell(op.inputs[index], lane); };
    const std::array<std::uint64_t, 2> old = {load_bits(place, 8), load_bits(place + 8, 8)};
    if (op.inputs.size() == 2 || (old[0] == input(0) && old[1] == input(1))) {
      store_bits(place, 8, input(op.inputs.size() - 2));
      store_bits(place + 8, 8, input(op.inputs.size() - 1));
    }
    for (std::size_t i = 0; i < op.outputs.size(); ++i) context.cell(op.outputs[i], lane) = old.at(i);
  }
}

Handler atomic_handler(const Op& op) {
  const auto kind = static_cast<AtomicKind>(op.mode);
  if (op.bits == 16) return update_atomically<std::uint16_t>;
  if (op.bits == 32) return update_atomically<std::uint32_t>;
  if (op.bits == 64) return update_atomically<std::uint64_t>;
  if (op.bits == 128 && (kind == AtomicKind::Exchange || kind == AtomicKind::CompareAndSwap))
    return update_128_bits;
  Decoder::reject();
}

void decode_atomic(Decoder& decoder) {
  const std::size_t address = decoder.opcode() == "atom" ? 1 : 0;
  take_memory_order(decoder);
  decoder.take("noftz");
  const unsigned width = decoder.take_vector_width();
  Op op = decoder.take_typed_op();
  op.mode = decoder.require_one_of({"add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"});
  op.run = atomic_handler(op);
  op.space = decoder.take_space();
  decoder.set_address(op, decoder.operand(address));
  op.inputs = decoder.sources(decoder.operand(address + 1), op.type);
  if (address == 1) {
    op.outputs = decoder.destinations(decoder.operand(0), op.type);
    op.cost = Op::kPollingCost;
  }
  if (op.inputs.size() != (op.bits == 128 ? 2 : width) || op.outputs.size() > op.inputs.size()) {
    Decoder::reject("its vector has the wrong length");
  }
  if (static_cast<AtomicKind>(op.mode) == AtomicKind::CompareAndSwap) {
    const std::vector<Row> replacement = decoder.sources(decoder.operand(address + 2), op.type);
    if (replacement.size() != op.inputs.size()) Decoder::reject("its vector has the wrong length");
    op.c = replacement.front();
    if (op.bits == 128) op.inputs.insert(op.inputs.end(), replacement.begin(), replacement.end());
  }
  decoder.emit(std::move(op));
}

// An update of one word that all fences share orders them as a fence would, and ThreadSanitizer understands
// it.
void run_fence(Context& /*context*/, const Op& /*op*/, LaneMask /*lanes*/) {
  static std::atomic<std::uint32_t> fences = 0;
  ++fences;
}

void decode_fence(Decoder& decoder) {
  decoder.ignore_prefixed("");
  decoder.emit({.run = run_fence});
}

}  // namespace

Opcodes atomic_opcodes() {
  return {{"atom", decode_atomic}, {"red", decode_atomic}, {"fence", decode_fence}, {"membar", decode_fence}};
}

}  // namespace longhaul::interpreter
