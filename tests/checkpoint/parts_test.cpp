#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "checkpoint/coverage.h"
#include "checkpoint/saver.h"
#include "platform/file.h"
#include "platform/temporary_folder.h"

namespace longhaul::checkpoint {
namespace {

TEST(FreeRanges, NeverOverlapNorCrossAWallAndMergeAgain) {
  constexpr std::uint64_t kWall = 64;
  FreeRanges ranges(kWall);
  for (CUdeviceptr page = kWall; page <= 4 * kWall; page += kWall) ranges.give({page, kWall});
  std::mt19937 random(1);
  std::vector<Span> taken;
  for (int i = 0; i < 2000; ++i) {
    const std::uint64_t bytes = 1 + (random() % 24);
    if (const CUdeviceptr start = random() % 3 != 0 ? ranges.take(bytes) : 0) {
      ASSERT_EQ(start / kWall, (start + bytes - 1) / kWall);
      for (const Span& other : taken)
        ASSERT_TRUE(start >= other.start + other.bytes || other.start >= start + bytes);
      taken.push_back({start, bytes});
    } else if (!taken.empty()) {
      std::swap(taken[random() % taken.size()], taken.back());
      ranges.give(taken.back());
      taken.pop_back();
    }
  }
  for (const Span& span : taken) ranges.give(span);
  EXPECT_EQ(ranges.take(kWall + 1), 0U);
  for (CUdeviceptr page = kWall; page <= 4 * kWall; page += kWall) EXPECT_EQ(ranges.take(kWall), page);
}

TEST(Journal, StaysSmallAndGivesNoAnswerAfterAMismatch) {
  constexpr int kSteps = 50'000;
  const auto answer_of = [](int step) { return std::string(step % 20'000 == 19'999 ? 1 << 20 : 0, 'a'); };
  const auto reads_of = [](int step) { return std::string(step % 15'000 == 7 ? "reads" : ""); };
  const auto folder = platform::TemporaryFolder::create().value();
  Journal recorded(folder.path_of("journal"));
  for (int step = 0; step < kSteps; ++step) {
    recorded.advance("same");
    recorded.record_host_reads(reads_of(step));
    recorded.record(step == 30'000 ? 2 : 0, answer_of(step));
  }
  const JournalFile::End end = recorded.file().seal().value().end;
  EXPECT_LT(end.bytes, 150'000U);

  for (const int changed : {kSteps, 5, 39'990}) {
    Journal replayed(folder.path_of("journal"));
    ASSERT_TRUE(replayed.file().read_up_to(end));
    replayed.begin_replay(Rules::SameCalls);
    int step = 0;
    for (; step < kSteps; ++step) {
      replayed.advance(step == changed ? "other" : "same");
      const Journal::Recalled recalled = replayed.recall();
      if (!recalled.matches) break;
      ASSERT_EQ(recalled.result, step == 30'000 ? 2 : 0);
      ASSERT_EQ(recalled.answer, answer_of(step));
      ASSERT_EQ(replayed.next_host_reads(), reads_of(step + 1));
    }
    EXPECT_EQ(step, changed == 39'990 ? 39'999 : changed);
    EXPECT_EQ(replayed.digest() == recorded.digest(), changed == kSteps);
  }
}

TEST(JournalFile, KeepsWhatItCannotWriteAndWritesItLater) {
  const auto folder = platform::TemporaryFolder::create().value();
  const std::string path = folder.path_of("missing/journal");
  const std::string bytes = std::string(3 << 20, 'a') + "end";
  JournalFile written(path);
  written.append(bytes);
  EXPECT_FALSE(written.seal());
  EXPECT_GT(written.unwritten_bytes(), 0U);
  ASSERT_TRUE(platform::make_private_folder(folder.path_of("missing")));

  JournalFile again(path);
  ASSERT_TRUE(again.read_up_to(written.seal().value().end));
  std::string read;
  again.read(bytes.size(), read);
  EXPECT_TRUE(read == bytes && again.is_all_read());
}

TEST(DriverVariables, FindAPointerAtAnyOffset) {
  const driver::Driver api([](const char* /*symbol*/) { return nullptr; });
  constexpr CUdeviceptr kPlace = 0x7F12'3456'0000;
  DriverVariables variables;
  ASSERT_TRUE(
      variables.add(api, {.name = "text", .place = {kPlace, 16}, .kind = DriverVariables::Kind::Literal}));
  for (std::size_t at = 0; at < 9; ++at) {
    for (const CUdeviceptr pointer : {kPlace - 1, kPlace, kPlace + 15, kPlace + 16}) {
      std::string bytes(16, '\1');
      std::memcpy(&bytes[at], &pointer, sizeof pointer);
      EXPECT_EQ(variables.find_pointer_in(bytes) != nullptr, pointer - kPlace < 16);
    }
  }
}

TEST(DriverVariables, FindAPointerToSharedMemoryOnlyWhereItWasAligned) {
  const driver::Driver api([](const char* /*symbol*/) { return nullptr; });
  constexpr CUdeviceptr kPlace = 0x7F12'3456'0000;
  DriverVariables variables;
  ASSERT_TRUE(variables.add(api, {.place = {kPlace, 16}, .kind = DriverVariables::Kind::Shared}));
  for (std::size_t at = 0; at < 9; ++at) {
    std::string bytes(16, '\1');
    std::memcpy(&bytes[at], &kPlace, sizeof kPlace);
    EXPECT_EQ(variables.find_pointer_in(bytes) != nullptr, at % 8 == 0);
    EXPECT_EQ(variables.find_pointer_in(bytes, [](std::uint64_t offset) { return offset + 3; }) != nullptr,
              at == 5);
  }
}

std::size_t room_on_device = 0;

// Its memory is the host's.
driver::Driver driver_on_host() {
  static std::vector<char> spare, pinned;
  driver::Driver api([](const char* /*symbol*/) { return nullptr; });
  const auto succeed = [](auto... /*unused*/) { return CUDA_SUCCESS; };
  const auto move = [](auto to, auto from, std::size_t bytes, auto... /*stream*/) {
    return std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), bytes), CUDA_SUCCESS;
  };
  api.cuCtxSynchronize = [] { return CUDA_SUCCESS; };
  api.cuStreamCreate = succeed;
  api.cuStreamSynchronize = succeed;
  api.cuMemcpyDtoDAsync_v2 = move;
  api.cuMemcpyDtoHAsync_v2 = move;
  api.cuMemcpyHtoD_v2 = move;
  api.cuMemGetInfo_v2 = [](std::size_t* free, std::size_t*) { return *free = room_on_device, CUDA_SUCCESS; };
  api.cuMemAlloc_v2 = [](CUdeviceptr* start, std::size_t bytes) {
    spare.resize(bytes);
    return *start = reinterpret_cast<CUdeviceptr>(spare.data()), CUDA_SUCCESS;
  };
  api.cuMemHostAlloc = [](void** start, std::size_t bytes, unsigned) {
    pinned.resize(bytes);
    return *start = pinned.data(), CUDA_SUCCESS;
  };
  return api;
}

TEST(Saver, SavesMemoryAsItWasHoweverLittleRoomTheDeviceHas) {
  const driver::Driver api = driver_on_host();
  std::string memory(9 << 20, '\0');
  const auto start = reinterpret_cast<CUdeviceptr>(memory.data());
  const std::vector<Span> spans = {{start, 7}, {start + 7, 5 << 20}, {start + 7 + (5 << 20), (4 << 20) - 7}};
  for (std::size_t i = 0; i < memory.size(); i += 997) memory[i] = static_cast<char>(i);
  const std::string before = memory;

  for (const std::size_t room : {0, 1001, 12 << 20, 100 << 20}) {
    room_on_device = room;
    const auto folder = platform::TemporaryFolder::create().value();
    Saver saver(api, store::CheckpointStore::open(folder.path(), {}).value());
    saver.begin(nullptr, {.memory = spans});
    std::memset(memory.data(), 1, memory.size());
    ASSERT_TRUE(saver.wait());

    store::CheckpointReader reader = std::move(store::find_checkpoint(folder.path()).value()->reader);
    ASSERT_TRUE(Summary::read(reader));
    ASSERT_TRUE(read_memory(api, reader, spans));
    ASSERT_TRUE(memory == before) << room;
  }
}

TEST(Coverage, NoCallThatMovesOrMakesMemoryIsHarmless) {
  for (const driver::EntryPoint& entry : driver::entry_points()) {
    for (const char* part : {"Memcpy", "Memset", "MemAlloc", "MemFree", "MemMap", "Graph", "Array", "Ipc",
                             "Value", "GetGlobal", "Managed", "BeginCapture"}) {
      if (entry.name.find(part) == std::string_view::npos || entry.name.starts_with("cuDeviceGet")) continue;
      EXPECT_FALSE(is_harmless(entry.name)) << entry.name;
    }
  }
  EXPECT_FALSE(is_harmless("cuSomethingNew"));
}

}  // namespace
}  // namespace longhaul::checkpoint
