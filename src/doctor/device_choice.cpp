#include "doctor/device_choice.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "doctor/diagnosis.h"
#include "doctor/lines.h"
#include "platform/environment.h"

namespace longhaul::doctor {
namespace {

// In lower case and without "GPU-" or "MIG-". Empty for what is no UUID.
std::string bare_uuid(std::string_view text) {
  std::string uuid = lower_case(text);
  if (!contains(uuid, "-") || uuid.starts_with('-')) return "";
  if (uuid.starts_with("gpu-") || uuid.starts_with("mig-")) uuid.erase(0, 4);
  return uuid.find_first_not_of("0123456789abcdef-") == std::string::npos ? uuid : "";
}

// Lower is better, and the first that differs decides. What is not known lies between no and yes.
std::array<int, 3> drawbacks(const Gpu& gpu) {
  const auto rank = [](std::optional<bool> value) { return !value ? 1 : *value ? 2 : 0; };
  return {gpu.prohibited ? 1 : 0, rank(gpu.watchdog.value), rank(gpu.drives_display())};
}

size_t best_gpu(const std::vector<Gpu>& gpus, size_t visible) {
  // The speeds are estimates, and two cards of one model differ a little in their clocks.
  constexpr double kClearlyFaster = 1.1;
  size_t best = 0;
  for (size_t i = 1; i < visible; ++i) {
    const bool tied = drawbacks(gpus[i]) == drawbacks(gpus[best]);
    if (tied ? gpus[i].speed > gpus[best].speed * kClearlyFaster : drawbacks(gpus[i]) < drawbacks(gpus[best]))
      best = i;
  }
  return best;
}

const char* why_best(const std::vector<Gpu>& gpus, size_t visible, size_t best) {
  constexpr std::array kReasons = {"allows CUDA programs", "has no watchdog", "drives no display"};
  const auto own = drawbacks(gpus[best]);
  for (size_t reason = 0; reason < kReasons.size(); ++reason) {
    for (size_t i = 0; i < visible; ++i) {
      if (own[reason] == 0 && drawbacks(gpus[i])[reason] > 0) return kReasons[reason];
    }
  }
  return best == 0 ? "is as good as any other" : "is the fastest";
}

Result<size_t> named_gpu(const std::vector<Gpu>& gpus, size_t visible, std::string_view wanted) {
  if (const auto index = whole_number(wanted)) {
    if (*index < visible) return *index;
    return fail("there is no GPU {}: CUDA sees {}, counted from 0; `longhaul doctor` lists them", *index,
                visible);
  }
  std::optional<size_t> found;
  for (size_t i = 0; i < gpus.size(); ++i) {
    if (!bare_uuid(gpus[i].uuid.value.value_or("")).starts_with(bare_uuid(wanted))) continue;
    if (found) return fail("several GPUs' UUIDs start with {}; give more of it", quote(wanted));
    found = i;
  }
  if (!found) return fail("no GPU has the UUID {}; `longhaul doctor` lists them", quote(wanted));
  if (*found >= visible)
    return fail("{} is hidden from CUDA; add it to CUDA_VISIBLE_DEVICES, or unset that", quote(wanted));
  return *found;
}

std::vector<std::string> entries_of(std::string_view list) {
  std::vector<std::string> entries;
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    entries.emplace_back(list.substr(start, end - start));
  }
  return entries;
}

// Returns a CUDA_VISIBLE_DEVICES with the GPU `first` in front. A GPU is named as in `listed`, or by its
// UUID.
Result<std::string> list_with_first(const std::vector<Gpu>& gpus, size_t visible, size_t first,
                                    std::string_view listed) {
  const std::vector<std::string> entries = entries_of(listed);
  std::string list;
  for (size_t place = 0; place < visible; ++place) {
    const size_t i = place == 0 ? first : place <= first ? place - 1 : place;
    const auto name = entries.size() >= visible ? std::optional(entries[i]) : gpus[i].uuid.value;
    if (!name)
      return fail("the driver gives no UUID for {}; set CUDA_VISIBLE_DEVICES yourself", gpu_label(gpus[i]));
    list += (place == 0 ? "" : ",") + *name;
  }
  return list;
}

GpuChoice suggest_gpu(const std::vector<Gpu>& gpus, size_t visible) {
  const size_t best = best_gpu(gpus, visible);
  if (best == 0) return {};
  return {.note = fmt::format("{} {}. To make it the program's device 0, add --device best",
                              gpu_label(gpus[best]), why_best(gpus, visible, best))};
}

}  // namespace

bool names_gpu(std::string_view wanted) {
  return wanted == "auto" || wanted == "best" || whole_number(wanted) || !bare_uuid(wanted).empty();
}

bool environment_settles_gpu() {
  const auto visible = platform::get_environment("CUDA_VISIBLE_DEVICES");
  if (visible && !contains(*visible, ",")) return true;
  for (const char* rank : {"LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_LOCALID"}) {
    if (platform::get_environment(rank)) return true;
  }
  return false;
}

Result<GpuChoice> choose_gpu(const std::vector<Gpu>& gpus, std::string_view wanted, std::string_view listed) {
  size_t visible = 0;
  bool has_mig = false;
  for (; visible < gpus.size() && gpus[visible].cuda_index.value; ++visible)
    has_mig |= gpus[visible].is_mig();
  // CUDA shows only some of the MIG instances that are listed, so a new order could change which.
  if ((wanted == "auto" || wanted == "best") && (visible < 2 || has_mig)) return GpuChoice{};
  if (wanted == "auto") return suggest_gpu(gpus, visible);

  GpuChoice choice;
  if (wanted == "best") {
    choice.index = best_gpu(gpus, visible);
    choice.note = fmt::format("using {}, which {}", gpu_label(gpus[choice.index]),
                              why_best(gpus, visible, choice.index));
  } else {
    const auto named = named_gpu(gpus, visible, wanted);
    if (!named) return tl::unexpected(named.error());
    choice.index = *named;
    if (choice.index != 0) choice.note = "using " + gpu_label(gpus[choice.index]);
  }
  if (choice.index == 0) return choice;

  // With MIG, the entries of the user's list need not match CUDA's GPUs one for one.
  auto list = list_with_first(gpus, visible, choice.index, has_mig ? "" : listed);
  if (!list) return tl::unexpected(list.error());
  choice.visible_devices = std::move(*list);
  choice.note += ". The program sees it as device 0, and the others after it";
  return choice;
}

}  // namespace longhaul::doctor
