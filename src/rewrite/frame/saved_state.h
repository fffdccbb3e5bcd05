// The pass lay_out_state decides where a suspended thread and its block keep their memory. Its result also
// emits the code that moves that memory there and back. protocol.h explains rows and slots.
//
// A row starts with the *common words*, which every safepoint saves: the position in a batch, the cycle
// count, all local variables, and in a kernel with holds the excuse (meetings.h). The registers of the
// thread's safepoint follow. Local variables are padded, since a row is copied word by word:
//
//   .local .u8 text[6];    ->    .local .align 4 .b8 text[8];
#pragma once

#include <optional>
#include <vector>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

enum class Transfer : std::uint8_t { Save, Restore };

// These choices of earlier passes change what a thread saves and how it resumes.
struct SliceMode {
  bool batched = false;        // A launched block runs several of the program's blocks.
  bool whole_warps = false;    // The lanes of a warp suspend and resume together (divergence.h).
  bool counts_cycles = false;  // The program reads %clock or %clock64.
};

class SavedState {
 public:
  SavedState(SlicedKernel& kernel, SliceMode mode);

  const SliceMode& mode() const { return mode_; }

  std::uint32_t common_words() const { return common_words_; }
  // Makes room in each row for this many words of registers. Call it before any row's address is emitted.
  void set_register_words(std::uint32_t words) { row_words_ = common_words_ + words; }
  std::uint32_t row_words() const { return row_words_; }

  std::uint32_t static_shared_bytes() const { return static_shared_bytes_; }
  bool has_dynamic_shared() const { return dynamic_shared_.has_value(); }
  bool has_shared() const { return has_dynamic_shared() || !static_shared_.empty(); }

  // Returns the address of the first word of the row that `resume_word` names.
  Value row_address(Builder& build, Transfer transfer, const Value& resume_word) const;
  Value slot_address(Builder& build, Transfer transfer, const Value& index) const;
  Value block_progress_address(Builder& build, Transfer transfer, const Value& slot_index) const;

  // The prologue writes this word, which is not zero for an excused thread.
  Place excuse_in(const Value& row) const;

  // Saves or restores the common words, in the row that Frame::resume_word names.
  void move_common(Builder& build, Transfer transfer) const;
  // Saves or restores shared memory. `workers` threads divide the work, and this one is number `rank`.
  void move_shared(Builder& build, Transfer transfer, const Value& slot, const Value& rank,
                   const Value& workers) const;

 private:
  const SlicedKernel& kernel_;
  SliceMode mode_;
  std::vector<ptx::Variable> locals_;
  std::vector<ptx::Variable> static_shared_;
  std::optional<ptx::Variable> dynamic_shared_;
  std::uint32_t common_words_ = 0;
  std::uint32_t row_words_ = 0;
  std::uint32_t static_shared_bytes_ = 0;
};

inline SavedState lay_out_state(SlicedKernel& kernel, SliceMode mode) { return {kernel, mode}; }

// Returns the address of the launched block's protocol::Record.
Value record_address(const SlicedKernel& kernel, Builder& build);

// Folds a word into Report::digest.
void add_to_digest(const SlicedKernel& kernel, Builder& build, const Value& word);

Place word_of(const Value& row, std::uint32_t word);
Place field_of(const Value& address, std::size_t offset);
Place resume_word_of(Builder& build, const Value& slot, const Value& thread);

Value thread_in_block(Builder& build);
Value threads_in_block(Builder& build);

}  // namespace longhaul::rewrite
