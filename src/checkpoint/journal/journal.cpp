#include "checkpoint/journal/journal.h"

#include <utility>

namespace longhaul::checkpoint {
namespace {

// Early steps all get an entry, so that a mismatch among them is named exactly.
constexpr std::uint64_t kExactSteps = 10'000;
constexpr std::uint64_t kStepsBetweenChecks = 1024;
constexpr std::uint64_t kCheckMask = (1 << 28) - 1;
constexpr std::size_t kJournalPieceBytes = 1 << 20;

}  // namespace

void Journal::load(std::string bytes) {
  if (bytes.empty()) return;
  add_piece(std::move(bytes));
  loaded_ = WireReader(*pieces_.front());
  next_entry_ = loaded_.number();
}

void Journal::advance(std::string_view sent) {
  std::string input;
  put_number(input, digest_.high);
  put_number(input, digest_.low);
  digest_ = hash_bytes(input.append(sent));
  ++steps_;
}

bool Journal::is_young() const { return steps_ <= kExactSteps; }

void Journal::record(int result, std::string answer) {
  if (result == 0 && answer.empty() && !is_young() && steps_ - last_entry_ < kStepsBetweenChecks) return;
  put_number(tail_, steps_ - std::exchange(last_entry_, steps_));
  put_number(tail_, digest_.low & kCheckMask);
  put_number(tail_, static_cast<std::uint32_t>(result));
  put_number(tail_, answer.size());
  if (tail_.size() + answer.size() < kJournalPieceBytes) {
    tail_ += answer;
  } else {
    seal();
    add_piece(std::move(answer));
  }
}

Journal::Recalled Journal::recall() {
  if (steps_ != next_entry_) return {};
  if (loaded_.number() != (digest_.low & kCheckMask)) return {.matches = false};
  Recalled recalled = {.result = static_cast<int>(loaded_.number()), .answer = loaded_.text()};
  recalled.matches = !loaded_.failed();
  last_entry_ = steps_;
  next_entry_ = loaded_.at_end() ? 0 : steps_ + loaded_.number();
  return recalled;
}

const Journal::Pieces& Journal::seal() {
  add_piece(std::exchange(tail_, {}));
  return pieces_;
}

void Journal::add_piece(std::string bytes) {
  sealed_bytes_ += bytes.size();
  bytes.shrink_to_fit();
  if (!bytes.empty()) pieces_.push_back(std::make_shared<const std::string>(std::move(bytes)));
}

}  // namespace longhaul::checkpoint
