// What the shim's files share. platform/host_shim.h says what the shim is for.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "platform/host_shim.h"

// Declares `function` as this library's definition of the C library's `symbol`. It has a name of its own, so
// that it need not match each version of the system's headers.
#define LONGHAUL_REPLACES(symbol, Returned, function, ...)                    \
  [[gnu::visibility("default")]] Returned function(__VA_ARGS__) asm(#symbol); \
  Returned function(__VA_ARGS__)

// Gives the definition of `symbol` that the program would have called without this library.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LONGHAUL_NEXT(symbol, Type)                                  \
  [] {                                                               \
    static std::atomic<void*> found;                                 \
    if (!found) found = ::dlsym(RTLD_NEXT, #symbol);                 \
    return reinterpret_cast<std::add_pointer_t<Type>>(found.load()); \
  }()
// NOLINTEND(bugprone-macro-parentheses)

namespace longhaul::platform::shim {

// Returns null before the shim has started, outside a run, and in a forked child.
ShimPage* page();
// Returns the page if this process is confined, even in a forked child, and otherwise null.
ShimPage* confined_page();
std::uint64_t process_key();
std::uint32_t hash_name(std::string_view name);

// While this exists, the calling thread's calls go straight to the C library. That covers the shim's own
// calls, and those of a signal handler.
class Entered {
 public:
  Entered();
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered();

  // Returns whether the shim should act on the call.
  explicit operator bool() const { return is_first_ && page(); }

 private:
  bool is_first_;
  int error_;  // The shim's own calls must leave errno as it was.
};

// These are in reads.cpp.
void start_reads(const HostReads* early);
void copy_reads(HostReads& into);
void begin_reads(std::string_view clock, std::string_view entropy, bool is_before_checkpoint);
bool pause_reads(bool is_paused);
// Returns whether the code at `caller` is longhaul's, the driver's or that of a library of cryptography.
bool is_in_live_library(const void* caller);
// Call this when a descriptor has been opened, so that reads of /dev/urandom are recognised.
void note_if_entropy(int descriptor, const char* path);

// These are in appended_files.cpp.
void claim_files();
// A row that lacks its end is held back after a step, and after an open or a close if the file is still open.
enum class Moment : std::uint8_t { Step, OpenOrClose, Exit };
void settle_files(Moment moment);
// Call this while Entered. Returns true if it has made the descriptor refer to a stand-in for the file.
bool note_appending(int descriptor, int flags);

}  // namespace longhaul::platform::shim
