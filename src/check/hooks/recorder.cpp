#include "check/hooks/recorder.h"

#include <cstdio>
#include <cstdlib>

#include "base/hash.h"
#include "check/hooks/device_memory.h"
#include "driver/library_names.h"
#include "platform/environment.h"
#include "platform/restart.h"
#include "runtime/hooks/hooks.h"

namespace longhaul::check::hooks {
namespace {

std::atomic<Recorder*> process_recorder;

std::optional<std::uint64_t> read_launch_limit() {
  const std::string text = platform::get_environment(kLaunchLimitVariable).value_or("");
  return text.empty() ? std::nullopt : std::optional<std::uint64_t>(std::strtoull(text.c_str(), nullptr, 10));
}

// Null for a kernel with no PTX.
runtime::ModulePtx* ptx_of(const runtime::OriginalKernel& kernel) {
  const auto& module = kernel.identity()->module;
  return module ? module->ptx_for(kernel.context()->target).value_or(nullptr) : nullptr;
}

std::optional<std::vector<std::byte>> arguments_of(runtime::OriginalKernel& kernel,
                                                   const runtime::Launch& launch) {
  const auto* layout = kernel.parameters_if_valid(launch);
  return layout ? launch.pack_arguments(*layout) : std::nullopt;
}

std::uint64_t shape_of(const std::string& symbol, const runtime::Launch& launch) {
  const std::array sizes = {launch.grid, launch.block};
  return hash_parts({symbol, {reinterpret_cast<const char*>(&sizes), sizeof sizes}}).low;
}

void print_as_driver_would(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void finish_recording() {
  Recorder* recorder = process_recorder;
  if (!recorder) return;
  recorder->read_overdue();
  platform::stop_diverting_output();
  print_as_driver_would(platform::take_diverted_output());
}

}  // namespace

// Holds the recorder's lock, and afterwards tells the journal whether any result is still to be hashed.
class Recorder::Change {
 public:
  explicit Change(Recorder& recorder) : recorder_(recorder), lock_(recorder.mutex_) {}
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change() {
    recorder_.journal_.set_unread(recorder_.has_lost_results_ || !recorder_.copies_.is_empty() ||
                                  recorder_.shared_.has_unread());
  }

