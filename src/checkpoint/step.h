// One call that changes the device or reads from it. It holds the session's lock.
//
//   Step step(session, "a fill", stream);
//   if (!step) return step.bypass(pass);
//   step.add(address, value, count);
//   return step.perform(pass);
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "checkpoint/session.h"
#include "runtime/cover.h"

namespace longhaul::checkpoint {

using runtime::Pass;

class Step {
 public:
  // Makes the call, and may add to its answer.
  using Live = std::function<CUresult(std::string& answer)>;
  // Does for the host what a call that succeeded did.
  using Again = std::function<void(std::string_view answer)>;

  // `what` is for messages, and is part of the digest, so its wording is fixed for good.
  Step(Session& session, std::string what, CUstream stream = nullptr);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() { leave(); }

  // Whether it is covered so far. Exactly one of the calls that return a CUresult must follow.
  explicit operator bool() const { return entered_; }

  // For a call that the driver should reject. If it does not, `what` is reported as not covered.
  CUresult bypass(const Pass& pass, std::string_view what = "a call with no current context");
  CUresult give_up(const Pass& pass, std::string_view what);

  template <class... Numbers>
  void add(Numbers... numbers) {
    (put_number(sent_, static_cast<std::uint64_t>(numbers)), ...);
  }
  void add_bytes(std::string_view bytes);
  // False, after a report, if the journal cannot take an answer this long.
  bool has_room_for(std::uint64_t bytes);

  CUresult perform(const Live& live, const Again& again = {});
  // For a call with no answer. It waits for the device afterwards.
  CUresult perform(const Pass& pass);

  // Lets other threads take the lock meanwhile. Any step of theirs is a race.
  CUresult unlocked(const Pass& pass);

 private:
  void leave();

  Session& session_;
  Session::Lock lock_;
  std::string what_;
  std::string sent_;
  bool entered_ = false;
};

}  // namespace longhaul::checkpoint
