add_executable(longhaul_gate_test)
longhaul_add_sources(longhaul_gate_test .)
target_link_libraries(longhaul_gate_test PRIVATE longhaul_runtime)
if(NOT LONGHAUL_SANITIZE)
  target_link_options(longhaul_gate_test PRIVATE -static-libstdc++ -static-libgcc)
endif()
# The runtime looks for it beside itself.
set_target_properties(longhaul_gate_test PROPERTIES OUTPUT_NAME gate-test
                                                    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
longhaul_warnings(longhaul_gate_test)
