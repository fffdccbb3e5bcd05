#include "differential/harness/original.h"

#include <algorithm>
#include <cstring>

#include "differential/harness/random.h"
#include "ptx/parser.h"

namespace longhaul::differential {
namespace {

std::vector<std::byte> noise(std::size_t bytes) {
  Random random(bytes);
  std::vector<std::byte> result(bytes);
  for (std::byte& byte : result) byte = static_cast<std::byte>(random.next());
  return result;
}

bool lists(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

std::uint32_t word_at(const std::vector<std::byte>& bytes, std::size_t offset) {
  std::uint32_t word = 0;
  std::memcpy(&word, &bytes[offset], std::min(sizeof word, bytes.size() - offset));
  return word;
}

}  // namespace

Result<void> compare(const Output& expected, const Output& actual) {
  for (const auto& [name, wanted] : expected) {
    // Executors differ: ptxas may drop a variable that nothing uses, and a GPU's text is not captured.
    const auto found = actual.find(name);
    if (found == actual.end() || found->second == wanted) continue;
    const std::vector<std::byte>& seen = found->second;
    if (seen.size() != wanted.size())
      return fail("{} has {} bytes, not {}", name, seen.size(), wanted.size());
    std::vector<std::size_t> wrong;
    for (std::size_t offset = 0; offset < wanted.size(); offset += 4) {
      if (word_at(seen, offset) != word_at(wanted, offset)) wrong.push_back(offset);
    }
    return fail("word {} of {} is {:#x}, not {:#x} ({} of {} words differ)", wrong[0] / 4, name,
                word_at(seen, wrong[0]), word_at(wanted, wrong[0]), wrong.size(), (wanted.size() + 3) / 4);
  }
  return {};
}

Result<Original> Original::load(Executor& executor, const Case& subject) {
  Original original(executor, subject);
  auto source = ptx::parse(subject.ptx);
  DIFFERENTIAL_TRY(source);
  original.source_ = std::move(*source);
  const auto module = executor.load(subject.ptx);
  DIFFERENTIAL_TRY(module);
  original.module_ = *module;
  DIFFERENTIAL_TRY(original.shape_launch());
  DIFFERENTIAL_TRY(original.allocate_arguments());
  DIFFERENTIAL_TRY(original.find_variables());
  return original;
}

Result<void> Original::shape_launch() {
  launch_ = {.grid = subject_->grid,
             .block = subject_->block,
             .shared_bytes = subject_->shared_bytes,
             .cooperative = subject_->cooperative};
  const auto fit = executor_->fit(module_, launch_);
  DIFFERENTIAL_TRY(fit);
  fit_ = *fit;
  if (subject_->waves != 0) launch_.grid = {subject_->waves * fit_.resident_blocks, 1, 1};
  return {};
}

Result<void> Original::allocate_arguments() {
  std::size_t threads = 1;
  for (std::size_t axis = 0; axis < 3; ++axis)
    threads *= std::size_t{launch_.grid[axis]} * launch_.block[axis];
  const auto out = executor_->allocate(subject_->output_bytes != 0 ? subject_->output_bytes : 4 * threads);
  DIFFERENTIAL_TRY(out);
  const auto in = executor_->allocate(kInputBytes);
  DIFFERENTIAL_TRY(in);
  out_ = *out;
  in_ = *in;
  launch_ = with_parameters(launch_);
  return executor_->write(in_.address, noise(kInputBytes));
}

Result<void> Original::find_variables() {
  for (const ptx::Variable& declared : source_.variables) {
    if (declared.space != ptx::Space::Global && declared.space != ptx::Space::Const) continue;
    const std::optional<DeviceRange> range = executor_->variable(module_, declared.name);
    if (!range || !declared.relocations.empty()) continue;
    auto initial =
        lists(subject_->host_writes, declared.name) ? noise(range->bytes) : executor_->read(*range);
    DIFFERENTIAL_TRY(initial);
    const bool is_output = declared.space == ptx::Space::Global && !lists(subject_->ignored, declared.name);
    variables_.push_back({declared.name, *range, std::move(*initial), is_output});
  }
  return {};
}

KernelLaunch Original::with_parameters(KernelLaunch launch) const {
  const ptx::ParameterLayout layout = ptx::lay_out(source_.function(launch.kernel)->signature.parameters);
  std::vector<std::uint32_t> known;
  for (const std::uint64_t address : {out_.address, in_.address}) {
    known.insert(known.end(),
                 {static_cast<std::uint32_t>(address), static_cast<std::uint32_t>(address >> 32)});
  }
  known.insert(known.end(), subject_->arguments.begin(), subject_->arguments.end());
  launch.parameters = noise(layout.bytes);
  launch.parameter_offsets = layout.offsets;
  const auto bytes = std::as_bytes(std::span(known));
  std::copy_n(bytes.begin(), std::min<std::size_t>(bytes.size(), layout.bytes), launch.parameters.begin());
  return launch;
}

Result<void> Original::reset() const {
  DIFFERENTIAL_TRY(executor_->fill(out_, 0));
  for (const Variable& variable : variables_) {
    DIFFERENTIAL_TRY(executor_->write(variable.range.address, variable.initial));
  }
  if (source_.function("setup") == nullptr) return {};
  return executor_->launch(module_, with_parameters({.kernel = "setup"}));
}

Result<Output> Original::output() const {
  auto out = executor_->read(out_);
  DIFFERENTIAL_TRY(out);
  Output output = {{"out", std::move(*out)}};
  if (const std::optional<std::string> printed = executor_->take_printed()) {
    const auto bytes = std::as_bytes(std::span(*printed));
    output["printf"].assign(bytes.begin(), bytes.end());
  }
  for (const Variable& variable : variables_) {
    if (!variable.is_output) continue;
    auto bytes = executor_->read(variable.range);
    DIFFERENTIAL_TRY(bytes);
    output[variable.name] = std::move(*bytes);
  }
  return output;
}

Result<Output> Original::run(const Dim3& grid) const {
  KernelLaunch launch = launch_;
  launch.grid = grid;
  DIFFERENTIAL_TRY(reset());
  DIFFERENTIAL_TRY(executor_->launch(module_, launch));
  return output();
}

}  // namespace longhaul::differential
