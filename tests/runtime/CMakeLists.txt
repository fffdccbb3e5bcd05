longhaul_test(runtime longhaul_runtime longhaul_cpu_cuda nlohmann_json::nlohmann_json)
add_dependencies(runtime_test product resources scenarios tests_virtual_calls tests_function_pointers
                 tests_warp_synchronous tests_static_runtime_api library_stand_in)
target_compile_definitions(runtime_test PRIVATE LONGHAUL_PYTHON="${Python3_EXECUTABLE}")
