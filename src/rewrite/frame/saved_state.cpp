#include "rewrite/frame/saved_state.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "rewrite/ir/edit.h"

namespace longhaul::rewrite {
namespace {

constexpr std::uint32_t kWidestAccess = 16;
constexpr std::uint32_t kBatchWords = 4;
constexpr std::uint32_t kCycleWords = 2;
constexpr std::uint32_t kDigestFactor = 0x2C9277B5;

void move_piece(Builder& build, Transfer transfer, const Place& own, const Place& saved,
                std::uint32_t bytes) {
  const Place& from = transfer == Transfer::Save ? own : saved;
  const Place& to = transfer == Transfer::Save ? saved : own;
  if (bytes < kWidestAccess) {
    build.store(to, build.load(unsigned_type(bytes), from));
    return;
  }
  const auto address = [](const Place& place) {
    return Operand{.kind = Operand::Kind::Address, .value = place.offset, .elements = {place.base}};
  };
  const Operand pair =
      group_operand(Operand::Kind::Vector, {build.fresh(Type::U64).operand, build.fresh(Type::U64).operand});
  build.emit("ld", {ptx::name_of(from.space), "v2", "b64"}, {pair, address(from)});
  build.emit("st", {ptx::name_of(to.space), "v2", "b64"}, {address(to), pair});
}

// If ptxas unrolled a copying loop, that loop could need more registers than the program does.
void keep_rolled(Builder& build) { build.emit(".pragma", {"nounroll"}, {}); }

void move_shared_range(Builder& build, Transfer transfer, const ptx::Variable& variable, const Value& saved,
                       const Value& bytes, const Value& rank, const Value& workers) {
  const Value own = build.address_of(variable);
  const auto move = [&](const Value& first, const Value& end, std::uint32_t width) {
    build.count(build.add(first, build.mul(rank, width)), end, build.mul(workers, width),
                [&](const Value& offset) {
                  keep_rolled(build);
                  move_piece(build, transfer, at(Space::Shared, build.add(own, offset)),
                             at(Space::Global, build.scaled_add(saved, offset, 1)), width);
                });
  };
  const std::uint32_t width = std::min(variable.effective_alignment(), kWidestAccess);
  const Value whole = build.bit_and(bytes, ~(width - 1));
  move(0, whole, width);
  if (variable.bytes() == 0 || variable.bytes() % width != 0) move(whole, bytes, 1);
}

}  // namespace

SavedState::SavedState(SlicedKernel& kernel, SliceMode mode) : kernel_(kernel), mode_(mode) {
  if (kernel.sites.empty()) return;
  common_words_ = (mode.batched ? kBatchWords : 0) + (mode.counts_cycles ? kCycleWords : 0);
  for (auto* variables : {&kernel.function.variables, &kernel.module.variables}) {
    for (ptx::Variable& variable : *variables) {
      if (variable.space == Space::Local) {
        variable = byte_array(variable.name, Space::Local, round_up(variable.bytes(), 4),
                              std::max(variable.effective_alignment(), 4U));
        locals_.push_back(variable);
        common_words_ += static_cast<std::uint32_t>(variable.bytes() / 4);
      } else if (variable.space == Space::Shared && variable.bytes() != 0) {
        static_shared_.push_back(variable);
        static_shared_bytes_ += static_cast<std::uint32_t>(round_up(variable.bytes(), kWidestAccess));
      } else if (variable.space == Space::Shared &&
                 (!dynamic_shared_ ||
                  variable.effective_alignment() < dynamic_shared_->effective_alignment())) {
        // All unsized arrays overlay the dynamic shared memory, and the least aligned one starts first.
        dynamic_shared_ = variable;
      }
    }
  }
  if (kernel.has_holds()) ++common_words_;
  row_words_ = common_words_;
}

Place SavedState::excuse_in(const Value& row) const { return word_of(row, common_words_ - 1); }

Value SavedState::row_address(Builder& build, Transfer transfer, const Value& resume_word) const {
  const Value rows = transfer == Transfer::Save ? LONGHAUL_PARAMETER(kernel_, build, rows_out)
                                                : LONGHAUL_PARAMETER(kernel_, build, rows_in);
  const Value tile_start = build.bit_and(resume_word, protocol::kMostRows - protocol::kRowsInTile);
  const Value lane = build.bit_and(resume_word, protocol::kRowsInTile - 1);
  return build.scaled_add(build.scaled_add(rows, tile_start, std::int64_t{4} * row_words_), lane, 4);
}

Value SavedState::slot_address(Builder& build, Transfer transfer, const Value& index) const {
  const Value slots = transfer == Transfer::Save ? LONGHAUL_PARAMETER(kernel_, build, slots_out)
                                                 : LONGHAUL_PARAMETER(kernel_, build, slots_in);
  return build.scaled_add(slots, index, LONGHAUL_PARAMETER(kernel_, build, slot_bytes));
}

Value SavedState::block_progress_address(Builder& build, Transfer transfer, const Value& slot_index) const {
  return build.scaled_add(slot_address(build, transfer, LONGHAUL_PARAMETER(kernel_, build, slot_count)),
                          slot_index, sizeof(protocol::BlockProgress));
}

void SavedState::move_common(Builder& build, Transfer transfer) const {
  const Frame& frame = kernel_.frame;
  const Value row = row_address(build, transfer, frame.resume_word);
  const Value warp_row = mode_.whole_warps && transfer == Transfer::Restore
                             ? row_address(build, transfer, frame.warp_word)
                             : row;
  std::uint32_t word = 0;
  const auto move_word = [&](const Value& value, const Value& in_row) {
    if (transfer == Transfer::Save) {
      build.store(word_of(in_row, word++), value);
    } else {
      build.assign(value, build.load(Type::U32, word_of(in_row, word++)));
    }
  };
  if (mode_.batched) {
    for (const Value& index : frame.block_index) move_word(index, warp_row);
    move_word(frame.blocks_left, warp_row);
  }
  if (mode_.counts_cycles) {
    const Value now = build.special("%clock64", Type::U64);
    const Value seen = build.add(now, frame.cycle_offset);
    const std::vector<Value> words = build.to_words(seen);
    for (const Value& half : words) move_word(half, row);
    build.from_words(seen, words);
    build.assign(frame.cycle_offset, build.sub(seen, now));
  }
  for (const ptx::Variable& local : locals_) {
    const Value own = build.address_of(local);
    const auto words = static_cast<std::uint32_t>(local.bytes() / 4);
    build.count(0, words, 1, [&](const Value& index) {
      const Place place = at(Space::Local, build.scaled_add(own, index, 4));
      const Place saved = word_of(build.scaled_add(row, index, protocol::kWordStride), word);
      const Value value = build.load(Type::U32, transfer == Transfer::Save ? place : saved);
      build.store(transfer == Transfer::Save ? saved : place, value);
      if (transfer == Transfer::Save) add_to_digest(kernel_, build, value);
    });
    word += words;
  }
}

void SavedState::move_shared(Builder& build, Transfer transfer, const Value& slot, const Value& rank,
                             const Value& workers) const {
  Value saved = build.scaled_add(slot, LONGHAUL_PARAMETER(kernel_, build, slot_shared_offset), 1);
  for (const ptx::Variable& variable : static_shared_) {
    move_shared_range(build, transfer, variable, saved, static_cast<std::int64_t>(variable.bytes()), rank,
                      workers);
    saved = build.add(saved, static_cast<std::int64_t>(round_up(variable.bytes(), kWidestAccess)));
  }
  if (dynamic_shared_) {
    move_shared_range(build, transfer, *dynamic_shared_, saved,
                      LONGHAUL_PARAMETER(kernel_, build, dynamic_shared_bytes), rank, workers);
  }
}

Value record_address(const SlicedKernel& kernel, Builder& build) {
  return build.scaled_add(LONGHAUL_PARAMETER(kernel, build, records), build.special("%ctaid.x"),
                          sizeof(protocol::Record));
}

void add_to_digest(const SlicedKernel& kernel, Builder& build, const Value& word) {
  const Operand& digest = kernel.report.digest.operand;
  build.emit("mad", {"lo", "u32"},
             {digest, digest, Value(kDigestFactor).operand, build.as_integer(word).operand});
}

Place word_of(const Value& row, std::uint32_t word) {
  return at(Space::Global, row, std::int64_t{word} * protocol::kWordStride);
}

Place field_of(const Value& address, std::size_t offset) {
  return at(Space::Global, address, static_cast<std::int64_t>(offset));
}

Place resume_word_of(Builder& build, const Value& slot, const Value& thread) {
  return field_of(build.scaled_add(slot, thread, 4), sizeof(protocol::SlotHeader));
}

Value thread_in_block(Builder& build) {
  const Value plane = build.mul(build.special("%tid.z"), build.special("%ntid.y"));
  const Value line = build.mul(build.add(plane, build.special("%tid.y")), build.special("%ntid.x"));
  return build.add(line, build.special("%tid.x"));
}

Value threads_in_block(Builder& build) {
  const Value plane = build.mul(build.special("%ntid.x"), build.special("%ntid.y"));
  return build.mul(plane, build.special("%ntid.z"));
}

}  // namespace longhaul::rewrite
