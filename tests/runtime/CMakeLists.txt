longhaul_test(runtime longhaul_runtime longhaul_cpu_cuda nlohmann_json::nlohmann_json)
add_dependencies(runtime_test product resources scenarios tests_virtual_calls tests_function_pointers
                 tests_warp_synchronous tests_static_runtime_api)
