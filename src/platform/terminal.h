// stderr, as something that we share with a running program.
#pragma once

#include <string_view>

namespace longhaul::platform {

struct TerminalSize {
  int rows = 0;
  int columns = 0;

  friend bool operator==(const TerminalSize&, const TerminalSize&) = default;
};

bool stderr_is_terminal();

// Whether it obeys escape sequences. A Windows console is asked to.
bool terminal_obeys_escapes();

// 24 by 80 if the terminal does not say.
TerminalSize terminal_size();

// False while we are a background job, or a program reads single keys, as editors and pagers do.
bool terminal_is_free();

// Only a regular file can tell.
bool stderr_ends_mid_line();

// In one write. False, with nothing written, if it would wait: the pipe is full, or the user pressed Ctrl-S.
bool try_write_to_stderr(std::string_view text);

// Gives each closed standard stream a stand-in that fails as a closed one does, and that children inherit.
// Otherwise the next file to be opened takes the stream's number, and receives its output.
void fill_closed_streams();

// From now on a write to a closed pipe fails, and does not end this process. A child would inherit that.
void survive_closed_pipes();

// Has a small process write `text` to stderr if this one is killed before the object goes. Make it in a
// process that has only one thread.
class LastWords {
 public:
  explicit LastWords(std::string_view text);
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;
  ~LastWords();

 private:
  int process_ = -1;
  int lifeline_ = -1;
};

}  // namespace longhaul::platform
