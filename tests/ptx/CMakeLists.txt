longhaul_test(ptx longhaul_ptx longhaul_platform)
if(LONGHAUL_CUDA)
  add_dependencies(ptx_test workloads)
endif()
