#include "platform/restart.h"

#include "platform/life_sign.h"

namespace longhaul::platform {

Result<void> check_restart_support() {
  return fail("on Windows, longhaul cannot make the driver give a restarted program the same addresses");
}

void place_large_reservation(const char* /*library*/, std::uint64_t /*address*/) {}
bool divert_output_of(const char* /*library*/) { return false; }
std::string take_diverted_output() { return {}; }
void stop_diverting_output() {}
bool has_loaded_library(std::string_view /*name_start*/) { return false; }
Result<std::vector<int>> stop_signals(std::string_view /*name*/) { return std::vector<int>(); }
bool is_interrupt(int /*signal*/) { return false; }
bool is_hangup(int /*signal*/) { return false; }
bool is_ignored(int /*signal*/) { return false; }
void catch_stop_signal(int /*signal*/, std::atomic<bool>& /*flag*/) {}
void release_stop_signals() {}

void LifeSign::prepare() { storage_ = {}; }
void LifeSign::lock() { storage_[0] = 1; }
void LifeSign::unlock() { storage_[0] = 0; }
bool LifeSign::is_held() { return storage_[0] != 0; }

}  // namespace longhaul::platform
