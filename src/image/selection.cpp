#include "image/selection.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "image/cubin.h"
#include "image/cures.h"
#include "image/linked_ptx.h"
#include "ptx/parser.h"
#include "slicing/refusal_codes.h"

namespace longhaul::image {
namespace {

using Entries = std::vector<Entry>;
using Selection = tl::expected<SelectedPtx, NoPtx>;

tl::unexpected<NoPtx> unreadable(const Error& error) { return tl::unexpected(NoPtx::unreadable(error)); }

tl::unexpected<NoPtx> lacks_ptx(const char* code, std::string reason, const std::string& target) {
  return tl::unexpected(NoPtx{code, std::move(reason), add_ptx_cure(target), target});
}

// These are the GPUs of the TX1 and Nano, the TX2, Xavier, Orin, and Thor under CUDA 12.
bool is_tegra(std::uint32_t sm) { return sm == 53 || sm == 62 || sm == 72 || sm == 87 || sm == 101; }

bool runs_on(const Entry& entry, std::uint32_t sm) {
  // CUDA's programming guide promises no binary compatibility among Tegra GPUs, nor with desktop GPUs.
  const bool is_tegra_code = entry.kind == EntryKind::Cubin && (is_tegra(entry.sm) || is_tegra(sm));
  if (entry.suffix == 'a' || is_tegra_code) return entry.sm == sm;
  const bool bound_to_generation = entry.kind == EntryKind::Cubin || entry.suffix == 'f';
  return entry.sm <= sm && (!bound_to_generation || entry.sm / 10 == sm / 10);
}

const Entry* best_entry(const Entries& entries, EntryKind kind, std::uint32_t sm) {
  const auto rank = [](const Entry& entry) {
    return std::tuple(entry.sm, entry.suffix == 'a', entry.suffix == 'f');
  };
  const Entry* best = nullptr;
  for (const Entry& entry : entries) {
    if (entry.kind == kind && runs_on(entry, sm) && (best == nullptr || rank(entry) > rank(*best)))
      best = &entry;
  }
  return best;
}

bool has_kind(const Entries& entries, EntryKind kind) {
  return std::any_of(entries.begin(), entries.end(), [&](const Entry& entry) { return entry.kind == kind; });
}

std::string ptx_targets(const Entries& entries) {
  std::string list;
  for (const Entry& entry : entries) {
    if (entry.kind == EntryKind::Ptx) list += (list.empty() ? "" : ", ") + target_name(entry);
  }
  return list;
}

Selection take_ptx(const Entry& entry, const Device& device) {
  auto text = contents_of(entry);
  if (!text) return unreadable(text.error());
  const auto as_written = entries_of({Format::Ptx, *text});
  if (!as_written) return unreadable(as_written.error());
  // `.target debug` has the effect of the option.
  const bool implies_debug = as_written->front().options.debug && !entry.options.debug;
  const bool lowered = as_written->front().version > device.ptx_version;
  if (lowered) {
    if (const auto set = ptx::set_version(*text, device.ptx_version); !set) return unreadable(set.error());
  }
  return SelectedPtx{
      .text = std::move(*text),
      .target = target_name(entry),
      .options = implies_debug ? parse_assembler_options(entry.options.text + " -g") : entry.options,
      .lowered = lowered};
}

// Takes the PTX that the driver would compile if there were no machine code, or else that of the nearest
// architecture, whose target then becomes one that runs here. `entries` must have PTX.
Selection take_other_ptx(const Entry& machine_code, const Entries& entries, const Device& device) {
  const auto rank = [&](const Entry& entry) {
    return std::tuple(entry.kind != EntryKind::Ptx, entry.suffix != '\0',
                      std::max(entry.sm, device.sm) - std::min(entry.sm, device.sm));
  };
  const Entry* runnable = best_entry(entries, EntryKind::Ptx, device.sm);
  const Entry& entry = runnable != nullptr ? *runnable : *std::ranges::min_element(entries, {}, rank);
  Selection selected = take_ptx(entry, device);
  if (!selected) return selected;
  selected->is_other = true;
  if (runnable != nullptr) return selected;
  // The text's `.version` is sure to know both of these architectures, but may be older than the device.
  const auto set = ptx::set_target(selected->text, std::min(entry.sm, machine_code.sm));
  if (!set) return unreadable(set.error());
  return selected;
}

Result<Cubin> open_cubin(const Entry& entry) {
  return contents_of(entry).and_then([](const std::string& bytes) { return read_cubin(bytes); });
}

Selection source_of(const Entry& machine_code, const Entries& entries, const Device& device) {
  const auto cubin = open_cubin(machine_code);
  if (!cubin) return unreadable(cubin.error());
  const Entry wanted{.kind = EntryKind::Ptx,
                     .sm = cubin->virtual_sm != 0 ? cubin->virtual_sm : machine_code.sm,
                     .suffix = machine_code.suffix};
  for (const Entry& entry : entries) {
    if (entry.kind == EntryKind::Ptx && entry.sm == wanted.sm && entry.suffix == wanted.suffix) {
      return take_ptx(entry, device);
    }
  }
  if (!cubin->ptx.empty()) return select_assembled_ptx(cubin->ptx, cubin->assembler_options, device);

  if (!has_kind(entries, EntryKind::Ptx)) {
    return lacks_ptx(slicing::codes::kNoPtx,
                     "it has machine code (" + target_name(machine_code) + ") but no PTX",
                     target_name(wanted));
  }
  if (device.allowed.other_ptx) return take_other_ptx(machine_code, entries, device);
  auto refused =
      lacks_ptx(slicing::codes::kPtxOfOtherArchitecture,
                fmt::format("its machine code for {} was compiled from {}, but it has PTX only for {}",
                            target_name(machine_code), target_name(wanted), ptx_targets(entries)),
                target_name(wanted));
  refused.value().has_other_ptx = true;
  return refused;
}

// The linker compiles LTO-IR anew, and may fuse other arithmetic than the PTX beside it does.
bool may_be_optimised_again(const Entries& entries, const Device& device) {
  return device.runs_cubins && best_entry(entries, EntryKind::LtoIr, device.sm) != nullptr;
}

Selection optimised_at_link_time() {
  return tl::unexpected(NoPtx{slicing::codes::kLinkTimeOptimised,
                              "it is built for link-time optimisation, so no PTX matches its code",
                              "rebuild it without -dlto"});
}

Selection select_among(const Entries& entries, const Device& device) {
  const Entry* machine_code = best_entry(entries, EntryKind::Cubin, device.sm);
  if (machine_code != nullptr && device.runs_cubins) return source_of(*machine_code, entries, device);
  if (may_be_optimised_again(entries, device)) return optimised_at_link_time();
  if (const Entry* text = best_entry(entries, EntryKind::Ptx, device.sm)) return take_ptx(*text, device);
  if (machine_code != nullptr) return source_of(*machine_code, entries, device);
  return lacks_ptx(slicing::codes::kNoCodeForDevice,
                   fmt::format("it has no code that runs on sm_{}", device.sm),
                   fmt::format("compute_{}", device.sm));
}

// A file with no usable PTX, such as a vendor's library, is left out: only the kernels that need it suffer.
Selection select_and_link(const std::vector<Entries>& files, const Device& device) {
  std::vector<SelectedPtx> usable;
  std::vector<std::string> foreign_functions;
  std::optional<NoPtx> first_failure;
  std::uint64_t total_bytes = 0;
  for (const Entries& entries : files) {
    Selection selection =
        may_be_optimised_again(entries, device) ? optimised_at_link_time() : select_among(entries, device);
    if (selection) {
      total_bytes += selection->text.size();
      if (total_bytes > kMaxDecompressedBytes) {
        return unreadable(
            {fmt::format("its linked PTX passes the limit of {} bytes", kMaxDecompressedBytes)});
      }
      usable.push_back(std::move(*selection));
      continue;
    }
    if (selection.error().code == slicing::codes::kUnreadableImage) return selection;
    if (!first_failure) first_failure = selection.error();
    const Entry* machine_code = best_entry(entries, EntryKind::Cubin, device.sm);
    if (const auto cubin = machine_code != nullptr ? open_cubin(*machine_code) : Cubin{}) {
      foreign_functions.insert(foreign_functions.end(), cubin->strong_functions.begin(),
                               cubin->strong_functions.end());
    }
  }
  if (usable.empty() && first_failure) return tl::unexpected(*first_failure);
  auto linked = link_ptx(usable, foreign_functions);
  if (!linked) return unreadable(linked.error());
  return std::move(*linked);
}

// One list for an ordinary image, and one for each file of a linked one.
Result<std::vector<Entries>> entries_by_file(const Image& image) {
  if (image.prelink.empty())
    return entries_of(image).map([](const Entries& all) { return std::vector<Entries>{all}; });
  std::vector<Entries> files;
  for (const std::string_view fatbin : image.prelink) {
    auto entries = entries_of({Format::Fatbin, fatbin});
    if (!entries) return tl::unexpected(entries.error());
    files.push_back(std::move(*entries));
  }
  return files;
}

}  // namespace

NoPtx NoPtx::unreadable(const Error& error) {
  return {std::string(slicing::codes::kUnreadableImage), error.message,
          "report it as a bug in longhaul if the program runs on its own"};
}

slicing::Refusal NoPtx::refusal() const {
  if (!has_other_ptx) return {code, reason, cure};
  return {
      code, reason,
      cure + "; or try --allow other-ptx, and compare the results with `longhaul check --allow other-ptx`"};
}

Selection select_assembled_ptx(std::string_view text, std::string_view options, const Device& device) {
  auto entries = entries_of({Format::Ptx, text});
  if (!entries) return unreadable(entries.error());
  Entry& entry = entries->front();
  entry.options = parse_assembler_options(options);
  return take_ptx(entry, device);
}

std::uint32_t newest_ptx_version(int driver_version) {
  const auto major = static_cast<std::uint32_t>(std::max(driver_version, 0) / 1000);
  const auto minor = static_cast<std::uint32_t>(std::max(driver_version, 0) % 1000 / 10);
  if (major < 10) return 0;
  if (major == 10) return 63 + minor;
  // CUDA 12.6 brought no new PTX.
  return (major - 4) * 10 + std::min(minor, 9U) - (major == 12 && minor >= 6 ? 1 : 0);
}

const Entry* entry_to_run(const Entries& entries, const Device& device) {
  const Entry* machine_code = device.runs_cubins ? best_entry(entries, EntryKind::Cubin, device.sm) : nullptr;
  return machine_code != nullptr ? machine_code : best_entry(entries, EntryKind::Ptx, device.sm);
}

Selection select_ptx(const Image& image, const Device& device) {
  const auto files = entries_by_file(image);
  if (!files) return unreadable(files.error());
  Selection selected =
      image.prelink.empty() ? select_among(files->front(), device) : select_and_link(*files, device);
  if (selected && selected->is_other)
    selected->cubin = select_machine_code(image, {.sm = device.sm}).value_or("");
  return selected;
}

Result<Entry> select_cubin(const Image& image, const Device& device) {
  return entries_of(image).and_then([&](const Entries& entries) -> Result<Entry> {
    const Entry* machine_code = best_entry(entries, EntryKind::Cubin, device.sm);
    if (machine_code == nullptr || !device.runs_cubins)
      return fail("it has no machine code for sm_{}", device.sm);
    return *machine_code;
  });
}

Result<std::string> select_machine_code(const Image& image, const Device& device) {
  return select_cubin(image, device).and_then(contents_of);
}

Selection select_newest_ptx(const Image& image) {
  constexpr std::size_t kMostTries = 32;
  const auto entries = entries_of(image);
  if (!entries) return unreadable(entries.error());
  std::set<std::uint32_t, std::greater<>> devices;
  for (const Entry& entry : *entries) devices.insert(entry.sm);
  if (devices.empty()) devices.insert(0);

  // Without PTX no older target fares better, and a vendor's library would be decompressed once for each.
  std::size_t tries = image.prelink.empty() && !has_kind(*entries, EntryKind::Ptx) ? 1 : kMostTries;
  std::optional<NoPtx> first_failure;
  for (auto sm = devices.begin(); sm != devices.end() && tries > 0; ++sm, --tries) {
    Selection selection = select_ptx(image, {.sm = *sm});
    if (selection) selection->device_sm = *sm;
    if (selection || selection.error().code == slicing::codes::kUnreadableImage) return selection;
    if (!first_failure) first_failure = selection.error();
  }
  return tl::unexpected(first_failure.value_or(NoPtx{}));
}

}  // namespace longhaul::image
