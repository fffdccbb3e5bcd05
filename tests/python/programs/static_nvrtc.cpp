// Stands for Warp's library, whose compiler no hook can see. It "compiles" by copying one of two files.
#include <cstddef>
#include <filesystem>

// NOLINTNEXTLINE(bugprone-easily-swappable-parameters)
extern "C" [[gnu::visibility("default")]] std::size_t wp_cuda_compile_program(
    const char* plain, const char* with_line_info, int one, int two, int three, int four, bool lineinfo,
    bool precompiled_headers, const char* output_path, int five) {
  if (one != 1 || two != 2 || three != 3 || four != 4 || five != 5 || precompiled_headers == lineinfo)
    return 9;
  std::error_code error;
  std::filesystem::copy_file(lineinfo ? with_line_info : plain, output_path,
                             std::filesystem::copy_options::overwrite_existing, error);
  return error ? 7 : 0;
}
