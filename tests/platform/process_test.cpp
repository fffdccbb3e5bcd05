#include "platform/process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <tuple>

#include "platform/fixture.h"

namespace longhaul::platform {
namespace {

using testing::ExitedWithCode;
using testing::HasSubstr;
using testing::KilledBySignal;
using Process = FolderTest;

Command shell(const std::string& script) { return {{"sh", "-c", script}}; }

// A process that does what `longhaul run` does, with pipes for stdin and stdout.
class Wrapper {
 public:
  explicit Wrapper(const Command& command, const std::function<void()>& prepare = [] {}) {
    std::array<int, 2> input{};
    std::array<int, 2> output{};
    EXPECT_EQ(pipe2(input.data(), O_CLOEXEC) + pipe2(output.data(), O_CLOEXEC), 0);
    std::fflush(nullptr);
    pid_ = fork();
    if (pid_ == 0) {
      dup2(input[0], STDIN_FILENO);
      dup2(output[1], STDOUT_FILENO);
      // Whatever started the tests may have ignored these.
      for (const int signal : {SIGHUP, SIGINT, SIGTSTP}) std::signal(signal, SIG_DFL);
      prepare();
      const auto status = run_in_foreground(command);
      _exit(status ? mirror_exit_status(*status) : status.error().exit_code);
    }
    close(input[0]);
    close(output[1]);
    input_ = input[1];
    output_ = output[0];
  }
  Wrapper(const Wrapper&) = delete;
  Wrapper& operator=(const Wrapper&) = delete;
  ~Wrapper() {
    if (waitpid(pid_, nullptr, WNOHANG) == 0) {
      send(SIGKILL);
      wait();
    }
    close(input_);
    close(output_);
  }

  void send(int signal) const { kill(pid_, signal); }
  void send_to_group(int signal) const { killpg(pid_, signal); }
  void type(std::string_view text) const { EXPECT_GT(write(input_, text.data(), text.size()), 0); }

  // Empty once every writer has gone.
  std::string read_line() const {
    std::string line;
    for (char c = 0; read(output_, &c, 1) == 1 && c != '\n';) line += c;
    return line;
  }
  int read_number() const { return static_cast<int>(std::strtol(read_line().c_str(), nullptr, 10)); }

  int wait() const {
    int status = 0;
    waitpid(pid_, &status, WUNTRACED);
    return status;
  }

 private:
  pid_t pid_;
  int input_;
  int output_;
};

// echo_signals as the session leader's program on a terminal of its own.
class OnATerminal : public testing::Test {
 protected:
  OnATerminal() { EXPECT_GT(wrapper.read_number(), 0); }
  ~OnATerminal() override { close(terminal); }

 public:
  int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  Wrapper wrapper{{{LONGHAUL_ECHO_SIGNALS}}, [this] {
                    setsid();
                    unlockpt(terminal);
                    open(ptsname(terminal), O_RDWR);
                    close(terminal);
                  }};
};

TEST_F(Process, TheProgramOwnsStdinStdoutAndTheExitCode) {
  const Wrapper wrapper(shell("read line; echo \"got $line\"; exit 42"));
  wrapper.type("hello\n");
  EXPECT_EQ(wrapper.read_line(), "got hello");
  EXPECT_PRED1(ExitedWithCode(42), wrapper.wait());
}

TEST_F(Process, WeDieOfTheProgramsSignal) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL, SIGSEGV}) {
    const int status = Wrapper(shell(fmt::format("ulimit -c 0; kill -{} $$", signal))).wait();
    EXPECT_PRED1(KilledBySignal(signal), status);
    EXPECT_FALSE(WCOREDUMP(status));
  }
}

TEST_F(Process, SignalsSentToUsReachTheProgram) {
  const Wrapper wrapper({{LONGHAUL_ECHO_SIGNALS}});
  ASSERT_GT(wrapper.read_number(), 0);
  for (const int signal : {SIGINT, SIGHUP, SIGUSR1, SIGTERM}) {
    wrapper.send(signal);
    EXPECT_EQ(wrapper.read_number(), signal);
  }
  EXPECT_PRED1(ExitedWithCode(7), wrapper.wait());
}

TEST_F(Process, ASignalToTheGroupArrivesOnce) {
  const Wrapper wrapper({{LONGHAUL_ECHO_SIGNALS}}, [] { setpgid(0, 0); });
  ASSERT_GT(wrapper.read_number(), 0);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGWINCH, SIGRTMIN}) {
    // While the wrapper is held, a second copy cannot merge with the first.
    wrapper.send(SIGSTOP);
    wrapper.wait();
    wrapper.send_to_group(signal);
    EXPECT_EQ(wrapper.read_number(), signal);
    wrapper.send(SIGCONT);
    // Lower numbers are taken first, so a second copy would come before this.
    wrapper.send(SIGRTMIN + 1);
    ASSERT_EQ(wrapper.read_number(), SIGRTMIN + 1);
    wrapper.send(signal);
    EXPECT_EQ(wrapper.read_number(), signal);
  }
}

