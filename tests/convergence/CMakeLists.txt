find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME convergence COMMAND Python3::Interpreter -B -m unittest test_machine_code test_wait_function)
set(environment LONGHAUL=$<TARGET_FILE:longhaul> NVCC=${LONGHAUL_NVCC} PTXAS=${LONGHAUL_PTXAS}
                OLD_PTXAS=${LONGHAUL_OLD_CUDA_DIR}/bin/ptxas NVDISASM=${LONGHAUL_OLD_CUDA_DIR}/bin/nvdisasm)
set_tests_properties(convergence PROPERTIES WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} ENVIRONMENT "${environment}")

# The suite spends its time in ptxas, where sanitizers see nothing.
if(LONGHAUL_SANITIZE)
  set_tests_properties(convergence PROPERTIES DISABLED ON)
elseif(NOT EXISTS ${LONGHAUL_OLD_CUDA_DIR}/bin/nvdisasm AND NOT LONGHAUL_REQUIRE_COMPILERS)
  message(WARNING "The convergence suite is off: it needs ptxas and nvdisasm of CUDA 12, which scripts/test installs")
  set_tests_properties(convergence PROPERTIES DISABLED ON)
endif()
