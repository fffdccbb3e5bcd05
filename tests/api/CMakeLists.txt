longhaul_cuda_object(jobs tests/api/jobs jobs.cu FLAGS --extended-lambda -Xcompiler=-O0)
longhaul_cuda_object(part1 tests/api/part1 part.cu FLAGS -DPART=1)
longhaul_cuda_object(part2 tests/api/part2 part.cu FLAGS -DPART=2)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/longhaul/*.h*)
longhaul_cuda_program(tests/api/part3.so part.cu DEPENDS ${headers}
                      FLAGS -DPART=3 -rdc=true -shared -Xcompiler=-fPIC -I${PROJECT_SOURCE_DIR}/include)
longhaul_link_program(tests/api/jobs longhaul::longhaul ${jobs} ${part1} ${part2} layout.c)
set_target_properties(tests_api_jobs PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
longhaul_warnings(tests_api_jobs)
longhaul_link_program(tests/api/jobs_protected longhaul::protect ${jobs} ${part1} ${part2})
add_dependencies(tests_api_jobs_protected tests_api_jobs)
add_dependencies(tests_api_jobs product tests_api_part3.so examples_render examples_voxel_eigen fake_driver)

add_test(NAME api.jobs_and_examples COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh cpu ${PROJECT_BINARY_DIR}
                                            ${PROJECT_BINARY_DIR}/tests/api ${PROJECT_BINARY_DIR}/examples)
set_property(TEST api.jobs_and_examples PROPERTY ENVIRONMENT ${LONGHAUL_TEST_ENVIRONMENT})
