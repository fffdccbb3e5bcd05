// The *shim* is a small library that `longhaul run --checkpoint` preloads into every process of the run. It
// stands between the program and the C library, so that the host code does the same after a restart:
//
// - It notes what the main thread reads from the wall clock and from the system's entropy, and in a replay it
//   gives the same values again.
// - It keeps the rows that a restarted program appends to a file from being written twice.
//
// This header is what the shim, the checkpoints and `longhaul run` share. The shim's code is in shim/.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace longhaul::platform {

inline constexpr const char* kShimLibrary = "liblonghaul_shim.so";
inline constexpr const char* kShimSymbol = "longhaul_shim";
// These environment variables give the path of the file that starts with the ShimPage, and its alias.
inline constexpr const char* kShimPageVariable = "LONGHAUL_CHECKPOINT_LINK";
inline constexpr const char* kShimAliasVariable = "LONGHAUL_CHECKPOINT_ALIAS";

// These start the records in the list of appended files that have no key; see ShimPage::appended_list.
inline constexpr std::string_view kCommandRecord = "command";
inline constexpr std::string_view kStopRecord = "stop";
inline constexpr std::string_view kResumeRecord = "resume";

// Holds the bytes that came from one source between two calls to the device. Any that do not fit are lost.
struct ReadBytes {
  std::string_view view() const { return {bytes.data(), size}; }
  void assign(std::string_view given) { size = given.copy(bytes.data(), bytes.size()); }

  std::uint64_t size = 0;
  std::array<char, 32 << 10> bytes{};
};

struct HostReads {
  ReadBytes clock;  // Each read is 8 bytes, the nanoseconds since 1970.
  ReadBytes entropy;
};

// Lies in memory that all the processes of a run share.
struct ShimPage {
  static constexpr std::uint64_t kMagic = 0x31'6D'69'68'73'68'6C'00;

  std::uint64_t magic = kMagic;
  // This counts the processes that have started, by a hash of their program's name.
  std::array<std::atomic<std::uint32_t>, 1024> started{};

  // The process with this key gets `early_reads` again. They came before its first call to the device.
  std::uint64_t saved_process = 0;
  HostReads early_reads;
  // If this is false, reads are still noted, but a replay gets real values.
  bool replays_reads = true;

  // This is the path of the list of appended files. Each record is "KEY SIZE PATH" and a NUL, and says how
  // large the file was before that process first appended to it. A later record replaces an earlier one.
  // The list starts with "command IDENTITY". `longhaul run` adds "stop SIZE PATH" when the command has ended,
  // and "resume SIZE PATH" before it starts again. What the file gained between those two is another
  // writer's.
  std::array<char, 4200> appended_list{};
  std::array<char, 200> identity{};

  // The process is confined (see confined_process.h), so files that it may not write get stand-ins.
  bool is_confined = false;
  // The shim sets this if the confined process may have read something else than it would have outside.
  std::atomic<bool> was_misled = false;
  // This is a hash table of the names of the files that got stand-ins.
  std::array<std::atomic<std::uint32_t>, 1024> stand_in_names{};
};

// Any thread may call these.
struct ShimCalls {
  // Returns a number for this process that is the same in every run of the command. It is made of the
  // program's name, and of how many programs of that name were started before.
  std::uint64_t (*process_key)();
  // Says that this is the process that is saved, so that its appended files are listed.
  void (*claim)();
  // Copies what has been read since the last call of begin_reads().
  void (*copy_reads)(HostReads& into);
  // Forgets what has been read. The next reads give these bytes, and once those are used up, real values.
  // Before the checkpoint, though, the clock runs on from the last value that was replayed.
  void (*begin_reads)(std::string_view clock, std::string_view entropy, bool is_before_checkpoint);
  // While the calling thread is paused, its reads are real and are not noted. Returns whether it was paused.
  bool (*pause_reads)(bool is_paused);
  // Writes out any new rows of appended files.
  void (*settle_files)();
};

// Returns null if the shim is not loaded in this process.
const ShimCalls* find_shim();

}  // namespace longhaul::platform
