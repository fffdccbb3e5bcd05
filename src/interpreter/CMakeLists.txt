longhaul_library(interpreter longhaul_ptx Threads::Threads)
longhaul_add_sources(longhaul_interpreter ops)

# A `mul` and an `add` must round twice, as written.
target_compile_options(longhaul_interpreter PRIVATE -ffp-contract=off -fno-math-errno)

# The sanitizers' checks would otherwise stop clang from inlining even a vector's subscript.
if(LONGHAUL_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_compile_options(longhaul_interpreter PRIVATE -mllvm=-inline-threshold=400)
endif()
