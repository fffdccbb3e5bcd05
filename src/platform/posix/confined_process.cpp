#include "platform/confined_process.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <vector>

#include "platform/file.h"
#include "platform/paths.h"
#include "platform/posix/spawn.h"

namespace longhaul::platform {
namespace {

// The headers of the oldest systems that longhaul builds on lack Landlock, and the calls that came after it.
// Their numbers are the same on every architecture.
constexpr long kCreateRuleset = 444;
constexpr long kAddRule = 445;
constexpr long kRestrictSelf = 446;
constexpr int kPathBeneathRule = 1;
constexpr std::uint64_t kWriteFile = 1 << 1;
constexpr std::uint64_t kRemoveAndMake =
    0x1FF0;  // These are the rights to remove and make each kind of file.
constexpr std::uint32_t kSignalByDescriptor = 424;
constexpr std::uint32_t kSetUpRing = 425;
constexpr std::uint32_t kChangeModeAt2 = 452;
constexpr std::uint32_t kSetAttributeAt = 463;
constexpr std::uint32_t kRemoveAttributeAt = 466;
constexpr std::uint32_t kSetFileAttributes = 469;

// clang-format off
constexpr std::uint32_t kForbiddenCalls[] = {
    SYS_connect, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, kSetUpRing,
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, kSignalByDescriptor,
    SYS_ptrace, SYS_process_vm_writev, SYS_setsid, SYS_setpgid,
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgget, SYS_msgsnd,
    SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink, SYS_add_key, SYS_keyctl, SYS_mount, SYS_umount2,
    SYS_truncate, SYS_flock, SYS_fchmod, SYS_fchmodat, kChangeModeAt2, SYS_fchown, SYS_fchownat, SYS_utimensat,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, kSetAttributeAt, kSetFileAttributes,
    SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, kRemoveAttributeAt,
#if defined(__x86_64__)
    SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
#endif
};
// clang-format on

std::vector<sock_filter> make_call_filter() {
  const auto load = [](std::size_t offset) {
    return sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)};
  };
  const auto skip_unless = [](std::uint32_t value, std::uint8_t count) {
    return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, 0, count, value};
  };
  constexpr sock_filter kDeny = {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM};
  constexpr sock_filter kAllow = {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
  constexpr std::size_t kArguments = offsetof(seccomp_data, args);
  std::vector<sock_filter> filter = {load(offsetof(seccomp_data, nr))};
  for (const std::uint32_t call : kForbiddenCalls) filter.insert(filter.end(), {skip_unless(call, 1), kDeny});
  // The driver makes a local socket for itself.
  filter.insert(filter.end(),
                {skip_unless(SYS_socket, 4), load(kArguments), skip_unless(AF_UNIX, 1), kAllow, kDeny});
  filter.insert(filter.end(), {skip_unless(SYS_fcntl, 9), load(kArguments + sizeof(std::uint64_t))});
  for (const std::uint32_t lock : {F_SETLK, F_SETLKW, F_OFD_SETLK, F_OFD_SETLKW})
    filter.insert(filter.end(), {skip_unless(lock, 1), kDeny});
  filter.push_back(kAllow);
  return filter;
}

Result<Descriptor> make_write_rules(const std::string& folder) {
  const std::uint64_t handled = kWriteFile | kRemoveAndMake;
  Descriptor rules(static_cast<int>(::syscall(kCreateRuleset, &handled, sizeof handled, 0)));
  if (!rules) return fail("this system has no Landlock ({})", std::generic_category().message(errno));
  const auto allow = [&](const std::string& path, std::uint64_t rights) {
    const Descriptor place(::open(path.c_str(), O_PATH | O_CLOEXEC));
    const struct [[gnu::packed]] {
      std::uint64_t rights;
      std::int32_t place;
    } rule = {rights, place.get()};
    ::syscall(kAddRule, rules.get(), kPathBeneathRule, &rule, 0);
  };
  allow(folder, handled);
  for (const std::string& name : list_folder("/dev").value_or(std::vector<std::string>())) {
    const bool is_gpu = name.starts_with("nv") && !name.starts_with("nvme") && name != "nvram";
    if (is_gpu || name == "dxg" || name == "null" || name == "zero") allow("/dev/" + name, kWriteFile);
  }
  return rules;
}

std::optional<std::uint64_t> number_in(const std::string& path, std::string_view label = "") {
  const std::string text = read_file(path, 1 << 20).value_or("");
  const std::size_t at = text.find(label);
  if (at == std::string::npos) return std::nullopt;
  const char* start = text.c_str() + at + label.size();
  char* end = nullptr;
  const std::uint64_t number = std::strtoull(start, &end, 10);
  return end == start ? std::nullopt : std::optional(number);
}

