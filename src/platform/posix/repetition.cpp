#include "platform/repetition.h"

#include <dlfcn.h>
#include <sys/personality.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "platform/host_shim.h"

namespace longhaul::platform {

bool stop_address_randomisation() {
  const int current = ::personality(0xFFFFFFFF);
  return current >= 0 && ::personality(current | ADDR_NO_RANDOMIZE) >= 0;
}

std::uint64_t pad_environment(Command& command, std::uint64_t wanted) {
  constexpr const char* kPadding = "LONGHAUL_PADDING";
  // The stack is aligned to two pointers, so this variable makes their number even.
  constexpr const char* kEvening = "LONGHAUL_EVEN";
  constexpr std::uint64_t kRoom = 2048;
  constexpr std::uint64_t kMostPadding = 64 << 10;
  command.environment[kPadding] = "";
  command.environment[kEvening] = std::nullopt;

  std::uint64_t bytes = 0;
  std::uint64_t count = 0;
  const auto add = [&](std::size_t length) {
    bytes += length + 1 + sizeof(char*);
    ++count;
  };
  for (const std::string& argument : command.arguments) add(argument.size());
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry;
    if (!command.environment.contains(std::string(text.substr(0, text.find('='))))) add(text.size());
  }
  for (const auto& [name, value] : command.environment) {
    if (value) add(name.size() + 1 + value->size());
  }
  if (count % 2 != 0) {
    command.environment[kEvening] = "";
    add(std::string_view(kEvening).size() + 1);
  }
  if (wanted < bytes || wanted - bytes > kMostPadding) wanted = round_up(bytes + kRoom, kRoom);
  command.environment[kPadding] = std::string(wanted - bytes, '.');
  return wanted;
}

const ShimCalls* find_shim() {
  const auto calls = reinterpret_cast<const ShimCalls* (*)()>(::dlsym(RTLD_DEFAULT, kShimSymbol));
  return calls ? calls() : nullptr;
}

}  // namespace longhaul::platform
