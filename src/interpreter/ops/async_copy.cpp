// `cp.async`. A copy lands at the last moment that PTX allows, when its thread waits for it, so that a
// missing wait shows.
#include <algorithm>
#include <cstring>
#include <utility>

#include "interpreter/ops/lanewise.h"
#include "interpreter/ops/memory_access.h"

namespace longhaul::interpreter {
namespace {

// Copies `mode` bytes to the Op's address. Row `b` is the source, and only `c` bytes of it are read.
void start_copy(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    Thread& thread = context.thread(lane);
    AsyncCopy copy = {context.locate(op, op.mode, lane, Access::Write), {}, op.mode, thread.committed_groups};
    const Address source = context.cell(op.b, lane);
    const std::uint32_t wanted = std::min(static_cast<std::uint32_t>(context.cell(op.c, lane)), op.mode);
    if (wanted != 0 && source % op.mode != 0)
      context.locate(ptx::Space::Global, source, op.mode, lane, Access::Read);
    const std::uint32_t piece = wanted % 4 == 0 ? 4 : 1;
    for (std::uint32_t done = 0; done < wanted; done += piece) {
      const std::uint64_t bits =
          load_bits(context.locate(ptx::Space::Global, source + done, piece, lane, Access::Read), piece);
      std::memcpy(&copy.data[done], &bits, piece);
    }
    thread.copies.push_back(copy);
  }
}

void commit_copies(Context& context, const Op& /*op*/, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) ++context.thread(lane).committed_groups;
}

// Leaves the newest `mode` groups in flight.
void finish_copies(Context& context, const Op& op, LaneMask lanes) {
  for (const unsigned lane : Lanes{lanes}) {
    Thread& thread = context.thread(lane);
    auto copy = thread.copies.begin();
    for (; copy != thread.copies.end() && copy->group + op.mode < thread.committed_groups; ++copy) {
      std::memcpy(copy->destination, copy->data.data(), copy->bytes);
    }
    thread.copies.erase(thread.copies.begin(), copy);
  }
}

std::uint64_t size_unless_ignored(const Op& /*op*/, Inputs x) { return is_true(x.a) ? 0 : x.b; }

Row source_size(Decoder& decoder, std::uint32_t bytes) {
  const std::size_t policies = decoder.instruction().has("L2::cache_hint") ? 1 : 0;
  if (decoder.operand_count() <= 3 + policies) return decoder.constant(bytes);
  const ptx::Operand& size = decoder.operand(3);
  const Row row = decoder.source(size, ptx::Type::U32);
  if (!size.is(ptx::Operand::Kind::Register) || decoder.register_type(size) != ptx::Type::Pred) return row;
  const Row chosen = decoder.scratch();
  decoder.emit({.run = lanewise<size_unless_ignored>, .d = chosen, .a = row, .b = decoder.constant(bytes)});
  return chosen;
}

void decode_start_copy(Decoder& decoder) {
  decoder.require_one_of({"ca", "cg"});
  decoder.ignore_prefixed("L2::");
  decoder.require_one_of({"shared", "shared::cta"});
  decoder.require_one_of({"global"});
  Op op = {.run = start_copy,
           .space = ptx::Space::Shared,
           .mode = static_cast<std::uint32_t>(decoder.immediate(2))};
  if (op.mode != 4 && op.mode != 8 && op.mode != 16) Decoder::reject("its size must be 4, 8 or 16");
  decoder.set_address(op, decoder.operand(0));

  Op source = {.run = lanewise<add_bits>, .space = ptx::Space::Global, .d = decoder.scratch()};
  decoder.set_address(source, decoder.operand(1));
  source.b = decoder.constant(source.offset);
  decoder.emit(source);
  op.b = source.d;
  op.c = source_size(decoder, op.mode);
  decoder.emit(std::move(op));
}

void decode_copy(Decoder& decoder) {
  decoder.require_one_of({"async"});
  if (decoder.take("commit_group")) {
    decoder.emit({.run = commit_copies});
  } else if (decoder.take("wait_group")) {
    decoder.emit({.run = finish_copies, .mode = static_cast<std::uint32_t>(decoder.immediate(0))});
  } else if (decoder.take("wait_all")) {
    decoder.emit({.run = commit_copies});
    decoder.emit({.run = finish_copies});
  } else {
    decode_start_copy(decoder);
  }
}

}  // namespace

Opcodes async_copy_opcodes() { return {{"cp", decode_copy}}; }

}  // namespace longhaul::interpreter
