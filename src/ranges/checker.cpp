#include "ranges/checker.h"

#include "api/host_turn.h"
#include "platform/threads.h"

namespace longhaul::ranges {
namespace {

// A checker that stops the GPU rests for this many times as long as its last sample took.
constexpr int kRestPerCheck = 20;

}  // namespace

void Sample::record(const Request& request, Crew& crew, bool was_checked) const {
  crew.finish(whole, was_checked);
  const Index base = from_c(part.base);
  if (request.has_witnesses()) crew.witness({{{base + part.first, base + part.last}, value}, seconds});
}

Checker::Checker(const Request& request, Crew& crew, int device)
    : request_(request),
      crew_(crew),
      device_(device),
      stops_gpu_(api::excludes_host(runtime::Runtime::instance().api())),
      thread_(platform::start_quiet_thread("longhaul-check", [this] { run(); })) {}

Checker::~Checker() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

bool Checker::offer(const Sample& sample) {
  const std::lock_guard lock(mutex_);
  if (sample_ || Clock::now() < rests_until_) return false;
  sample_ = sample;
  changed_.notify_one();
  return true;
}

void Checker::run() {
  std::unique_lock lock(mutex_);
  for (;; sample_.reset()) {
    changed_.wait(lock, [&] { return sample_ || closing_; });
    if (!sample_) return;
    lock.unlock();
    std::optional<api::HostTurn> turn;
    if (stops_gpu_) turn.emplace(runtime::Runtime::instance().scheduler());
    const Clock::time_point began = Clock::now();
    if (const Outcome<> checked = check(*sample_)) {
      sample_->record(request_, crew_, true);
    } else {
      crew_.halt(checked.error());
    }
    turn.reset();
    lock.lock();
    if (stops_gpu_) rests_until_ = Clock::now() + kRestPerCheck * (Clock::now() - began);
  }
}

Outcome<> Checker::check(const Sample& sample) const {
  const Outcome<std::string> own = request_.evaluate(sample.part);
  if (!own) return tl::unexpected(own.error());
  const longhaul_range_task& task = request_.task;
  if (task.agree ? task.agree(sample.value.data(), own->data(), task.user) != 0 : sample.value == *own)
    return {};
  const Index base = from_c(sample.part.base);
  return tl::unexpected(Failure{
      LONGHAUL_ERROR_MISMATCH,
      fmt::format(
          "GPU {} and the CPU disagree about the indices from {} up to {}. For floating point, build "
          "with --fmad=false and -ffp-contract=off, or set a tolerance. Otherwise suspect the functor "
          "or the GPU, and any checkpoint that they have written",
          device_, to_string(base + sample.part.first), to_string(base + sample.part.last))});
}

}  // namespace longhaul::ranges
