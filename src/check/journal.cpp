#include "check/journal.h"

#include <chrono>

#include "base/duration.h"
#include "base/log.h"
#include "check/journal_format.h"
#include "platform/file.h"
#include "platform/mapped_file.h"
#include "platform/paths.h"
#include "platform/process.h"
#include "run_folder/fields.h"

namespace longhaul::check {
namespace {

// A longer line is hashed in pieces.
constexpr std::size_t kLongestLine = 1 << 20;

std::int64_t now_in_ns() { return Duration(std::chrono::steady_clock::now().time_since_epoch()).count(); }

template <class Plain>
std::string_view bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The totals last until the process ends.
Journal::Totals* place_totals(const std::string& folder) {
  const auto mapping = platform::create_mapped_file(folder, bytes_of(Journal::Totals{}));
  if (mapping) return static_cast<Journal::Totals*>(*mapping);
  log_error("results cannot be recorded: {}", mapping.error().message);
  static Journal::Totals unshared;
  return &unshared;
}

}  // namespace

Journal::Journal(const std::string& folder, std::uint64_t most_listed)
    : path_(platform::join_path(
          folder, fmt::format("{}-{}{}", platform::own_process_id(), now_in_ns(), kListSuffix))),
      most_listed_(most_listed),
      totals_(place_totals(folder)) {}

void Journal::append(const Entry& entry, std::string_view text) {
  Entry head = entry;
  head.result.time = now_in_ns();
  head.text_bytes = text.size();
  if (!platform::append_to_file(path_, std::string(bytes_of(head)).append(text))) totals_->has_failed = true;
}

void Journal::add_result(Observation::Kind kind, std::int64_t amount, const Digest& digest,
                         const KernelList& kernels, std::uint64_t region) {
  const std::lock_guard lock(mutex_);
  totals_->of_results.include(digest);
  totals_->has_overflowed = ++totals_->results > most_listed_;
  if (totals_->has_overflowed) return;
  const auto [list, is_new] = kernel_lists_.try_emplace(kernels, kernel_lists_.size() + 1);
  if (is_new) {
    std::string symbols;
    for (const std::string& symbol : kernels) symbols += run_folder::join_fields({symbol});
    append({.tag = Entry::Tag::Kernels}, symbols);
  }
  append({.result = {kind, list->second, amount, digest, 0, history_}, .region = region});
}

void Journal::add_kernel(std::string_view symbol, KernelTraits traits) {
  const std::lock_guard lock(mutex_);
  append({.tag = Entry::Tag::Kernel, .traits = traits}, symbol);
}

void Journal::add_launch(std::uint64_t shape) {
  const std::lock_guard lock(mutex_);
  history_ = Digest::of_number(history_).exact ^ shape;
}

void Journal::add_printed(std::string_view text) {
  const std::lock_guard lock(mutex_);
  totals_->printed_bytes += text.size();
  for (const char letter : text) {
    line_ += letter;
    if (letter != '\n' && line_.size() < kLongestLine) continue;
    totals_->of_lines.include(Digest::of_line(line_));
    line_.clear();
  }
  totals_->of_open_line = line_.empty() ? Digest{} : Digest::of_line(line_);
}

void Journal::add_gap(const std::string& sentence) {
  const std::lock_guard lock(mutex_);
  if (gaps_.insert(sentence).second) append({.tag = Entry::Tag::Gap}, sentence);
}

void Journal::withdraw_looks_at(std::uint64_t region) {
  const std::lock_guard lock(mutex_);
  append({.tag = Entry::Tag::Withdrawal, .region = region});
}

std::uint64_t Journal::count_launch() {
  const std::lock_guard lock(mutex_);
  return ++totals_->launches;
}

void Journal::mark_concurrent() {
  const std::lock_guard lock(mutex_);
  totals_->is_concurrent = true;
}

void Journal::mark_held_back() {
  const std::lock_guard lock(mutex_);
  if (totals_->held_back_at == 0) totals_->held_back_at = now_in_ns();
}

void Journal::set_unread(bool has_unread) {
  const std::lock_guard lock(mutex_);
  totals_->has_unread = has_unread;
}

}  // namespace longhaul::check
