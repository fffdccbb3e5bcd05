// Runs ptxas and nvdisasm for the tests.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "machine_code/gated_kernel.h"
#include "machine_code/kernel_code.h"
#include "machine_code/records.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul::machine_code {

constexpr const char* kOldPtxas = LONGHAUL_OLD_TOOLS "/ptxas";

inline std::string run_tool(const std::vector<std::string>& arguments) {
  const auto run = platform::run_and_capture({arguments}).value();
  EXPECT_EQ(run.status.code, 0) << run.err;
  return run.out;
}

inline std::string assemble(const std::string& ptx, std::uint32_t sm, const char* ptxas = LONGHAUL_PTXAS) {
  const auto folder = platform::TemporaryFolder::create().value();
  EXPECT_TRUE(platform::write_file_atomically(folder.path_of("in.ptx"), ptx));
  run_tool(
      {ptxas, "-arch=sm_" + std::to_string(sm), folder.path_of("in.ptx"), "-o", folder.path_of("out.cubin")});
  return platform::read_file(folder.path_of("out.cubin"), 1 << 24).value();
}

// Compiles each file as relocatable code and links them, as the driver's linker does.
inline std::string link(const std::vector<std::string>& files, std::uint32_t sm) {
  const auto folder = platform::TemporaryFolder::create().value();
  const std::string target = "-arch=sm_" + std::to_string(sm);
  std::vector<std::string> command = {
      std::filesystem::path(LONGHAUL_PTXAS).replace_filename("nvlink").string(), target, "-o",
      folder.path_of("out.cubin")};
  for (const std::string& ptx : files) {
    EXPECT_TRUE(platform::write_file_atomically(folder.path_of("in.ptx"), ptx));
    command.push_back(folder.path_of(std::to_string(command.size()) + ".cubin"));
    run_tool({LONGHAUL_PTXAS, "-c", target, folder.path_of("in.ptx"), "-o", command.back()});
  }
  run_tool(command);
  return platform::read_file(folder.path_of("out.cubin"), 1 << 24).value();
}

inline slicing::OrRefusal<std::string> assemble_gate(const std::string& ptx, std::uint32_t sm) {
  return assemble(ptx, sm);
}

// Reads a gated kernel back. The editor would refuse it for starting with a branch, so that is overwritten.
inline KernelCode reopen(const std::string& gated, const std::string& kernel) {
  CubinFile file = CubinFile::read(gated).value();
  file.find(".text." + kernel)->bytes.replace(0, kInstructionBytes, bytes_of(nop()));
  return KernelCode::extract(file.write(), kernel).value();
}

// Returns the text of each instruction of the kernel, with single spaces. nvdisasm is given the bare code,
// so that it prints addresses in place of labels.
inline std::vector<std::string> disassemble(const std::string& cubin, const std::string& kernel) {
  CubinFile file = CubinFile::read(cubin).value();
  const auto folder = platform::TemporaryFolder::create().value();
  EXPECT_TRUE(platform::write_file_atomically(folder.path_of("code"), file.find(".text." + kernel)->bytes));
  const std::string text = run_tool(
      {LONGHAUL_OLD_TOOLS "/nvdisasm", "--binary", "SM" + std::to_string(file.sm()), folder.path_of("code")});
  std::vector<std::string> instructions;
  std::istringstream lines(text);
  for (std::string line, word; std::getline(lines, line);) {
    std::istringstream words(line.substr(0, line.find(';')));
    if (!(words >> word) || !word.starts_with("/*")) continue;
    std::string& instruction = instructions.emplace_back();
    while (words >> word) instruction += (instruction.empty() ? "" : " ") + word;
  }
  return instructions;
}

// Returns a module whose kernel `k` has this body, after a parameter `out` that is loaded into %at.
inline std::string module_with(const std::string& body, const std::string& declarations = "",
                               const std::string& target = "75", const std::string& more_parameters = "") {
  return ".version 8.7\n.target sm_" + target + "\n.address_size 64\n" + declarations +
         "\n.visible .entry k(.param .u64 out" + more_parameters +
         ") {\n.reg .pred %p; .reg .b32 %a, %b; .reg .b64 %at, %d;\nld.param.u64 %at, [out];\n" + body +
         "\nret;\n}\n";
}

}  // namespace longhaul::machine_code
