#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "cpu_driver/settings.h"
#include "cpu_driver/work.h"

namespace longhaul::cpu_driver {

// The conditions under which one piece of work runs.
struct Conditions {
  CUresult status = CUDA_SUCCESS;           // After an error of the context, only stream callbacks still run.
  const std::atomic<bool>* stop = nullptr;  // A kernel or a wait ends early once this is set.
  Duration watchdog{0};                     // Zero means that there is none.
  Duration batch_time{0};                   // The watchdog has already counted this time.
  std::vector<Address> barred;              // A kernel must not touch these allocations.
};

// The simulated hardware: carries out one piece of work at a time on each thread that calls it.
class Engine {
 public:
  explicit Engine(const Settings& settings);

  interpreter::Device& device() { return device_; }

  // Returns the error that this work caused, and describes it on stderr.
  CUresult perform(const Work& work, const Conditions& conditions);

  // Kernels' printf reaches stdout only when this is called, as it does on a GPU, or when much has gathered.
  void flush_output();

  // Whether this thread is inside one of the program's callbacks, where no driver call is allowed.
  static bool in_callback();

 private:
  CUresult launch(const KernelCall& call, const Conditions& conditions);
  void buffer_output(std::string_view text);
  void write_output();

  std::mutex output_mutex_;
  std::string output_;
  interpreter::Device device_;
};

interpreter::Launch launch_of(const KernelCall& call);

// Does a copy at once, on this thread.
void copy_rows(const Copy& copy);

}  // namespace longhaul::cpu_driver
