// Decides what the recorded runs of a program prove. It starts no run, and reads no file.
//
// A result counts against longhaul only if all unsliced runs agree on it and on every result before it, if a
// second sliced run differs too, and if nothing in the kernels before it lets it depend on timing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "check/recording.h"

namespace longhaul::check {

enum class RunKind : std::uint8_t { Forced, Default, Unsliced };

// Every run so far. There is at least one of each kind by the time that they are judged.
struct Recordings {
  std::vector<Recording> forced;
  std::vector<Recording> by_default;
  std::vector<Recording> unsliced;

  std::vector<Recording>& of(RunKind kind);
  // With only the results that came straight after this kernel.
  Recordings after(const std::string& symbol) const;
};

enum class CheckVerdict : std::uint8_t { None, Same, Different, Unrepeatable };

struct Difference {
  RunKind run = RunKind::Unsliced;  // The run that differs from the first unsliced one.
  std::size_t number = 0;           // Results are counted from 1.
  Observation::Kind kind = Observation::Kind::Copy;
  std::string description;           // Such as "result 3, a copy of 4096 bytes to the host".
  std::vector<std::string> kernels;  // The symbols of those before it, the latest last.
};

struct Judgement {
  CheckVerdict verdict = CheckVerdict::None;
  std::string summary;
  std::optional<Difference> difference;
};

Judgement judge(const Recordings& recordings);

// Empty unless a sliced run differs in a way that counts. Then it is the unsliced run, and each sliced one
// that has differed only once.
std::set<RunKind> runs_to_settle(const Recordings& recordings);

// The number of results other than the exit code.
std::size_t count_results(const Recording& recording);

}  // namespace longhaul::check
