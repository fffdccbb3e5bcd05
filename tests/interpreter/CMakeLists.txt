longhaul_test(interpreter longhaul_interpreter longhaul_platform)
if(LONGHAUL_CUDA)
  add_dependencies(interpreter_test workloads)
endif()
