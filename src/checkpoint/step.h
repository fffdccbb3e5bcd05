// A *step* is one driver call that changes the device or reads from it. A hook makes a Step, adds the
// arguments that identify the call, and performs it. While recording, that makes the call and journals its
// *answer*, which is what the host got back. In a replay, it skips the call and takes the answer from the
// journal. A Step holds the session's lock. `pass` makes the call as it would be made without checkpoints.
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
#include "runtime/wrapper.h"

namespace longhaul::checkpoint {

using Pass = runtime::PassOn;

class Step {
 public:
  // Makes the call while recording, and appends to `answer` whatever a replay will need.
  using Live = std::function<CUresult(std::string& answer)>;
  // Repeats in a replay the effects that a successful call had on the host.
  using Again = std::function<void(std::string_view answer)>;

  // `what` names the call in messages. It is also part of the digest, so rewording it breaks saved
  // checkpoints.
  Step(Session& session, std::string what, CUstream stream = nullptr);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() { leave(); }

  // Returns whether the session accepted the step. If it did not, do not call perform().
  explicit operator bool() const { return entered_; }

  // Makes a call that the driver should reject, without journaling it. If the driver accepts it, the session
  // gives up and names `what`.
  CUresult bypass(const Pass& pass, std::string_view what = "a call with no current context");
  // Makes the session give up and name `what`, and then makes the call.
  CUresult give_up(const Pass& pass, std::string_view what);

  // These two add arguments of the call to the digest.
  template <class... Numbers>
  void add(Numbers... numbers) {
    (put_number(sent_, static_cast<std::uint64_t>(numbers)), ...);
  }
  void add_bytes(std::string_view bytes);

  CUresult perform(const Live& live, const Again& again = {});
  // Performs a call that has no answer, and waits for the device to finish it.
  CUresult perform(const Pass& pass);

  // Makes the call with the lock released. A step that another thread begins meanwhile counts as a race.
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