 private:
  Recorder& recorder_;
  std::lock_guard<std::mutex> lock_;
};

Recorder& Recorder::instance() {
  if (Recorder* current = process_recorder) return *current;
  static auto* const making = new std::mutex;
  const std::lock_guard lock(*making);
  if (!process_recorder) {
    platform::on_fork_in_child([] { process_recorder = nullptr; });
    process_recorder = new Recorder;
  }
  return *process_recorder;
}

Recorder::Recorder()
    : journal_(platform::get_environment(kJournalVariable).value_or("")),
      launch_limit_(read_launch_limit()),
      is_sliced_(run_folder::Settings::from_environment().slicing.mode != run_folder::Slicing::Mode::Off),
      sees_printf_(platform::divert_output_of(driver::kDriverLibrary)),
      shared_(journal_, allocations_) {}

void Recorder::note_activity(const runtime::Stream& stream) {
  const std::tuple activity(host_thread(), stream.context, stream.handle);
  if (!first_activity_) first_activity_ = activity;
  if (first_activity_ != activity) journal_.mark_concurrent();
}

bool Recorder::admits_launch() {
  const std::uint64_t count = journal_.count_launch();
  if (!launch_limit_ || count <= *launch_limit_) return true;
  journal_.mark_held_back();
  return false;
}

void Recorder::on_launch(const runtime::Launch& launch, const runtime::Stream& stream) {
  const auto found = runtime::Runtime::instance().kernels().find(stream.context, launch.function);
  if (!found) return;
  runtime::OriginalKernel& kernel = (*found)->original;
  const std::string& symbol = kernel.identity()->name;
  // This is registered late, so that it runs before the handlers with which CUDA shuts down.
  std::call_once(exit_handler_, platform::at_exit, finish_recording);

  const Change change(*this);
  const std::uint64_t number = last_launch_ = next_number_++;
  note_activity(stream);
  journal_.add_launch(shape_of(symbol, launch));
  if (kernels_.add(symbol)) {
    introduce(kernel);
    add_managed_variables(kernel);
  }
  if (shared_.is_empty()) return;
  const auto arguments = arguments_of(kernel, launch);
  if (!arguments) {
    journal_.add_gap(
        "The driver could not describe a kernel's arguments, so pinned memory that it wrote directly was "
        "compared only if the program asked for its device pointer.");
  }
  shared_.on_launch(stream, arguments.value_or(std::vector<std::byte>()), number);
}

// Only a sliced run reads the PTX, since only its differences need explaining.
void Recorder::introduce(const runtime::OriginalKernel& kernel) {
  const std::string& symbol = kernel.identity()->name;
  runtime::ModulePtx* ptx = is_sliced_ ? ptx_of(kernel) : nullptr;
  const KernelTraits traits = ptx && ptx->parsed() ? traits_of(*ptx->parsed(), symbol) : KernelTraits{};
  journal_.add_kernel(symbol, traits);
  if (traits.prints && !sees_printf_)
    journal_.add_gap("Device printf cannot be observed on this system, so it was not compared.");
}

void Recorder::add_managed_variables(const runtime::OriginalKernel& kernel) {
  runtime::ModulePtx* code = ptx_of(kernel);
  if (!code || !code->has_managed_variables() || !code->parsed()) return;
  const driver::ContextScope scope(kernel.context()->api, kernel.context()->handle);
  for (const ptx::Variable& variable : code->parsed()->variables) {
    if (!variable.managed) continue;
    const auto found = kernel.identity()->module->find_variable(kernel.context()->api, *code, variable.name);
    if (found) shared_.add(found->address, found->bytes, SharedMemory::Use::Variable);
    if (!found) journal_.add_gap("A __managed__ variable could not be found, so it was not compared.");
  }
}

void Recorder::on_error(CUresult error) {
  const Change change(*this);
  // How many calls return a kernel's fault depends on timing.
  if (errors_.insert(error).second)
    journal_.add_result(Observation::Kind::DeviceError, error, Digest::of_number(error),
                        kernels_.before_result());
}

void Recorder::on_allocation(CUdeviceptr start, std::size_t bytes, std::optional<SharedMemory::Use> use) {
  allocations_.add(start, bytes);
  const Change change(*this);
  if (use) shared_.add(start, bytes, *use);
}

void Recorder::on_mapping(CUdeviceptr address) {
  const Change change(*this);
  shared_.note_mapping(address);
}

bool Recorder::holds_unread(CUdeviceptr start) {
  const Change change(*this);
  const std::size_t bytes = shared_.bytes_at(start);
  return shared_.writes().has([&](CUdeviceptr written) { return written == start; }) ||
         copies_.has([&](const HostCopy& copy) { return copy.to.start - start < bytes; });
}

void Recorder::before_release(CUdeviceptr start) {
  const Change change(*this);
  if (const std::size_t bytes = shared_.bytes_at(start); bytes > 0) {
    has_lost_results_ |= copies_.drop([&](const HostCopy& copy) { return copy.to.start - start < bytes; });
    has_lost_results_ |= !shared_.remove(start, kernels_.before_result());
  }
  allocations_.remove(start);
}

void Recorder::read_overdue() {
  const Change change(*this);
  shared_.read_overdue(kernels_.before_result());
}

void Recorder::hash(const HostCopy& copy) {
  const Destination& to = copy.to;
  Digest digest;
  for (std::size_t layer = 0; layer < to.layers; ++layer) {
    for (std::size_t row = 0; row < to.rows; ++row) {
      const CUdeviceptr start = to.start + (layer * to.layer_pitch) + (row * to.pitch);
      digest.append({reinterpret_cast<const char*>(start), to.width}, allocations_);
    }
  }
  journal_.add_result(Observation::Kind::Copy, static_cast<std::int64_t>(to.bytes()), digest, copy.kernels);
}

void Recorder::on_copied(const Destination& to, const runtime::Stream& stream) {
  const Change change(*this);
  note_activity(stream);
  hash({.to = to, .kernels = kernels_.before_result()});
}

void Recorder::on_copy_queued(const Destination& to, bool is_pinned, const runtime::Stream& stream) {
  const Change change(*this);
  note_activity(stream);
  const std::uint64_t number = next_number_++;
  copies_.add(stream, {to, is_pinned, kernels_.before_result()}, number);
  shared_.on_copy_into(to.start, stream, number);
}

void Recorder::on_copy_to_managed(CUdeviceptr to, const runtime::Stream& stream) {
  const Change change(*this);
  note_activity(stream);
  shared_.on_copy_into(to, stream, next_number_++);
}

void Recorder::on_waited(const Wait& wait) {
  const Change change(*this);
  if (wait.what == Wait::For::Context) last_idle_ = std::max(last_idle_.load(), wait.began);
  for (const HostCopy& copy : copies_.take(wait)) {
    // Pinned memory goes with its context.
    const bool is_gone = copy.is_pinned && kind_at(copy.to.start) == Memory::Pageable;
    has_lost_results_ |= is_gone;
    if (!is_gone) hash(copy);
  }
  if (!shared_.writes().is_empty()) shared_.on_waited(wait, kernels_.before_result());
}

void Recorder::on_record(CUevent event, const Wait& before) {
  const Change change(*this);
  copies_.on_record(event, before);
  shared_.writes().on_record(event, before);
}

void Recorder::on_stream_wait(const runtime::Stream& stream, CUevent event) {
  const Change change(*this);
  copies_.on_wait(stream, event);
  shared_.writes().on_wait(stream, event);
}

void Recorder::on_stream_destroyed(CUstream handle) {
  const Change change(*this);
  copies_.on_destroy(handle);
  shared_.writes().on_destroy(handle);
}

std::function<void()> Recorder::hand_to_callback(const Wait& before) {
  const Change change(*this);
  std::vector<HostCopy> copies = copies_.take(before);
  if (!copies.empty()) journal_.mark_concurrent();
  return [this, copies = std::move(copies)] {
    for (const HostCopy& copy : copies) hash(copy);
  };
}

void Recorder::collect_printed() {
  const std::lock_guard lock(printing_);
  const std::string text = platform::take_diverted_output();
  if (text.empty()) return;
  journal_.add_printed(text);
  print_as_driver_would(text);
}

}  // namespace longhaul::check::hooks
