// What `longhaul run` and its signal witness say to each other, over a socket that is the witness's stdin.
// platform/posix/signal_witness.h explains their purpose.
#pragma once

namespace longhaul::platform::witness {

// Asks the witness to take one pending signal. The answer is an int: its sender's id, or kNotPending.
struct Question {
  int signal = 0;       // Zero asks the witness to drop all its pending signals.
  int patience_ms = 0;  // The witness waits this long for the signal, which must be under a second.
};

inline constexpr int kNotPending = -1;

}  // namespace longhaul::platform::witness
