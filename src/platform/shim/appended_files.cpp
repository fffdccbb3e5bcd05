// Keeps a restarted program from appending the same rows to a file again, and never removes anything.
//
// The first run lists each file that it opens for appending, with its size. If a restart finds that the file
// has grown since, the program gets a *stand-in*: a file in memory of the listed size. To *settle* is to
// compare what the stand-in has gained with the old rows (row_matcher.h), and to append what is new. That
// happens at each call to the device, each open and close, and at exit. Once the old rows are used up, the
// program's descriptors are pointed at the real file.
#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "platform/shim/row_matcher.h"
#include "platform/shim/shim.h"

namespace longhaul::platform::shim {
namespace {

constexpr std::size_t kChunkBytes = 1 << 20;
// This ends a part of a file whose run was not seen to stop.
constexpr std::uint64_t kNoEnd = ~std::uint64_t{0};

std::string read_at(int file, std::uint64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(std::max<ssize_t>(::pread(file, bytes.data(), count, static_cast<off_t>(offset)), 0));
  return bytes;
}

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

// The program takes these bytes to be written, so it must not go on if they are not.
void append_or_end(int file, std::string_view bytes) {
  if (write_all(file, bytes)) return;
  ::dprintf(STDERR_FILENO, "longhaul: cannot append to a file of the program's: %s\n", std::strerror(errno));
  std::_Exit(1);
}

std::string path_of_descriptor(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

struct stat status_of(int descriptor) {
  struct stat status{};
  ::fstat(descriptor, &status);
  return status;
}

bool is_same_file(int one, int other) {
  const struct stat first = status_of(one);
  const struct stat second = status_of(other);
  return first.st_ino == second.st_ino && first.st_dev == second.st_dev;
}

// Opens `file` anew, and gives it the number `descriptor`.
bool reopen_as(int descriptor, int file) {
  const int flags = ::fcntl(descriptor, F_GETFL) & (O_ACCMODE | O_APPEND);
  const int opened = ::open(path_of_descriptor(file).c_str(), flags | O_CLOEXEC);
  if (opened < 0) return false;
  if ((flags & O_ACCMODE) == O_WRONLY) ::lseek(opened, 0, SEEK_END);
  const bool closes_on_exec = (::fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0;
  const bool is_placed = ::dup3(opened, descriptor, closes_on_exec ? O_CLOEXEC : 0) >= 0;
  ::close(opened);
  return is_placed;
}

struct StandIn {
  // Copies the real file's start, for a program that reads what it appends to.
  void make_readable() {
    if (std::exchange(is_readable, true)) return;
    for (std::uint64_t at = 0; at < taken; at += kChunkBytes) {
      const std::string bytes = read_at(real, at, std::min<std::uint64_t>(kChunkBytes, taken - at));
      if (::pwrite(memory, bytes.data(), bytes.size(), static_cast<off_t>(at)) < 0) return;
    }
  }

  void drain() {
    const std::uint64_t size = status_of(memory).st_size;
    matcher.begin_batch();
    while (taken < size) {
      const std::string bytes = read_at(memory, taken, std::min<std::uint64_t>(kChunkBytes, size - taken));
      if (bytes.empty()) break;
      taken += bytes.size();
      matcher.take(bytes);
      if (!is_readable) ::fallocate(memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, taken);
    }
  }

  // Returns the program's descriptors of the stand-in.
  std::vector<int> users() const {
    std::vector<int> found;
    DIR* folder = ::opendir("/proc/self/fd");
    if (!folder) return found;
    while (const dirent* entry = ::readdir(folder)) {
      const auto descriptor = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
      if (descriptor != memory && is_same_file(descriptor, memory)) found.push_back(descriptor);
    }
    ::closedir(folder);
    return found;
  }

  // The stand-in is still drained once it has been left, because a child process may have it.
  void settle(Moment moment) {
    drain();
    if (moment == Moment::Exit || (moment == Moment::OpenOrClose && matcher.holds_any() && users().empty()))
      matcher.flush();
    if (!matcher.is_done() || std::exchange(is_left, true)) return;
    for (const int descriptor : users()) reopen_as(descriptor, real);
    drain();
  }

  int real;
  int memory;
  std::uint64_t taken;  // The matcher has had the stand-in's bytes up to here.
  RowMatcher matcher;
  bool is_readable = false;
  bool is_left = false;
};

class AppendedFiles {
 public:
  bool note(int descriptor, int flags) {
    const struct stat status = status_of(descriptor);
    if (!S_ISREG(status.st_mode) || status.st_nlink == 0) return false;
    std::array<char, 4096> name{};
    if (::readlink(path_of_descriptor(descriptor).c_str(), name.data(), name.size() - 1) <= 0) return false;
    if (seen_.empty()) read_list();
    if (seen_.insert(name.data()).second) meet(name.data(), descriptor, status.st_size);
    for (StandIn& stand_in : stand_ins_) {
      if (stand_in.is_left || !is_same_file(descriptor, stand_in.real)) continue;
      if ((flags & O_ACCMODE) == O_RDWR) stand_in.make_readable();
      return reopen_as(descriptor, stand_in.memory);
    }
    return false;
  }

  void claim() {
    is_claimed_ = true;
    write_list();
  }

  void settle(Moment moment) {
    for (StandIn& stand_in : stand_ins_) stand_in.settle(moment);
  }

  std::mutex mutex;
  // This is the id of this process once it has a stand-in. A child of vfork shares this memory.
  std::atomic<pid_t> settler = 0;

 private:
  void meet(const std::string& path, int descriptor, std::uint64_t size) {
    const auto listed = listed_.find(path);
    if (listed == listed_.end() || listed->second.front().first > size) {
      unwritten_ += std::to_string(process_key()) + ' ' + std::to_string(size) + ' ' + path + '\0';
      return write_list();
    }
    const std::uint64_t first = listed->second.front().first;
    if (first == size) return;
    for (RowMatcher::Part& part : listed->second) part.end = std::min(part.end, size);
    const int real = ::open(path_of_descriptor(descriptor).c_str(), O_RDWR | O_APPEND | O_CLOEXEC);
    const int memory = real < 0 ? -1 : ::memfd_create("longhaul-stand-in", MFD_CLOEXEC);
    if (memory < 0 || ::ftruncate(memory, static_cast<off_t>(first)) != 0) {
      for (const int opened : {real, memory}) ::close(opened);
      return;
    }
    const auto read = [real](std::uint64_t offset, std::size_t count) {
      return read_at(real, offset, count);
    };
    const auto append = [real](std::string_view bytes) { append_or_end(real, bytes); };
    stand_ins_.push_back({real, memory, first, RowMatcher(listed->second, size, read, append)});
    settler = ::getpid();
  }

  void read_list() {
    const int file = ::open(page()->appended_list.data(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    const std::string list = read_at(file, 0, status_of(file).st_size);
    ::close(file);
    for (std::size_t at = 0, end = 0; (end = list.find('\0', at)) != std::string::npos; at = end + 1) {
      const std::string_view word(&list[at], std::strcspn(&list[at], " "));
      char* rest = nullptr;
      const std::uint64_t size = std::strtoull(&list[at + word.size()], &rest, 10);
      if (*rest == ' ') read_record(word, size, rest + 1);
    }
  }

  void read_record(std::string_view word, std::uint64_t size, const std::string& path) {
    if (word == std::to_string(process_key())) listed_[path] = {{size, kNoEnd}};
    const auto listed = listed_.find(path);
    if (listed == listed_.end() || (word != kStopRecord && word != kResumeRecord)) return;
    std::vector<RowMatcher::Part>& parts = listed->second;
    if (word == kResumeRecord && parts.back().end == kNoEnd) return;
    // The file may have been cut meanwhile.
    for (RowMatcher::Part& part : parts) part.end = std::min(part.end, size);
    if (word == kResumeRecord) parts.push_back({size, kNoEnd});
  }

  // Only the process that is saved is listed. A shell must not get a stand-in, since it hands its files on.
  void write_list() {
    if (!is_claimed_ || unwritten_.empty()) return;
    const int file = ::open(page()->appended_list.data(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return;
    const std::string heading = std::string(kCommandRecord) + ' ' + page()->identity.data() + '\0';
    if (write_all(file, status_of(file).st_size == 0 ? heading + unwritten_ : unwritten_) &&
        ::fdatasync(file) == 0)
      unwritten_.clear();
    ::close(file);
  }

  // These are the parts of each file that it gained while the command ran.
  std::map<std::string, std::vector<RowMatcher::Part>> listed_;
  std::set<std::string> seen_;
  std::string unwritten_;
  bool is_claimed_ = false;
  std::vector<StandIn> stand_ins_;
};

// It is made before the program's threads start, and never destroyed.
AppendedFiles* files = nullptr;

[[gnu::constructor(101)]] void make_files() { files = new AppendedFiles; }

bool has_stand_ins() { return files->settler != 0 && files->settler == ::getpid(); }

// The C library flushes its streams only after this has run.
[[gnu::destructor]] void settle_at_exit() {
  if (!has_stand_ins()) return;
  std::fflush(nullptr);
  settle_files(Moment::Exit);
}

}  // namespace

void claim_files() {
  const Entered entered;
  if (!entered) return;
  const std::lock_guard lock(files->mutex);
  files->claim();
}

bool note_appending(int descriptor, int flags) {
  const std::lock_guard lock(files->mutex);
  return files->note(descriptor, flags);
}

void settle_files(Moment moment) {
  const Entered entered;
  if (!entered || !has_stand_ins()) return;
  const std::lock_guard lock(files->mutex);
  files->settle(moment);
}

}  // namespace longhaul::platform::shim
