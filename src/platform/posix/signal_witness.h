// Linux does not say whether a signal was sent to one process or to its whole group. So a second process, the
// *witness*, sits in our group with every signal blocked. A signal that it has too was not sent to us alone.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "platform/posix/posix.h"
#include "platform/witness/protocol.h"

namespace longhaul::platform {

// Every signal must be blocked while this exists. If the witness cannot start, or is killed, it has seen
// nothing.
class SignalWitness {
 public:
  SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  // Returns whether the same sender sent the witness this signal too. Call it for each signal that we take.
  bool has_seen(const siginfo_t& info);
  // Makes the witness drop the signals that it has had so far. A forked child may call it.
  void forget();

 private:
  int ask(witness::Question question);

  pid_t process_ = -1;
  Descriptor socket_;
};

}  // namespace longhaul::platform
