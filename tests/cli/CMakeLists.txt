longhaul_test(cli longhaul_platform longhaul_rewrite longhaul::zstd longhaul::lz4 nlohmann_json::nlohmann_json)
add_dependencies(cli_test longhaul tests_linked_program workloads_sqrt_sum)
# Python cannot load a library that was built with sanitizers.
if(NOT WIN32 AND NOT LONGHAUL_SANITIZE)
  add_dependencies(cli_test product)
  target_compile_definitions(cli_test PRIVATE LONGHAUL_PYTHON="${Python3_EXECUTABLE}")
endif()
