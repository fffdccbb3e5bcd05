#include "platform/posix/spawn.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "platform/environment.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/source_files.h"

namespace longhaul::platform {
namespace {

tl::expected<std::string, StartError> check_program(const std::string& path) {
  if (::access(path.c_str(), F_OK) != 0) {
    if (errno == ENOENT || errno == ENOTDIR)
      return cannot_run(path, "no such file; check the path", kNotFound);
    return cannot_run(path, std::generic_category().message(errno), kNotRunnable);
  }
  if (file_info(path).value_or(FileInfo{}).kind != FileKind::kRegular) {
    return cannot_run(path, "it is a folder or a device; name a program", kNotRunnable);
  }
  if (::access(path.c_str(), X_OK) != 0) {
    return cannot_run(path,
                      explain_source_file(path, "it is not executable; if it is a program, use chmod +x"),
                      kNotRunnable);
  }
  return path;
}

tl::expected<std::string, StartError> locate_program(const std::string& name) {
  if (name.empty()) return cannot_run(name, "the program's name is empty", kNotFound);
  if (name.find('/') != std::string::npos) return check_program(name);

  const auto is_file = [](const std::string& path) {
    return file_info(path).value_or(FileInfo{}).kind == FileKind::kRegular;
  };
  const std::string search = get_environment("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  std::string not_executable;
  for (size_t start = 0, end = 0; start <= search.size(); start = end + 1) {
    end = std::min(search.find(':', start), search.size());
    std::string path = join_path(end == start ? "." : search.substr(start, end - start), name);
    if (!is_file(path)) continue;
    if (::access(path.c_str(), X_OK) == 0) return path;
    if (not_executable.empty()) not_executable = path;
  }
  if (!not_executable.empty()) return check_program(not_executable);
  if (is_file(name)) {
    const std::string cause = "it is not on PATH; for the one in this folder, write " + quote("./" + name);
    return cannot_run(name, explain_source_file(name, cause), kNotFound);
  }
  return cannot_run(name, "it is not on PATH; check the name, or give its path", kNotFound);
}

std::string describe_exec_failure(const std::string& path, int code) {
  if (code == ENOEXEC)
    return explain_source_file(path,
                               "it is not a program for this machine, nor a script that starts with #!");
  // The file itself was there a moment ago.
  if (code == ENOENT) return "its interpreter is missing; check a script's #! line, also for a CRLF line end";
  return std::generic_category().message(code);
}

std::vector<std::string> child_environment(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!command.environment.contains(std::string(text.substr(0, text.find('=')))))
      entries.emplace_back(text);
  }
  for (const auto& [name, value] : command.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> c_string_list(std::vector<std::string>& strings) {
  std::vector<char*> list(strings.size() + 1, nullptr);
  std::ranges::transform(strings, list.begin(), [](std::string& text) { return text.data(); });
  return list;
}

}  // namespace

Result<std::string> find_program(const std::string& name) {
  auto path = locate_program(name);
  if (!path) return tl::unexpected(Error{path.error().message});
  return *path;
}

Result<Pipe> Pipe::create() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    return fail("cannot create a pipe: {}", std::generic_category().message(errno));
  }
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

tl::expected<pid_t, StartError> spawn(const Command& command, const std::function<void()>& prepare) {
  const auto program = locate_program(command.arguments.empty() ? "" : command.arguments.front());
  if (!program) return tl::unexpected(program.error());
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = child_environment(command);
  const std::vector<char*> argv = c_string_list(arguments);
  const std::vector<char*> envp = c_string_list(environment);

  // A successful exec closes this pipe. A failed one sends errno through it.
  Result<Pipe> failure = Pipe::create();
  if (!failure) return cannot_run(*program, failure.error().message, kNotRunnable);
  const pid_t child = ::fork();
  if (child < 0) return cannot_run(*program, std::generic_category().message(errno), kNotRunnable);
  if (child == 0) {
    prepare();
    ::execve(program->c_str(), argv.data(), envp.data());
    const int cause = errno;
    retry_if_interrupted([&] { return ::write(failure->writer.get(), &cause, sizeof cause); });
    ::_exit(kNotRunnable);
  }
  failure->writer.close();
  int cause = 0;
  if (retry_if_interrupted([&] { return ::read(failure->reader.get(), &cause, sizeof cause); }) <= 0)
    return child;
  retry_if_interrupted([&] { return ::waitpid(child, nullptr, 0); });
  return cannot_run(*program, describe_exec_failure(*program, cause), kNotRunnable);
}

ExitStatus decode_wait_status(int status) {
  if (WIFSIGNALED(status)) return {.code = 128 + WTERMSIG(status), .signal = WTERMSIG(status)};
  return {.code = WEXITSTATUS(status), .signal = 0};
}

}  // namespace longhaul::platform
