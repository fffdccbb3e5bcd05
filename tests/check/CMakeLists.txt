longhaul_test(check longhaul_check)

add_executable(alter_cache programs/alter_cache.cpp)
set_target_properties(alter_cache PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(alter_cache PRIVATE longhaul_store)
longhaul_warnings(alter_cache)

longhaul_cuda_program(tests/check_guest programs/guest.cu)
longhaul_cuda_program(tests/check_guest_per_thread programs/guest.cu FLAGS --default-stream per-thread)
add_dependencies(check_test product alter_cache tests_check_guest tests_check_guest_per_thread)

longhaul_python_test(check ENVIRONMENT LONGHAUL_BUILD=${PROJECT_BINARY_DIR})
