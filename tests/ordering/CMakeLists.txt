file(GLOB headers CONFIGURE_DEPENDS programs/*.cuh)
longhaul_cuda_program(tests/ordering_legacy programs/ordering.cu FLAGS -Xcompiler=-O0 DEPENDS ${headers})
longhaul_cuda_program(tests/ordering_per_thread programs/ordering.cu FLAGS -Xcompiler=-O0 --default-stream per-thread
                      DEPENDS ${headers})
longhaul_cuda_program(tests/ordering_waits programs/waits.cu FLAGS -Xcompiler=-O0 DEPENDS ${headers})
longhaul_test(ordering longhaul_platform)
add_dependencies(ordering_test product tests_ordering_legacy tests_ordering_per_thread tests_ordering_waits)
# Those programs name the cases, and ctest lists them again only after the suite is linked.
set_property(TARGET ordering_test PROPERTY LINK_DEPENDS ${PROJECT_BINARY_DIR}/tests/ordering_legacy
                                                        ${PROJECT_BINARY_DIR}/tests/ordering_waits)