// Returns how much more the control groups of this process, such as Slurm's, let it take.
std::uint64_t room_in_control_groups() {
  struct Layout {
    std::string_view heading, root, limit, used;
  };
  const std::string groups = '\n' + read_file("/proc/self/cgroup", 1 << 20).value_or("");
  std::uint64_t room = ~std::uint64_t{0};
  for (const Layout& layout :
       {Layout{"\n0::", "/sys/fs/cgroup", "memory.max", "anon "},
        {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "}}) {
    const std::size_t found = groups.find(layout.heading);
    if (found == std::string::npos) continue;
    const std::size_t start = found + layout.heading.size();
    std::string group = std::string(layout.root) + groups.substr(start, groups.find('\n', start) - start);
    for (; group.size() >= layout.root.size(); group.resize(group.rfind('/'))) {
      const auto limit = number_in(join_path(group, layout.limit));
      const std::uint64_t used = number_in(join_path(group, "memory.stat"), layout.used).value_or(0);
      if (limit) room = std::min(room, *limit - std::min(*limit, used));
    }
  }
  return room;
}

}  // namespace

Result<ConfinedProcess> ConfinedProcess::start(const Command& command, const std::string& folder) {
  const Result<Descriptor> rules = make_write_rules(folder);
  if (!rules) return tl::unexpected(rules.error());
  std::vector<sock_filter> filter = make_call_filter();
  const sock_fprog program = {static_cast<unsigned short>(filter.size()), filter.data()};
  Descriptor input = above_standard_streams(Descriptor(::memfd_create("longhaul-input", MFD_CLOEXEC)));
  const Descriptor nowhere = above_standard_streams(Descriptor(::open("/dev/null", O_WRONLY | O_CLOEXEC)));
  if (!input || !nowhere || ::pwrite(input.get(), "\n", 1, 0) != 1) return os_failure("open", "/dev/null");
  const auto inherited = list_folder("/proc/self/fd");
  if (!inherited) return tl::unexpected(inherited.error());
  std::vector<int> descriptors;
  for (const std::string& name : *inherited) descriptors.push_back(std::stoi(name));

  const pid_t parent = ::getpid();
  const auto child = spawn(command, [&] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int descriptor : descriptors) {
      if (descriptor > STDERR_FILENO) ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    const Descriptor score(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
    [[maybe_unused]] const auto written = ::write(score.get(), "1000", 4);
    const rlimit no_core{};
    sigset_t none{};
    ::sigemptyset(&none);
    const bool is_confined =
        ::getppid() == parent && ::setsid() >= 0 && ::setrlimit(RLIMIT_CORE, &no_core) == 0 &&
        ::dup2(input.get(), STDIN_FILENO) >= 0 && ::dup2(nowhere.get(), STDOUT_FILENO) >= 0 &&
        ::dup2(nowhere.get(), STDERR_FILENO) >= 0 && ::sigprocmask(SIG_SETMASK, &none, nullptr) == 0 &&
        ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && ::syscall(kRestrictSelf, rules->get(), 0) == 0 &&
        ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
    if (!is_confined) ::_exit(kNotRunnable);
  });
  if (!child) return fail("{}", child.error().message);
  return ConfinedProcess(*child, input.release());
}

ConfinedProcess::~ConfinedProcess() {
  const Descriptor closed(input_);
  if (id_ == 0) return;
  ::kill(-id_, SIGKILL);
  retry_if_interrupted([&] { return ::waitpid(id_, nullptr, 0); });
}

// The process is not reaped here, so that its id stays reserved for the destructor's kill.
bool ConfinedProcess::has_ended() const {
  siginfo_t info{};
  return ::waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

bool ConfinedProcess::has_read_input() const { return ::lseek(input_, 0, SEEK_CUR) != 0; }

bool passes_on_descriptors() {
  return std::ranges::any_of(list_folder("/proc/self/fd").value_or(std::vector<std::string>()),
                             [](const std::string& name) {
                               const int descriptor = std::stoi(name);
                               return descriptor > STDERR_FILENO && ::fcntl(descriptor, F_GETFD) == 0;
                             });
}

bool has_memory_for_twin() {
  constexpr std::uint64_t kKibibyte = 1024;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  const std::uint64_t available = number_in("/proc/meminfo", "MemAvailable:").value_or(0) * kKibibyte;
  return std::min(available, room_in_control_groups()) / 3 >= usage.ru_maxrss * kKibibyte;
}

}  // namespace longhaul::platform
