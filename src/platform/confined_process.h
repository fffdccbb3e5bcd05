// Runs a program in the background so that it can change nothing outside itself. Linux's Landlock keeps it
// from writing files, except the GPU's devices and those in one folder. A seccomp filter keeps it from the
// network, from other processes, and from the attributes and locks of files. This guards against the side
// effects of an ordinary program, and is no defence against a hostile one.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/result.h"
#include "platform/process.h"

namespace longhaul::platform {

class ConfinedProcess {
 public:
  // The program may write in `folder`. Its stdin is one empty line, and its output is lost. It has no
  // terminal, and is killed if this process ends. It is the first to be killed if memory runs out.
  static Result<ConfinedProcess> start(const Command& command, const std::string& folder);

  ConfinedProcess(ConfinedProcess&& other) noexcept { *this = std::move(other); }
  ConfinedProcess& operator=(ConfinedProcess&& other) noexcept {
    std::swap(id_, other.id_);
    std::swap(input_, other.input_);
    return *this;
  }
  // Kills the program, and whatever it has started.
  ~ConfinedProcess();

  bool has_ended() const;
  bool has_read_input() const;

 private:
  ConfinedProcess(int id, int input) : id_(id), input_(input) {}

  int id_ = 0;
  int input_ = -1;
};

// Returns whether a program that this process starts gets more descriptors than the standard streams. A
// confined one does not get them.
bool passes_on_descriptors();

// Returns whether the host has ample memory for a second process as large as this one has been.
bool has_memory_for_twin();

}  // namespace longhaul::platform
