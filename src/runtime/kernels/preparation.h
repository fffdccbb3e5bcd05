// Tells the user once when rewriting, compiling and testing have held a kernel up for long.
#pragma once

#include <chrono>
#include <future>
#include <string>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/duration.h"

namespace longhaul::runtime {

// The caller must hold the kernel's lock.
class Preparation {
 public:
  // One part of the work lasts as long as a Step. The times of all steps add up. Steps must not overlap.
  class Step {
   public:
    explicit Step(Preparation& whole);
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step();

   private:
    Preparation& whole_;
    TimePoint began_ = steady_now();
    std::promise<void> ended_;
    std::thread announcer_;
  };

  Preparation(std::string symbol, bool announces, Duration patience = std::chrono::seconds(1))
      : symbol_(std::move(symbol)), may_announce_(announces), patience_left_(patience) {}

 private:
  std::string symbol_;
  bool may_announce_;  // During a step, only that step's thread uses it.
  Duration patience_left_;
};

}  // namespace longhaul::runtime
