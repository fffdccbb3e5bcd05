# Usage is in docs/inspect.md. The readers are compiled again here, so that only they carry coverage counters.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "LONGHAUL_FUZZ needs libFuzzer. Configure a new folder with -DCMAKE_CXX_COMPILER=clang++-19.")
endif()

file(GLOB readers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/ptx/*.cpp ${PROJECT_SOURCE_DIR}/src/image/*.cpp
     ${PROJECT_SOURCE_DIR}/src/machine_code/*.cpp)
add_library(fuzzed_readers STATIC ${readers})
target_link_libraries(fuzzed_readers PUBLIC longhaul_base longhaul_slicing longhaul::zstd longhaul::lz4)
target_compile_options(fuzzed_readers PUBLIC -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined
                                             -fno-sanitize-recover=all)
target_link_options(fuzzed_readers PUBLIC -fsanitize=fuzzer,address,undefined)

add_custom_target(fuzzers)
foreach(name IN ITEMS ptx_fuzzer image_fuzzer cubin_fuzzer)
  add_executable(${name} ${name}.cpp)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  target_link_libraries(${name} PRIVATE fuzzed_readers)
  longhaul_warnings(${name})
  add_dependencies(fuzzers ${name})
endforeach()
