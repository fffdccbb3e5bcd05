#include <gtest/gtest.h>

#include <sstream>
#include <string>

#include "platform/preload.h"
#include "platform/process.h"

namespace longhaul {
namespace {

#define LONGHAUL_LIBRARY(name) LONGHAUL_BINARY_DIR "/lib/longhaul/" name

TEST(Interposer, HooksOnlyTheDriversCalls) {
  platform::Command command = {{LONGHAUL_BINARY_DIR "/tests/lookups", LONGHAUL_LIBRARY("cpu/libcuda.so.1")},
                               {{"LONGHAUL_LOG", "debug"}}};
  platform::add_preloaded_libraries(command, {LONGHAUL_LIBRARY("liblonghaul_interpose.so")});
  const auto result = platform::run_and_capture(command).value();
  EXPECT_EQ(result.out,
            "depth: 2\n"
            "cuInit with no driver: none\n"
            "error: set\n"
            "runtime: absent\n"
            "cuMemFree_v2: liblonghaul_runtime.so\n"
            "cuLaunchKernel: liblonghaul_runtime.so\n"
            "cuGetProcAddress_v2: liblonghaul_interpose.so\n"
            "cuGetExportTable: libcuda.so.1\n"
            "cuNothing: none\n"
            "another library's cuMemFree_v2: libfirst_neighbour.so\n"
            "cuNeighbour: libfirst_neighbour.so\n"
            "runtime: loaded\n"
            "disagreements: 0\n"
            "cuFuture: liblonghaul_runtime.so\n"
            "forwarded: 600 1023\n");
  // Every listed call was looked up, so every one that is classed as custom has its hook.
  EXPECT_EQ(result.err, "");
}

TEST(Interposer, TheLibrariesExportNothingElse) {
  const auto others = [](const char* library) {
    const auto listed = platform::run_and_capture({{LONGHAUL_NM, "-DP", "--defined-only", library}}).value();
    std::istringstream lines(listed.out);
    std::string names;
    for (std::string line; std::getline(lines, line);) {
      names += line.substr(0, line.find(' ') + 1);
    }
    return names;
  };
  EXPECT_EQ(others(LONGHAUL_LIBRARY("liblonghaul_interpose.so")),
            "__asan_default_options __gmon_start__ dlsym longhaul_attach ");
  EXPECT_EQ(
      others(LONGHAUL_LIBRARY("liblonghaul_runtime.so")),
      "longhaul_api_version longhaul_best_device longhaul_device_count longhaul_device_get "
      "longhaul_hook_compiler longhaul_job_cancel longhaul_job_on_progress longhaul_job_pause "
      "longhaul_job_progress longhaul_job_refusal longhaul_job_release longhaul_job_resume longhaul_job_wait "
      "longhaul_last_cuda_error longhaul_last_error longhaul_launch longhaul_on_message "
      "longhaul_process_cancel longhaul_process_cancels longhaul_process_describe "
      "longhaul_process_first_interrupt_cancels longhaul_process_forget_cancels longhaul_process_limit "
      "longhaul_process_mark longhaul_process_protect longhaul_process_wait longhaul_range_run "
      "longhaul_runtime longhaul_slice_all_launches longhaul_slice_ns longhaul_version longhaul_watch_tool ");
}

}  // namespace
}  // namespace longhaul
