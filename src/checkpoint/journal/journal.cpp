#include "checkpoint/journal/journal.h"

#include <utility>

namespace longhaul::checkpoint {
namespace {

// Early steps all get an entry, so that a mismatch among them is named exactly.
constexpr std::uint64_t kExactSteps = 10'000;
constexpr std::uint64_t kStepsBetweenChecks = 1024;
constexpr std::uint64_t kShortCheckMask = (1 << 28) - 1;

}  // namespace

void Journal::begin_replay(Rules rules) {
  rules_ = rules;
  read_entry();
}

void Journal::add_to_digest(std::string_view sent) {
  std::string input;
  put_number(input, digest_.high);
  put_number(input, digest_.low);
  digest_ = hash_bytes(input.append(sent));
}

void Journal::advance(std::string_view sent) {
  add_to_digest(sent);
  ++steps_;
}

bool Journal::is_young() const { return steps_ <= kExactSteps; }

std::uint64_t Journal::check() const {
  return rules_ == Rules::SameProgram ? digest_.low & kShortCheckMask : digest_.low;
}

void Journal::record_host_reads(std::string_view reads) {
  if (!reads.empty()) add_entry(kHostReads, reads);
}

void Journal::record(int result, std::string_view answer) {
  if (result != 0 || !answer.empty() || is_young() || steps_ - last_entry_ >= kStepsBetweenChecks)
    add_entry(static_cast<std::uint32_t>(result), answer);
}

void Journal::add_entry(std::uint32_t result, std::string_view answer) {
  std::string head;
  put_number(head, steps_ - std::exchange(last_entry_, steps_));
  put_number(head, check());
  put_number(head, result);
  put_number(head, answer.size());
  file_.append(head);
  file_.append(answer);
}

Journal::Recalled Journal::recall() {
  Recalled recalled;
  while (next_.step == steps_) {
    if (next_.check != check()) return {.matches = false};
    last_entry_ = steps_;
    if (next_.result != kHostReads) {
      std::swap(recalled_, next_);
      recalled = {.result = static_cast<int>(recalled_.result), .answer = recalled_.answer};
    }
    read_entry();
  }
  recalled.matches = !file_.damage();
  return recalled;
}

std::string_view Journal::next_host_reads() const {
  return next_.step == steps_ + 1 && next_.result == kHostReads ? std::string_view(next_.answer) : "";
}

std::uint64_t Journal::read_number() {
  constexpr std::size_t kLongestNumber = 10;
  std::string bytes;
  do {
    file_.read(1, bytes);
  } while (!file_.damage() && bytes.size() < kLongestNumber && (bytes.back() & 0x80) != 0);
  return WireReader(bytes).number();
}

void Journal::read_entry() {
  next_.step = 0;
  next_.answer.clear();
  if (file_.is_all_read()) {
    next_.answer.shrink_to_fit();
    return;
  }
  const std::uint64_t step = last_entry_ + read_number();
  next_.check = read_number();
  next_.result = static_cast<std::uint32_t>(read_number());
  file_.read(read_number(), next_.answer);
  if (!file_.damage()) next_.step = step;
}

}  // namespace longhaul::checkpoint
