// Where a suspended thread and block keep their state, and the code that moves memory there and back.
#pragma once

#include <optional>
#include <vector>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

enum class Transfer : std::uint8_t { Save, Restore };

// A row starts with what every safepoint saves: the position in a batch, the cycle count, all local
// variables, and in a kernel with holds a word for the excuse (meetings.h). The safepoint's registers follow.
class SavedState {
 public:
  // Pads local variables to whole words.
  explicit SavedState(SlicedKernel& kernel);

  std::uint32_t common_words() const { return common_words_; }
  void set_register_words(std::uint32_t words) { row_words_ = common_words_ + words; }
  std::uint32_t row_words() const { return row_words_; }

  std::uint32_t static_shared_bytes() const { return static_shared_bytes_; }
  bool has_dynamic_shared() const { return dynamic_shared_.has_value(); }
  bool has_shared() const { return has_dynamic_shared() || !static_shared_.empty(); }

  // The address of word 0 of the row in `resume_word`.
  Value row_address(Builder& build, Transfer transfer, const Value& resume_word) const;
  Value slot_address(Builder& build, Transfer transfer, const Value& index) const;
  Value tally_address(Builder& build, Transfer transfer, const Value& slot_index) const;

  // The prologue writes this word, which is not zero for an excused thread.
  Place excuse_in(const Value& row) const;

  // In the row of Frame::resume_word.
  void move_common(Builder& build, Transfer transfer) const;
  // Shared among `workers` threads, of which this one is number `rank`.
  void move_shared(Builder& build, Transfer transfer, const Value& slot, const Value& rank,
                   const Value& workers) const;

 private:
  const SlicedKernel& kernel_;
  std::vector<ptx::Variable> locals_;
  std::vector<ptx::Variable> static_shared_;
  std::optional<ptx::Variable> dynamic_shared_;
  std::uint32_t common_words_ = 0;
  std::uint32_t row_words_ = 0;
  std::uint32_t static_shared_bytes_ = 0;
};

Value record_address(const SlicedKernel& kernel, Builder& build);

// Folds a word into Report::digest.
void add_to_digest(const SlicedKernel& kernel, Builder& build, const Value& word);

Place word_of(const Value& row, std::uint32_t word);
Place field_of(const Value& address, std::size_t offset);
Place resume_word_of(Builder& build, const Value& slot, const Value& thread);

Value thread_in_block(Builder& build);
Value threads_in_block(Builder& build);

}  // namespace longhaul::rewrite
