longhaul_test(cli longhaul_platform longhaul_rewrite longhaul::zstd longhaul::lz4 nlohmann_json::nlohmann_json)
add_dependencies(cli_test longhaul tests_linked_program workloads_sqrt_sum)
