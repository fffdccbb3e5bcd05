#include "api/boundary.h"

#include <array>

#include "base/version.h"

namespace longhaul::api {
namespace {

// This has no destructor, because a program may call the API from its own static or thread-local destructors.
struct LastError {
  std::array<char, 2048> message{};
  int cuda_error = 0;
};
thread_local LastError last_error;

}  // namespace

longhaul_status report(longhaul_status status, std::string_view message, int cuda_error) noexcept {
  last_error.message[message.copy(last_error.message.data(), last_error.message.size() - 1)] = '\0';
  last_error.cuda_error = cuda_error;
  return status;
}

}  // namespace longhaul::api

uint32_t longhaul_api_version() { return LONGHAUL_API_VERSION; }

const char* longhaul_version() { return longhaul::version().data(); }

const char* longhaul_last_error() { return longhaul::api::last_error.message.data(); }

int32_t longhaul_last_cuda_error() { return longhaul::api::last_error.cuda_error; }
