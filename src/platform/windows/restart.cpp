#include "platform/restart.h"

#include "platform/confined_process.h"
#include "platform/growing_file.h"
#include "platform/host_shim.h"
#include "platform/life_sign.h"
#include "platform/repetition.h"

namespace longhaul::platform {

Result<void> check_restart_support() {
  return fail("on Windows, longhaul cannot make the driver give a restarted program the same addresses");
}

void place_large_reservation(const char* /*library*/, std::uint64_t /*address*/) {}
bool divert_output_of(const char* /*library*/) { return false; }
std::string take_diverted_output() { return {}; }
void stop_diverting_output() {}
int parent_process_id() { return 0; }
bool has_loaded_library(std::string_view /*name_start*/) { return false; }
Result<std::vector<int>> stop_signals(std::string_view /*name*/) { return std::vector<int>(); }
bool is_interrupt(int /*signal*/) { return false; }
bool is_hangup(int /*signal*/) { return false; }
bool is_ignored(int /*signal*/) { return false; }
void catch_stop_signal(int /*signal*/, std::atomic<bool>& /*flag*/) {}
void release_stop_signals() {}

bool stop_address_randomisation() { return false; }
std::uint64_t pad_environment(Command& /*command*/, std::uint64_t /*wanted*/) { return 0; }
const ShimCalls* find_shim() { return nullptr; }

Result<ConfinedProcess> ConfinedProcess::start(const Command& /*command*/, const std::string& /*folder*/) {
  return tl::unexpected(check_restart_support().error());
}
ConfinedProcess::~ConfinedProcess() = default;
bool ConfinedProcess::has_ended() const { return true; }
bool ConfinedProcess::has_read_input() const { return false; }
bool passes_on_descriptors() { return false; }
bool has_memory_for_twin() { return false; }

Result<GrowingFile> GrowingFile::open(const std::string& /*path*/, Access /*access*/) {
  return tl::unexpected(check_restart_support().error());
}
GrowingFile::~GrowingFile() = default;
Result<std::string> GrowingFile::read(std::uint64_t /*offset*/, std::size_t /*count*/) const {
  return tl::unexpected(check_restart_support().error());
}
Result<void> GrowingFile::write(std::uint64_t /*offset*/, std::string_view /*bytes*/) const {
  return check_restart_support();
}
Result<void> GrowingFile::cut_to(std::uint64_t /*bytes*/) const { return check_restart_support(); }
Result<void> GrowingFile::flush() const { return check_restart_support(); }
std::uint64_t GrowingFile::free_bytes() const { return 0; }

void LifeSign::prepare() { storage_ = {}; }
void LifeSign::lock() { storage_[0] = 1; }
void LifeSign::unlock() { storage_[0] = 0; }
bool LifeSign::is_held() { return storage_[0] != 0; }

}  // namespace longhaul::platform
