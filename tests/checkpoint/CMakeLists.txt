longhaul_test(checkpoint longhaul_checkpoint)

longhaul_cuda_program(tests/checkpoint_guest guest.cu FLAGS -I${PROJECT_SOURCE_DIR}/workloads
                      DEPENDS ${PROJECT_SOURCE_DIR}/workloads/workload.cuh)
longhaul_cuda_program(tests/checkpoint_simulation simulation.cu FLAGS -I${PROJECT_SOURCE_DIR}/workloads -ldl
                      DEPENDS ${PROJECT_SOURCE_DIR}/workloads/workload.cuh)
longhaul_cuda_program(tests/no_ptx.cubin no_ptx.cu STATIC_RUNTIME PTX FLAGS -cubin)
# Only its name matters.
file(CONFIGURE OUTPUT mpi_stand_in.c CONTENT "int mpi_stand_in;\n")
add_library(mpi_stand_in MODULE ${CMAKE_CURRENT_BINARY_DIR}/mpi_stand_in.c)
set_target_properties(mpi_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(checkpoint_test product workloads tests_checkpoint_guest tests_checkpoint_simulation
                 tests_no_ptx.cubin mpi_stand_in)

set(cases "")
if(LONGHAUL_SANITIZE)
  set(cases test_kills test_runs.StoppingTest.test_a_reset_is_covered
            test_runs.CoverageTest.test_a_second_process_is_reported)
endif()
longhaul_python_test(checkpoint ONLY ${cases} ENVIRONMENT LONGHAUL_BUILD=${PROJECT_BINARY_DIR})
