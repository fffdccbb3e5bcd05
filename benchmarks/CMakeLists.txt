# Built on request: cmake --build build --target interpreter_speed && build/benchmarks/interpreter_speed
add_executable(interpreter_speed EXCLUDE_FROM_ALL interpreter_speed.cpp)
set_target_properties(interpreter_speed PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
target_compile_definitions(interpreter_speed
                           PRIVATE LONGHAUL_MANDELBROT_PTX="${PROJECT_BINARY_DIR}/workloads/mandelbrot.ptx")
target_link_libraries(interpreter_speed PRIVATE benchmark::benchmark longhaul_interpreter longhaul_platform)
add_dependencies(interpreter_speed workloads_mandelbrot)
longhaul_warnings(interpreter_speed)

add_executable(rewrite_speed EXCLUDE_FROM_ALL rewrite_speed.cpp)
set_target_properties(rewrite_speed PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
target_compile_definitions(rewrite_speed PRIVATE LONGHAUL_CUB_PTX="${PROJECT_BINARY_DIR}/workloads/cub_algorithms.ptx")
target_link_libraries(rewrite_speed PRIVATE benchmark::benchmark longhaul_rewrite longhaul_platform)
add_dependencies(rewrite_speed workloads_cub_algorithms)
longhaul_warnings(rewrite_speed)
