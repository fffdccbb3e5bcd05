#include "checkpoint/step.h"

#include <utility>

namespace longhaul::checkpoint {

Step::Step(Session& session, std::string what, CUstream stream)
    : session_(session), lock_(session.lock()), what_(std::move(what)) {
  entered_ = session.enter_step(stream);
  if (entered_) put_text(sent_, what_);
}

void Step::leave() {
  if (!lock_) lock_.lock();
  if (std::exchange(entered_, false)) session_.leave_step();
}

CUresult Step::bypass(const Pass& pass, std::string_view what) {
  if (!session_.is_covered()) return unlocked(pass);
  const CUresult result = pass();
  if (result == CUDA_SUCCESS) session_.give_up(what);
  return result;
}

CUresult Step::give_up(const Pass& pass, std::string_view what) {
  session_.give_up(what);
  return unlocked(pass);
}

CUresult Step::unlocked(const Pass& pass) {
  lock_.unlock();
  const CUresult result = pass();
  lock_.lock();
  return result;
}

void Step::add_bytes(std::string_view bytes) {
  const ContentHash hash = hash_bytes(bytes);
  add(hash.high, hash.low);
}

CUresult Step::perform(const Live& live, const Again& again) {
  Journal& journal = session_.journal();
  journal.advance(sent_);
  session_.device().has_steps = true;
  if (session_.is_replaying()) {
    const Summary& saved = session_.saved();
    const Journal::Recalled recalled = session_.recall(what_);
    const bool is_last = journal.steps() == saved.steps;
    // If the checkpoint has a suspended job, its launch is really made, and restores memory as it starts.
    if (!is_last || saved.job.kernel.empty()) {
      if (recalled.result == CUDA_SUCCESS && again) again(recalled.answer);
      if (is_last) session_.restore(std::nullopt);
      session_.end_host_reads();
      return static_cast<CUresult>(recalled.result);
    }
  } else {
    session_.record_host_reads();
  }
  std::string answer;
  const CUresult result = live(answer);
  if (session_.is_replaying()) session_.refuse("its kernel could not be launched again");
  if (result != CUDA_SUCCESS) session_.note_fault();
  if (session_.is_covered() && session_.journal_has_room_for(answer.size())) journal.record(result, answer);
  session_.end_host_reads();
  return result;
}

CUresult Step::perform(const Pass& pass) {
  return perform([&](std::string& /*answer*/) {
    const CUresult result = pass();
    return result == CUDA_SUCCESS ? session_.api().cuCtxSynchronize() : result;
  });
}

}  // namespace longhaul::checkpoint
