// Keeps what kernels print, so that a checkpoint can hold it and a replay can print it again.
//
// The driver's writes to stdout are captured. The text belongs to the running launch until that ends. It is
// then *held* until the program makes a call at which the driver would have printed it.
#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace longhaul::checkpoint {

class DeviceOutput {
 public:
  void start_capture();
  // Prints all that was captured, and lets the driver write to stdout again.
  void stop_capture();
  // Returns false if this driver's output cannot be captured.
  bool can_capture() const { return can_capture_; }

  // Returns what the running launch has printed so far.
  const std::string& of_launch();
  // Sets what a restored launch had printed before its checkpoint.
  void restore_launch(std::string text) { of_launch_ = std::move(text); }
  // Holds all that the launch printed, and returns a copy for the journal.
  std::string end_launch();

  void hold(std::string_view text) { held_ += text; }
  void print_held();

 private:
  bool can_capture_ = false;
  std::string of_launch_;
  std::string held_;
};

}  // namespace longhaul::checkpoint
