// A floating-point sum under MPI that counts its calls in a shared file, and comes to harm when told to.
//
//   victim FOLDER none | call N | write N | full | throw
//
// `call`: the rank that makes the Nth call dies, once something new has been saved. `write`: rank 0 dies at
// its Nth fsync or rename, with the file half written. `full`: the disk has no room. `throw`: rank 1 throws
// before the range.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <longhaul/mpi.hpp>
#include <longhaul/ranges.hpp>
#include <stdexcept>
#include <string>
#include <thread>

#include "ranges/reference.h"

namespace {

using longhaul::Index;

constexpr std::uint64_t kCount = 200000;
constexpr longhaul::Range kRange = {Index::of(1, 0) - 70001, Index::of(1, 0) - 70001 + kCount};

struct Shared {
  std::atomic<std::uint8_t> visits[kCount];
  std::atomic<std::uint64_t> calls;
  std::atomic<std::uint64_t> started;  // A bit for each rank that has worked.
  std::atomic<std::uint64_t> writes;
};

std::string harm;
std::uint64_t moment = 0;
Shared* shared = nullptr;

template <class Condition>
void wait_until(const Condition& holds) {
  while (!holds()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void before_write(int file) {
  if (harm != "write" || ++shared->writes != moment) return;
  struct stat status{};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && ftruncate(file, status.st_size / 2) != 0)
    return;
  std::raise(SIGKILL);
}

}  // namespace

// These take the C library's place, for longhaul too.
extern "C" __attribute__((visibility("default"))) int fsync(int file) {
  before_write(file);
  if (harm != "full") return static_cast<int>(syscall(SYS_fsync, file));
  errno = ENOSPC;
  return -1;
}

extern "C" __attribute__((visibility("default"))) int rename(const char* from, const char* to) noexcept {
  before_write(-1);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int main(int argc, char** argv) try {
  const longhaul::Mpi mpi;
  const std::string folder = argv[1];
  const int file = open((folder + "/visits").c_str(), O_RDWR);
  shared = static_cast<Shared*>(mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  harm = argv[2];
  if (harm == "throw" && mpi.rank() == 1) throw std::runtime_error("no input");
  moment = argc > 3 ? std::stoull(argv[3]) : 0;

  std::atomic<bool> has_saved = false;
  longhaul::RangeOptions options;
  options.cluster = mpi.cluster();
  options.threads = 2;
  options.checkpoint = folder + "/checkpoint";
  options.name = "victim";
  options.trust_name = true;  // Testing the functor would visit saved indices again.
  options.save_period = options.progress_period = longhaul::Seconds(0);
  options.on_progress = [&](const longhaul::RangeProgress& now) { has_saved = now.saved > now.resumed; };
  const auto term = [&](Index index) {
    shared->started |= 1U << mpi.rank();
    wait_until([&] { return shared->started + 1 == 1U << mpi.ranks(); });
    const std::uint64_t call = ++shared->calls;
    if (harm == "call" && call >= moment) {
      wait_until([&] { return call == moment && has_saved; });
      std::raise(SIGKILL);
    }
    // Or the range could be over before so many writes.
    if (harm == "write" && call > 100 * (shared->writes + 1))
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ++shared->visits[(index - kRange.begin).low];
    return longhaul::reference::Wobble()(index);
  };
  const double sum = longhaul::transform_reduce(kRange, 0.0, longhaul::Plus(), term, options);
  const double expected =
      over_tree(kRange.begin, kRange.end, longhaul::Plus(), longhaul::reference::Wobble());
  std::printf("%s\n", sum == expected ? "right" : "wrong");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
