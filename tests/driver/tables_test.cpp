#include <gtest/gtest.h>

#include <string>

#include "driver/entry_points.h"
#include "platform/shared_library.h"

namespace longhaul::driver {
namespace {

TEST(EntryPoints, EverySymbolIsOneThatTheToolkitsStubExports) {
  const auto stub = platform::SharedLibrary::load(LONGHAUL_CUDA_STUB);
  if (!stub) GTEST_SKIP() << stub.error().message;
  EXPECT_GT(entry_points().size(), 450U);
  for (const EntryPoint& entry : entry_points()) {
    EXPECT_NE(stub->symbol(std::string(entry.symbol).c_str()), nullptr) << entry.symbol;
    EXPECT_EQ(find_entry_point(entry.symbol), &entry);
  }
}

TEST(EntryPoints, AreChosenByNameVersionAndDefaultStream) {
  const struct {
    const char* name;
    int version;
    bool per_thread;
    std::string_view symbol;
  } cases[] = {
      {"cuMemcpyDtoH", 2000, false, "cuMemcpyDtoH"},
      {"cuMemcpyDtoH", 12000, false, "cuMemcpyDtoH_v2"},
      {"cuMemcpyDtoH", 7000, true, "cuMemcpyDtoH_v2_ptds"},
      {"cuMemcpy", 12000, false, "cuMemcpy"},
      {"cuStreamBeginCapture", 10000, true, "cuStreamBeginCapture_ptsz"},
      {"cuStreamBeginCapture", 10010, true, "cuStreamBeginCapture_v2_ptsz"},
      {"cuMemAlloc", 12000, true, "cuMemAlloc_v2"},
      {"cuLibraryLoadData", 11080, false, ""},
      {"cuMemAlloc_v2", 12000, false, ""},
      {"cudnnCreate", 12000, false, ""},
      {"", 12000, false, ""},
  };
  for (const auto& [name, version, per_thread, symbol] : cases) {
    const EntryPoint* entry = select_entry_point(name, version, per_thread);
    EXPECT_EQ(entry ? entry->symbol : "", symbol) << name << " " << version;
  }
}

}  // namespace
}  // namespace longhaul::driver
