// Notes and replays what the main thread reads from the wall clock and from the system's entropy. Each call
// is really made, and in a replay its result is then overwritten.
//
// The monotonic clock is left alone. Its values mean nothing after a reboot, and the deadlines of most waits
// are made from it.
#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <mutex>
#include <optional>
#include <utility>

#include "platform/shim/shim.h"

namespace longhaul::platform::shim {
namespace {

constexpr std::int64_t kSecond = 1'000'000'000;
// longhaul and the driver read the clock at other moments in a replay. The libraries of cryptography must
// never get the same entropy twice.
constexpr auto kLiveLibraries =
    std::to_array<std::string_view>({"liblonghaul", "libcuda", "libnv", "libcrypto", "libssl", "libgnutls",
                                     "libgcrypt", "libfreebl", "libsodium"});

struct Source {
  // Overwrites `bytes` if as many are left to replay, and notes them. Returns whether it overwrote them.
  bool pass(void* bytes, std::size_t count) {
    const bool replays = count <= replayed.size - used;
    if (replays) std::memcpy(bytes, replayed.bytes.data() + used, count);
    if (replays) used += count;
    if (count <= noted.bytes.size() - noted.size) {
      std::memcpy(noted.bytes.data() + noted.size, bytes, count);
      noted.size += count;
    }
    return replays;
  }

  void begin(std::string_view bytes) {
    replayed.assign(bytes);
    used = noted.size = 0;
  }

