#include "checkpoint/device/device_output.h"

#include <cstdio>

#include "driver/library_names.h"
#include "platform/restart.h"

namespace longhaul::checkpoint {

void DeviceOutput::start_capture() { can_capture_ = platform::divert_output_of(driver::kDriverLibrary); }

void DeviceOutput::stop_capture() {
  platform::stop_diverting_output();
  end_launch();
  print_held();
}

const std::string& DeviceOutput::of_launch() { return of_launch_ += platform::take_diverted_output(); }

std::string DeviceOutput::end_launch() {
  hold(of_launch());
  return std::exchange(of_launch_, {});
}

void DeviceOutput::print_held() {
  if (held_.empty()) return;
  std::fwrite(held_.data(), 1, held_.size(), stdout);
  std::fflush(stdout);
  held_.clear();
}

}  // namespace longhaul::checkpoint
