#include "ranges/saver.h"

#include <utility>

#include "platform/threads.h"

namespace longhaul::ranges {

Saver::Saver(store::CheckpointStore store, Fingerprint fingerprint, Index saved)
    : store_(std::move(store)),
      fingerprint_(std::move(fingerprint)),
      saved_(saved),
      thread_(platform::start_quiet_thread("longhaul-save", [this] { run(); })) {}

void Saver::save(const Ledger& ledger, std::vector<Witness> witnesses) {
  const std::lock_guard lock(mutex_);
  next_ = {{ledger.finished(), fingerprint_, std::move(witnesses)}, ledger.done()};
  changed_.notify_one();
}

void Saver::close() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Saver::run() {
  bool is_failing = false;
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return next_ || closing_; });
    const std::optional<Snapshot> snapshot = std::exchange(next_, std::nullopt);
    if (!snapshot) return;
    if (snapshot->done == saved_) continue;
    lock.unlock();
    const Result<void> written =
        store_.save([&](store::CheckpointWriter& file) { return snapshot->range.write(file); });
    lock.lock();
    if (written) {
      saved_ = snapshot->done;
    } else if (!is_failing) {
      warnings_.push_back(fmt::format("{}; the range goes on, and will try again", written.error().message));
    }
    is_failing = !written;
  }
}

Index Saver::saved() {
  const std::lock_guard lock(mutex_);
  return saved_;
}

std::vector<std::string> Saver::take_warnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

}  // namespace longhaul::ranges
