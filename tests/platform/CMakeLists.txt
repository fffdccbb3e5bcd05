add_executable(echo_signals programs/echo_signals.cpp)
add_library(self_locating MODULE programs/self_locating.cpp)
target_link_libraries(self_locating PRIVATE longhaul_platform)
set_target_properties(echo_signals self_locating PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                                            LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

longhaul_test(platform longhaul_platform)
add_dependencies(platform_test echo_signals self_locating longhaul_signal_witness)
target_compile_definitions(platform_test PRIVATE LONGHAUL_ECHO_SIGNALS="$<TARGET_FILE:echo_signals>"
                                                 LONGHAUL_SELF_LOCATING_LIBRARY="$<TARGET_FILE:self_locating>")
