if(COMMAND longhaul_stand_in)
  longhaul_test(cpu_driver longhaul_cpu_cuda longhaul_driver)
endif()
