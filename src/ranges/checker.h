// Recomputes samples of a GPU's work on a thread of its own. A sampled chunk enters the ledger only if it
// passes.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "ranges/crew.h"

namespace longhaul::ranges {

struct Sample {
  Finished whole;
  longhaul_chunk part{};
  std::string value;   // The GPU's, of that part.
  double seconds = 0;  // The whole took this long.

  // Enters the whole into the crew's ledger, and offers the part as a witness.
  void record(const Request& request, Crew& crew, bool was_checked) const;
};

class Checker {
 public:
  // The device's context must be current.
  Checker(const Request& request, Crew& crew, int device);
  // Finishes the sample in hand.
  ~Checker();

  // False while it is busy with another, or rests.
  bool offer(const Sample& sample);

 private:
  void run();
  Outcome<> check(const Sample& sample) const;

  const Request& request_;
  Crew& crew_;
  int device_;
  // The functor may read managed memory, so on some devices the GPU waits while a sample is checked.
  bool stops_gpu_;
  Clock::time_point rests_until_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Sample> sample_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace longhaul::ranges
