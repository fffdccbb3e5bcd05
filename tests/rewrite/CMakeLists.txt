longhaul_test(rewrite differential_harness)
if(LONGHAUL_CUDA)
  add_dependencies(rewrite_test workloads)
endif()
