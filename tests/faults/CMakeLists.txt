add_executable(fault_guest guest.cpp)
set_target_properties(fault_guest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(fault_guest PRIVATE longhaul::longhaul longhaul_cpu_cuda longhaul::cuda_headers)
target_compile_options(fault_guest PRIVATE -O0)
add_dependencies(fault_guest product)
longhaul_warnings(fault_guest)

# A sanitized program starts too slowly for every call to be tried.
set(stride 1)
if(LONGHAUL_SANITIZE)
  set(stride 23)
endif()
longhaul_python_test(faults ENVIRONMENT LONGHAUL_BUILD=${PROJECT_BINARY_DIR} LONGHAUL_SWEEP_STRIDE=${stride})
