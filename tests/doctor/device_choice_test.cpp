#include "doctor/device_choice.h"

#include <unistd.h>

#include <csignal>

#include "doctor/diagnosis.h"
#include "doctor/system.h"
#include "doctor/temporary_root.h"
#include "platform/isolated_call.h"

namespace longhaul::doctor {
namespace {

struct Card {
  const char* uuid;
  std::optional<bool> watchdog = false;
  std::optional<bool> display = false;
  double speed = 10;
  bool hidden = false;
  bool prohibited = false;
};

std::vector<Gpu> machine_of(const std::vector<Card>& cards) {
  std::vector<Gpu> gpus;
  for (const Card& card : cards) {
    Gpu gpu = {.uuid = {card.uuid},
               .display_connected = {card.display},
               .display_active = {card.display},
               .watchdog = {card.watchdog},
               .speed = card.speed,
               .prohibited = card.prohibited};
    if (!card.hidden) gpu.cuda_index = {static_cast<int>(gpus.size())};
    gpus.push_back(gpu);
  }
  return gpus;
}

TEST(DeviceChoice, OverMachines) {
  struct Row {
    const char* machine;
    std::vector<Card> cards;
    const char* wanted;
    const char* order;  // Empty when it stays.
    const char* note;
  };
  const std::vector<Row> rows = {
      {"a display GPU beside a slower compute GPU",
       {{"GPU-a", true, true, 90}, {"GPU-b"}},
       "best",
       "GPU-b,GPU-a",
       "GPU 1, which has no watchdog"},
      {"the compute GPU first",
       {{"GPU-a"}, {"GPU-b", true, true, 90}},
       "best",
       "",
       "GPU 0, which has no watchdog"},
      {"a dual-GPU card on Windows",
       {{"GPU-a", true, true}, {"GPU-b", true, false}},
       "best",
       "GPU-b,GPU-a",
       "drives no display"},
      {"a dual-GPU card, headless",
       {{"GPU-a"}, {"GPU-b", false, false, 10.2}},
       "best",
       "",
       "as good as any other"},
      {"one WDDM card beside a display adapter that CUDA lacks", {{"GPU-a", true, false}}, "best", "", ""},
      {"a display with its watchdog off",
       {{"GPU-a", true, false}, {"GPU-b", false, true}},
       "best",
       "GPU-b,GPU-a",
       "no watchdog"},
      {"in PCI order",
       {{"GPU-a"}, {"GPU-b"}, {"GPU-c", false, false, 50}, {"GPU-d"}},
       "best",
       "GPU-c,GPU-a,GPU-b,GPU-d",
       "the fastest"},
      {"the best is hidden",
       {{"GPU-a", true, true}, {"GPU-b", true}, {"GPU-c", {}, false, 0, true}},
       "best",
       "GPU-b,GPU-a",
       "no display"},
      {"the best forbids CUDA",
       {{"GPU-a", true, true}, {"GPU-b", false, false, 10, false, true}},
       "best",
       "",
       "allows CUDA"},
      {"no NVML", {{"GPU-a", true, {}}, {"GPU-b", false, {}}}, "best", "GPU-b,GPU-a", "no watchdog"},
      {"MIG", {{"GPU-a", true, true}, {"MIG-b"}}, "best", "", ""},
      {"by index", {{"GPU-a"}, {"GPU-b", true}, {"GPU-c"}}, "1", "GPU-b,GPU-a,GPU-c", "GPU 1"},
      {"by UUID", {{"GPU-a1"}, {"GPU-b2-3"}}, "gpu-B", "GPU-b2-3,GPU-a1", "GPU 1"},
      {"by a UUID with no prefix", {{"GPU-a1"}, {"MIG-b2-3"}}, "b2-3", "MIG-b2-3,GPU-a1", "GPU 1"},
  };
  for (const Row& row : rows) {
    const GpuChoice choice = choose_gpu(machine_of(row.cards), row.wanted).value();
    EXPECT_EQ(choice.visible_devices, row.order) << row.machine;
    EXPECT_EQ(choice.note.empty(), *row.note == '\0') << row.machine;
    EXPECT_THAT(choice.note, HasSubstr(row.note)) << row.machine;
  }
}

TEST(DeviceChoice, AutoOnlyNamesABetterGpu) {
  const GpuChoice choice = choose_gpu(machine_of({{"GPU-a", true}, {"GPU-b"}}), "auto", "0,1").value();
  EXPECT_EQ(choice.index, 0U);
  EXPECT_EQ(choice.visible_devices, "");
  EXPECT_THAT(choice.note, HasSubstr("GPU 1 has no watchdog"));
  EXPECT_EQ(choose_gpu(machine_of({{"GPU-a"}, {"GPU-b", true}}), "auto").value().note, "");
}

TEST(DeviceChoice, TheUsersEntriesKeepTheirForm) {
  const auto gpus = machine_of({{"GPU-a", true}, {"GPU-b"}, {"GPU-c", true}});
  EXPECT_EQ(choose_gpu(gpus, "best", "5,3,4").value().visible_devices, "3,5,4");
  // CUDA ignores an entry that names no GPU, and all after it.
  EXPECT_EQ(choose_gpu(gpus, "2", "5,GPU-b,4,-1,0").value().visible_devices, "4,5,GPU-b");
}

TEST(DeviceChoice, AMonitorWithNoActiveDisplayIsNoDrawback) {
  auto gpus = machine_of({{"GPU-a"}, {"GPU-b", false, false, 90}});
  gpus[1].display_connected = {true};
  EXPECT_EQ(choose_gpu(gpus, "best").value().index, 1U);
}

TEST(DeviceChoice, RefusesWhatNamesNoOneVisibleGpu) {
  const auto gpus = machine_of({{"GPU-a1"}, {"GPU-a2"}, {"GPU-c", {}, {}, 0, true}});
  EXPECT_THAT(error_of(choose_gpu(gpus, "2")), HasSubstr("CUDA sees 2"));
  EXPECT_THAT(error_of(choose_gpu(gpus, "GPU-a")), HasSubstr("several"));
  EXPECT_THAT(error_of(choose_gpu(gpus, "GPU-c")), HasSubstr("hidden"));
  EXPECT_THAT(error_of(choose_gpu(gpus, "GPU-d")), HasSubstr("no GPU has"));
  for (const char* name : {"", "-1", "GPU-", "0,1", "tpu"}) EXPECT_FALSE(names_gpu(name)) << name;
}

TEST(DeviceChoice, ACardWithNoMonitorCanStillHaveTheWatchdog) {
  const Diagnosis diagnosis =
      diagnose({.platform = {Platform::Windows}, .gpus = machine_of({{"GPU-a", true, false}})});
  EXPECT_EQ(diagnosis.watchdog.limit_s.value, 2.0);
  EXPECT_THAT(diagnosis.verdict.text, HasSubstr("although no monitor"));
}

TEST(DeviceChoice, NeedsNoDriverOnAMachineWithOneGpu) {
  const TemporaryRoot root;
  for (const char* node : {"/dev/nvidia3", "/dev/nvidiactl", "/dev/nvidia-uvm"}) root.put(node);
  EXPECT_FALSE(may_have_choice_of_gpu(root.path()));
  root.put("/dev/nvidia4");
  EXPECT_TRUE(may_have_choice_of_gpu(root.path()));
}

TEST(DeviceChoice, OutlivesADriverThatDiesOrHangs) {
  const auto dies = []() -> Result<std::string> { return std::to_string(std::raise(SIGKILL)); };
  const auto hangs = []() -> Result<std::string> { return std::to_string(::pause()); };
  EXPECT_THAT(error_of(platform::call_isolated(dies, std::chrono::minutes(1))),
              HasSubstr("ended with no answer"));
  EXPECT_THAT(error_of(platform::call_isolated(hangs, std::chrono::milliseconds(1))),
              HasSubstr("no answer in 1ms"));
}

}  // namespace
}  // namespace longhaul::doctor
