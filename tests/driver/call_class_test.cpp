#include "driver/call_class.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <regex>
#include <set>
#include <string>

#include "driver/cuda_api.h"
#include "driver/entry_points.h"

namespace longhaul::driver {
namespace {

// Returns the names of all calls that the toolkit's headers declare, without their versions.
std::set<std::string> calls_of_the_toolkit() {
  const std::regex declaration(R"(CUDAAPI\s*(?:\*\s*PFN_)?(cu[A-Z][A-Za-z0-9]*))");
  std::set<std::string> names;
  for (const char* stem : {"cuda", "cudaGL", "cudaEGL", "cudaVDPAU", "cudaProfiler"}) {
    for (const char* ending : {".h", "Typedefs.h"}) {
      std::ifstream header(std::string(LONGHAUL_CUDA_INCLUDE_DIR "/") + stem + ending);
      EXPECT_TRUE(header.is_open()) << stem << ending;
      std::smatch match;
      for (std::string line; std::getline(header, line);) {
        if (line.find("CUDAAPI") != std::string::npos && std::regex_search(line, match, declaration))
          names.insert(match[1]);
      }
    }
  }
  return names;
}

std::multiset<std::string> classed_calls() {
  std::multiset<std::string> names;
  for (const ClassifiedCalls& calls : classified_calls()) {
    for (const std::string_view name : calls.names) names.emplace(name);
  }
  return names;
}

TEST(CallClasses, EveryCallOfTheToolkitIsListedOnceByItsWholeName) {
  const std::set<std::string> declared = calls_of_the_toolkit();
  const std::multiset<std::string> classed = classed_calls();
  for (const EntryPoint& entry : entry_points())
    EXPECT_TRUE(declared.contains(std::string(entry.name))) << entry.name;
  for (const std::string& name : declared)
    EXPECT_EQ(classed.count(name), 1U) << name << " needs one class in src/driver/call_class.cpp";
}

TEST(CallClasses, EveryListedCallExists) {
  const std::set<std::string> declared = calls_of_the_toolkit();
  for (const ClassifiedCalls& calls : classified_calls()) {
    if (calls.cuda_version > CUDA_VERSION) continue;
    for (const std::string_view name : calls.names) EXPECT_TRUE(declared.contains(std::string(name))) << name;
  }
}

TEST(CallClasses, AHarmlessCallOfANewerToolkitDoesNotWait) {
  EXPECT_TRUE(find_entry_point("cuGraphGetId") != nullptr || is_independent_extension("cuGraphGetId"));
  EXPECT_FALSE(is_independent_extension("cuMemcpyWithAttributesAsync"));
}

TEST(CallClasses, AnUnknownCallWaits) {
  for (const char* name :
       {"cuSomethingNew", "cuGraphAddSomethingNew", "cuMemcpyNewAsync", "cuDeviceGetNew"}) {
    EXPECT_EQ(classify(name), CallClass::Synchronising) << name;
    EXPECT_FALSE(is_independent_extension(name)) << name;
  }
}

TEST(CallClasses, OnlyTheHarmlessCallsOfTheOtherHeadersNeedNoHook) {
  for (const char* symbol : {"cuProfilerStart", "cuGLGetDevices_v2", "cuGraphicsGLRegisterBuffer"})
    EXPECT_TRUE(is_independent_extension(symbol)) << symbol;
  for (const char* symbol : {"cuGLUnmapBufferObject", "cuDeviceGet_v2", "cuProfilerStart_v3"})
    EXPECT_FALSE(is_independent_extension(symbol)) << symbol;
}

// A call that has a form for the per-thread default stream most likely adds work to a stream.
TEST(CallClasses, OnlyKnownCallsWithAPerThreadVariantAreIndependent) {
  const std::string_view harmless[] = {
      "cuStreamGet",         "cuStreamSetAttribute", "cuStreamCopyAttributes",
      "cuStreamIsCapturing", "cuStreamEndCapture",   "cuStreamUpdateCapture"};
  for (const EntryPoint& entry : entry_points()) {
    if (!entry.per_thread || classify(entry.name) != CallClass::Independent) continue;
    EXPECT_TRUE(std::ranges::any_of(harmless, [&](auto start) { return entry.name.starts_with(start); }))
        << entry.name;
  }
}

}  // namespace
}  // namespace longhaul::driver
