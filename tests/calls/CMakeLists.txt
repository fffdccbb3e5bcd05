# With no run path it takes whichever libcuda the loader finds, so the same file runs on a GPU.
add_executable(calls_program programs/calls.cpp)
set_target_properties(calls_program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests SKIP_BUILD_RPATH ON)
target_link_libraries(calls_program PRIVATE longhaul_cpu_cuda longhaul::cuda_headers Threads::Threads)
target_compile_options(calls_program PRIVATE -O0)
longhaul_warnings(calls_program)

longhaul_test(calls longhaul_driver longhaul_platform)
add_dependencies(calls_test product calls_program)
