add_custom_target(install_test ALL)
add_dependencies(install_test product workloads_sqrt_sum)
add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/relocate.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                              ${PROJECT_SOURCE_DIR}/workloads/expected/sqrt_sum.txt)
longhaul_test_environment(install)