TEST_F(Process, ASignalToTheGroupReachesAProgramThatHasLeftIt) {
  const Wrapper wrapper({{"setsid", LONGHAUL_ECHO_SIGNALS}}, [] { setpgid(0, 0); });
  ASSERT_GT(wrapper.read_number(), 0);
  wrapper.send_to_group(SIGTERM);
  EXPECT_EQ(wrapper.read_number(), SIGTERM);
}

TEST_F(Process, TheProgramDoesNotOutliveUs) {
  const Wrapper wrapper({{LONGHAUL_ECHO_SIGNALS}});
  ASSERT_GT(wrapper.read_number(), 0);
  wrapper.send(SIGKILL);
  EXPECT_EQ(wrapper.read_line(), "");
}

TEST_F(Process, WeStopAndContinueWithTheProgram) {
  const Wrapper wrapper({{LONGHAUL_ECHO_SIGNALS}}, [] { setpgid(0, 0); });
  const int program = wrapper.read_number();
  wrapper.send(SIGTSTP);
  EXPECT_EQ(WSTOPSIG(wrapper.wait()), SIGTSTP);
  EXPECT_THAT(contents(fmt::format("/proc/{}/status", program)), HasSubstr("(stopped)"));
  wrapper.send(SIGCONT);
  wrapper.send(SIGTERM);
  EXPECT_PRED1(ExitedWithCode(7), wrapper.wait());
}

TEST_F(Process, IgnoredAndBlockedSignalsAreInherited) {
  const Wrapper wrapper({{"sed", "-nE", "s/^Sig(Blk|Ign):\t/0x/p", "/proc/self/status"}}, [] {
    std::signal(SIGHUP, SIG_IGN);
    std::signal(SIGCHLD, SIG_IGN);
    sigset_t blocked{};
    sigaddset(&blocked, SIGUSR2);
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
  });
  const auto bit = [](int signal) { return 1ULL << (signal - 1); };
  EXPECT_EQ(std::stoull(wrapper.read_line(), nullptr, 16), bit(SIGUSR2));
  const auto ignored = std::stoull(wrapper.read_line(), nullptr, 16);
  EXPECT_EQ(ignored & (bit(SIGHUP) | bit(SIGINT) | bit(SIGCHLD)), bit(SIGHUP) | bit(SIGCHLD));
  EXPECT_PRED1(ExitedWithCode(0), wrapper.wait());
}

TEST_F(OnATerminal, ControlCArrivesOnce) {
  // With the wrapper held, a second copy could not merge with the first.
  wrapper.send(SIGSTOP);
  wrapper.wait();
  ASSERT_EQ(write(terminal, "\x03", 1), 1);
  EXPECT_EQ(wrapper.read_number(), SIGINT);
  wrapper.send(SIGCONT);
  wrapper.send(SIGTERM);
  EXPECT_EQ(wrapper.read_number(), SIGTERM);
}

TEST_F(OnATerminal, AHangUpReachesTheProgram) {
  close(std::exchange(terminal, -1));
  EXPECT_EQ(wrapper.read_number(), SIGHUP);
}

TEST_F(Process, AProgramThatCannotStartSaysWhy) {
  const std::vector<std::tuple<std::string, std::string, int>> cases = {
      {"no-such-program", "'no-such-program': it is not on PATH", 127},
      {path("missing"), "missing': no such file", 127},
      {"", "name is empty", 127},
      {folder(), "is a folder", 126},
      {create("plain", "#!/bin/sh\n"), "chmod +x", 126},
      {create("garbage", "\x01\x02", 0755), "not a program for this machine", 126},
      {create("crlf", "#!/bin/sh\r\n", 0755), "interpreter is missing", 126}};
  for (const auto& [program, cause, exit_code] : cases) {
    const auto status = run_in_foreground({{program}});
    ASSERT_FALSE(status) << program;
    EXPECT_THAT(status.error().message, HasSubstr(cause));
    EXPECT_EQ(status.error().exit_code, exit_code) << program;
  }
}

TEST_F(Process, ArgumentsAndEnvironmentArriveAsGiven) {
  for (const char* name : {"KEPT", "CHANGED", "REMOVED"}) change_environment(name, "old");
  const std::string script =
      create("a script", "#!/bin/sh\necho \"$1|$2|$KEPT|$CHANGED|${REMOVED-gone}|$ADDED\"", 0755);
  const auto run = run_and_capture(
      {{script, "$(x) *", ""}, {{"CHANGED", "a=b"}, {"REMOVED", std::nullopt}, {"ADDED", "c d"}}});
  EXPECT_EQ(run.value().out, "$(x) *||old|a=b|gone|c d\n");
  EXPECT_EQ(get_environment("CHANGED"), "old");
}

TEST_F(Process, CapturesMoreThanAPipeHolds) {
  const auto run =
      run_and_capture(shell("cat; head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero; kill $$"));
  EXPECT_EQ(run.value().out.size(), 200'000U);
  EXPECT_EQ(run->err.size(), 300'000U);
  EXPECT_EQ(run->status, (ExitStatus{.code = 128 + SIGTERM, .signal = SIGTERM}));
}

}  // namespace
}  // namespace longhaul::platform
