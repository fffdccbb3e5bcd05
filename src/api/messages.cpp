// Passes the runtime's messages to the program's callback. Outside `longhaul run`, they are printed on stderr
// only if LONGHAUL_LOG asks for that.
#include <mutex>

#include "base/log.h"
#include "longhaul/longhaul.h"
#include "platform/environment.h"
#include "run_folder/settings.h"

namespace longhaul::api {
namespace {

std::mutex message_mutex;
longhaul_message_callback message_callback = nullptr;
void* message_user = nullptr;

bool pass_message_on(const std::string& line) {
  static const bool prints = run_folder::is_under_run() || debug_log_enabled() ||
                             platform::get_environment("LONGHAUL_LOG") == "warnings";
  const std::lock_guard lock(message_mutex);
  if (message_callback) message_callback(line.c_str(), message_user);
  // The process may have become a run of its own since the first message.
  return prints || run_folder::is_under_run();
}

[[maybe_unused]] const bool kMessagesFiltered = (set_log_filter(pass_message_on), true);

}  // namespace
}  // namespace longhaul::api

void longhaul_on_message(longhaul_message_callback callback, void* user) {
  const std::lock_guard lock(longhaul::api::message_mutex);
  longhaul::api::message_callback = callback;
  longhaul::api::message_user = user;
}
