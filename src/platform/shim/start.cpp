// Finds the run's page when a process starts, and gives checkpoints the shim's calls.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "platform/shim/shim.h"

namespace longhaul::platform::shim {
namespace {

std::atomic<ShimPage*> shared_page;
std::atomic<ShimPage*> page_if_confined;
std::uint64_t own_key = 0;
[[gnu::tls_model("initial-exec")]] thread_local bool is_entered = false;

// Once the run has ended, an alias may name any file of another process.
ShimPage* map_page(const char* variable) {
  const char* path = std::getenv(variable);
  struct stat status{};
  if (!path || ::stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
      std::cmp_less(status.st_size, sizeof(ShimPage))) {
    return nullptr;
  }
  const int file = ::open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  void* mapping = ::mmap(nullptr, sizeof(ShimPage), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ::close(file);
  if (mapping == MAP_FAILED) return nullptr;
  if (auto* found = static_cast<ShimPage*>(mapping); found->magic == ShimPage::kMagic) return found;
  ::munmap(mapping, sizeof(ShimPage));
  return nullptr;
}

[[gnu::constructor]] void start() {
  const Entered entered;
  ShimPage* found = map_page(kShimPageVariable);
  if (!found) found = map_page(kShimAliasVariable);
  if (!found) return;
  const std::uint32_t name = hash_name(program_invocation_short_name);
  own_key = std::uint64_t{name} << 32 | ++found->started[name % found->started.size()];
  start_reads(own_key == found->saved_process && found->replays_reads ? &found->early_reads : nullptr);
  // A child that got its parent's entropy again would draw the same numbers as its siblings.
  ::pthread_atfork(nullptr, nullptr, [] { shared_page = nullptr; });
  if (found->is_confined) page_if_confined = found;
  shared_page = found;
}

}  // namespace

ShimPage* page() { return shared_page.load(std::memory_order_acquire); }

ShimPage* confined_page() { return page_if_confined; }

std::uint64_t process_key() { return page() ? own_key : 0; }

// This is FNV-1a. Checkpoints hold it, so it must not change.
std::uint32_t hash_name(std::string_view name) {
  std::uint32_t hash = 2166136261;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619;
  return hash;
}

Entered::Entered() : is_first_(!std::exchange(is_entered, true)), error_(errno) {}

Entered::~Entered() {
  if (is_first_) is_entered = false;
  errno = error_;
}

}  // namespace longhaul::platform::shim

extern "C" [[gnu::visibility("default")]] const longhaul::platform::ShimCalls* longhaul_shim() {
  using namespace longhaul::platform::shim;
  static constexpr longhaul::platform::ShimCalls kCalls = {
      process_key, claim_files, copy_reads, begin_reads, pause_reads, [] { settle_files(Moment::Step); }};
  return &kCalls;
}
