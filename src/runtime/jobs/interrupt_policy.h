// Decides what SIGINT does to the jobs of a program that survives it. The first one during a job is the
// program's own, which may be asking to stop after the current step. The second cancels the job.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "platform/interrupts.h"
#include "run_folder/status_page.h"

namespace longhaul::runtime {

// Any thread may use it.
class InterruptPolicy : public platform::Interrupts {
 public:
  explicit InterruptPolicy(bool first_cancels) : first_cancels_(first_cancels) {}

  void set_first_cancels(bool cancels) { first_cancels_ = cancels; }

  // Returns whether interrupts have cancelled a job of the kernel `symbol`. After the first it tells the user
  // what a second will do, once for all jobs. `at_launch` is what count() was at the job's launch, and `id`
  // is zero unless the job is listed on `page`.
  bool cancel_job(const run_folder::StatusPage& page, std::uint32_t at_launch, std::uint64_t id,
                  const std::string& symbol);

 private:
  std::atomic<bool> first_cancels_;
  // These are count() and StatusPage::interrupted_through at the time when the user was last told.
  std::atomic<std::uint32_t> told_count_ = 0;
  std::atomic<std::uint64_t> told_through_ = 0;
};

}  // namespace longhaul::runtime