  ReadBytes noted;
  ReadBytes replayed;
  std::size_t used = 0;
};

std::mutex sources_mutex;
Source clock_source;
Source entropy_source;
std::atomic<int> entropy_descriptor = -1;
bool is_in_replay = false;
// The latest time that was replayed was this many nanoseconds ahead of the monotonic clock.
std::optional<std::int64_t> replayed_lead;

[[gnu::tls_model("initial-exec")]] thread_local bool is_main_thread = false;
[[gnu::tls_model("initial-exec")]] thread_local bool has_paused = false;
// The thread's latest reading of the wall clock was this many nanoseconds behind the truth.
[[gnu::tls_model("initial-exec")]] thread_local std::int64_t clock_lag = 0;

// An allocator, such as AddressSanitizer's, may read the clock inside malloc, even before this library has
// started. dlsym may call the allocator, so it cannot be used then.
std::atomic<int (*)(clockid_t, timespec*)> next_clock;

[[gnu::constructor]] void find_clock() {
  next_clock = LONGHAUL_NEXT(clock_gettime, int(clockid_t, timespec*));
}

int read_real_clock(clockid_t clock, timespec* time) {
  auto* const next = next_clock.load();
  return next ? next(clock, time) : static_cast<int>(::syscall(SYS_clock_gettime, clock, time));
}

// Only the main thread calls this.
bool is_program_code(const void* caller) {
  struct Known {
    const void* caller;
    bool is_program;
  };
  static std::array<Known, 251> cache;
  Known& known = cache[reinterpret_cast<std::uintptr_t>(caller) % cache.size()];
  if (known.caller == caller) return known.is_program;
  known = {caller, !is_in_live_library(caller)};
  return known.is_program;
}

template <class Pass>
void if_read_by_program(const void* caller, const Pass& pass) {
  if (!is_main_thread || has_paused) return;
  const Entered entered;
  if (!entered || !is_program_code(caller)) return;
  const std::lock_guard lock(sources_mutex);
  pass();
}

void pass_through(Source& source, void* bytes, std::size_t count, const void* caller) {
  if_read_by_program(caller, [&] { source.pass(bytes, count); });
}

std::int64_t monotonic_now() {
  timespec now{};
  read_real_clock(CLOCK_MONOTONIC, &now);
  return (now.tv_sec * kSecond) + now.tv_nsec;
}

timespec time_of(std::int64_t nanoseconds) { return {nanoseconds / kSecond, nanoseconds % kSecond}; }

void pass_time(timespec& time, const void* caller) {
  const std::int64_t real = (time.tv_sec * kSecond) + time.tv_nsec;
  std::int64_t given = real;
  if_read_by_program(caller, [&] {
    // A loop that polls may read the clock more often than it did, and a jump would make it time out.
    if (is_in_replay && replayed_lead) given = monotonic_now() + *replayed_lead;
    if (clock_source.pass(&given, sizeof given)) replayed_lead = given - monotonic_now();
  });
  if (given != real) time = time_of(given);
  clock_lag = real - given;
}

// A deadline that was made from a replayed time has long passed, so it is moved forward by as much. Which
// clock a wait uses is not always known, but the monotonic one never reaches 30 years.
const timespec* real_deadline(const timespec* given, timespec& moved) {
  constexpr std::int64_t kYear = 365 * 24 * 3600;
  if (clock_lag == 0 || !given || given->tv_sec < 30 * kYear || given->tv_sec > 200 * kYear) return given;
  moved = time_of((given->tv_sec * kSecond) + given->tv_nsec + clock_lag);
  return &moved;
}

// The number may have been closed, and reused for another file.
bool is_entropy(int descriptor) {
  struct stat status{};
  return descriptor >= 0 && descriptor == entropy_descriptor && ::fstat(descriptor, &status) == 0 &&
         S_ISCHR(status.st_mode) && (status.st_rdev == makedev(1, 8) || status.st_rdev == makedev(1, 9));
}

}  // namespace

bool is_in_live_library(const void* caller) {
  Dl_info library{};
  std::string_view name = ::dladdr(caller, &library) != 0 && library.dli_fname ? library.dli_fname : "";
  name.remove_prefix(name.rfind('/') + 1);
  return std::ranges::any_of(kLiveLibraries, [&](auto live) { return name.starts_with(live); });
}

bool pause_reads(bool is_paused) { return std::exchange(has_paused, is_paused); }

void start_reads(const HostReads* early) {
  is_main_thread = true;
  if (!early) return;
  is_in_replay = true;
  clock_source.begin(early->clock.view());
  entropy_source.begin(early->entropy.view());
}

void copy_reads(HostReads& into) {
  const Entered entered;
  into.clock.size = into.entropy.size = 0;
  if (!entered) return;
  const std::lock_guard lock(sources_mutex);
  into.clock.assign(clock_source.noted.view());
  into.entropy.assign(entropy_source.noted.view());
}

void begin_reads(std::string_view clock, std::string_view entropy, bool is_before_checkpoint) {
  const Entered entered;
  if (!entered) return;
  const std::lock_guard lock(sources_mutex);
  is_in_replay = is_before_checkpoint;
  clock_source.begin(page()->replays_reads ? clock : "");
  entropy_source.begin(page()->replays_reads ? entropy : "");
}

void note_if_entropy(int descriptor, const char* path) {
  if (is_main_thread && (std::strcmp(path, "/dev/urandom") == 0 || std::strcmp(path, "/dev/random") == 0))
    entropy_descriptor = descriptor;
}

LONGHAUL_REPLACES(clock_gettime, int, get_clock, clockid_t clock, timespec* time) {
  const int result = read_real_clock(clock, time);
  if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
    pass_time(*time, __builtin_return_address(0));
  return result;
}

LONGHAUL_REPLACES(timespec_get, int, get_timespec, timespec* time, int base) {
  const int result = LONGHAUL_NEXT(timespec_get, int(timespec*, int))(time, base);
  if (result == TIME_UTC) pass_time(*time, __builtin_return_address(0));
  return result;
}

LONGHAUL_REPLACES(gettimeofday, int, get_time_of_day, timeval* time, void* zone) {
  const int result = LONGHAUL_NEXT(gettimeofday, int(timeval*, void*))(time, zone);
  if (result != 0 || !time) return result;
  timespec exact = {time->tv_sec, time->tv_usec * 1000};
  pass_time(exact, __builtin_return_address(0));
  *time = {exact.tv_sec, exact.tv_nsec / 1000};
  return result;
}

LONGHAUL_REPLACES(time, time_t, get_seconds, time_t* seconds) {
  timespec exact = {LONGHAUL_NEXT(time, time_t(time_t*))(nullptr), 0};
  pass_time(exact, __builtin_return_address(0));
  if (seconds) *seconds = exact.tv_sec;
  return exact.tv_sec;
}

LONGHAUL_REPLACES(getrandom, ssize_t, get_random, void* bytes, std::size_t count, unsigned flags) {
  const ssize_t got = LONGHAUL_NEXT(getrandom, ssize_t(void*, std::size_t, unsigned))(bytes, count, flags);
  if (got > 0) pass_through(entropy_source, bytes, got, __builtin_return_address(0));
  return got;
}

LONGHAUL_REPLACES(getentropy, int, get_entropy, void* bytes, std::size_t count) {
  const int result = LONGHAUL_NEXT(getentropy, int(void*, std::size_t))(bytes, count);
  if (result == 0 && count > 0) pass_through(entropy_source, bytes, count, __builtin_return_address(0));
  return result;
}

// This is std::random_device::_M_getval() of libstdc++, which may use an instruction of the processor. That
// library may be visible only to the caller, so the value comes from the system.
LONGHAUL_REPLACES(_ZNSt13random_device9_M_getvalEv, unsigned, draw_from_device, void* /*device*/) {
  unsigned value = 0;
  LONGHAUL_NEXT(getentropy, int(void*, std::size_t))(&value, sizeof value);
  pass_through(entropy_source, &value, sizeof value, __builtin_return_address(0));
  return value;
}

LONGHAUL_REPLACES(read, ssize_t, read_descriptor, int descriptor, void* bytes, std::size_t count) {
  const ssize_t got = LONGHAUL_NEXT(read, ssize_t(int, void*, std::size_t))(descriptor, bytes, count);
  if (got > 0 && is_entropy(descriptor))
    pass_through(entropy_source, bytes, got, __builtin_return_address(0));
  return got;
}

LONGHAUL_REPLACES(fread, std::size_t, read_stream, void* bytes, std::size_t size, std::size_t count,
                  FILE* stream) {
  const std::size_t got =
      LONGHAUL_NEXT(fread, std::size_t(void*, std::size_t, std::size_t, FILE*))(bytes, size, count, stream);
  if (got > 0 && entropy_descriptor >= 0 && is_entropy(stream->_fileno))
    pass_through(entropy_source, bytes, got * size, __builtin_return_address(0));
  return got;
}

LONGHAUL_REPLACES(clock_nanosleep, int, sleep_by_clock, clockid_t clock, int flags, const timespec* time,
                  timespec* left) {
  timespec moved{};
  return LONGHAUL_NEXT(clock_nanosleep, int(clockid_t, int, const timespec*, timespec*))(
      clock, flags, (flags & TIMER_ABSTIME) != 0 ? real_deadline(time, moved) : time, left);
}

LONGHAUL_REPLACES(sem_timedwait, int, wait_for_semaphore, sem_t* semaphore, const timespec* deadline) {
  timespec moved{};
  return LONGHAUL_NEXT(sem_timedwait, int(sem_t*, const timespec*))(semaphore,
                                                                    real_deadline(deadline, moved));
}

LONGHAUL_REPLACES(pthread_mutex_timedlock, int, wait_for_mutex, pthread_mutex_t* mutex,
                  const timespec* deadline) {
  timespec moved{};
  return LONGHAUL_NEXT(pthread_mutex_timedlock, int(pthread_mutex_t*, const timespec*))(
      mutex, real_deadline(deadline, moved));
}

LONGHAUL_REPLACES(pthread_cond_timedwait, int, wait_for_condition, pthread_cond_t* condition,
                  pthread_mutex_t* mutex, const timespec* deadline) {
  using Wait = int(pthread_cond_t*, pthread_mutex_t*, const timespec*);
  timespec moved{};
#if defined(__x86_64__)
  // Before glibc 2.36, dlsym gives an obsolete version, which lays out the condition in another way.
  static std::atomic<void*> found;
  if (!found) found = ::dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
  auto* const wait = reinterpret_cast<Wait*>(found.load());
#else
  auto* const wait = LONGHAUL_NEXT(pthread_cond_timedwait, Wait);
#endif
  return wait(condition, mutex, real_deadline(deadline, moved));
}

}  // namespace longhaul::platform::shim
