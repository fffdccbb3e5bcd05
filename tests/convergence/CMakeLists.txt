# The cases share their compiled kernels, so they run in one process.
add_test(NAME convergence.machine_code COMMAND Python3::Interpreter -B -m unittest test_machine_code test_wait_function
                                                    test_exit_functions
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set(environment LONGHAUL=$<TARGET_FILE:longhaul> NVCC=${LONGHAUL_NVCC} PTXAS=${LONGHAUL_PTXAS}
                OLD_PTXAS=${LONGHAUL_OLD_CUDA_DIR}/bin/ptxas NVDISASM=${LONGHAUL_OLD_CUDA_DIR}/bin/nvdisasm)
set_tests_properties(convergence.machine_code PROPERTIES ENVIRONMENT "${environment}" COST 10)

if(NOT EXISTS ${LONGHAUL_OLD_CUDA_DIR}/bin/nvdisasm AND NOT LONGHAUL_REQUIRE_COMPILERS)
  message(WARNING "The convergence suite is off: it needs ptxas and nvdisasm of CUDA 12, which scripts/test installs")
  set_tests_properties(convergence.machine_code PROPERTIES DISABLED ON)
endif()
