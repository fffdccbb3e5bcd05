if(COMMAND longhaul_stand_in)
  longhaul_test(workloads longhaul_platform nlohmann_json::nlohmann_json)
  add_dependencies(workloads_test workloads product)
endif()
