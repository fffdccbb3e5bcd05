# Built on request: cmake --build build --target interpreter_speed && build/benchmarks/interpreter_speed
if(LONGHAUL_CUDA)
  add_executable(interpreter_speed EXCLUDE_FROM_ALL interpreter_speed.cpp)
  set_target_properties(interpreter_speed PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
  target_compile_definitions(interpreter_speed
                             PRIVATE LONGHAUL_MANDELBROT_PTX="${PROJECT_BINARY_DIR}/workloads/mandelbrot.ptx")
  target_link_libraries(interpreter_speed PRIVATE benchmark::benchmark longhaul_interpreter longhaul_platform)
  add_dependencies(interpreter_speed workloads_mandelbrot)
  longhaul_warnings(interpreter_speed)
endif()
