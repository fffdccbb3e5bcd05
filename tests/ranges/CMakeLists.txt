longhaul_test(ranges longhaul::longhaul longhaul_store)
# The library exports only its C API.
target_sources(ranges_test PRIVATE ${PROJECT_SOURCE_DIR}/src/ranges/ledger.cpp)

add_executable(ranges_victim programs/victim.cpp)
set_target_properties(ranges_victim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} ENABLE_EXPORTS ON)
target_include_directories(ranges_victim PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(ranges_victim PRIVATE longhaul::mpi)
target_compile_options(ranges_victim PRIVATE -O0)
longhaul_warnings(ranges_victim)
longhaul_python_test(ranges ENVIRONMENT MPIRUN=${MPIEXEC_EXECUTABLE} VICTIM=$<TARGET_FILE:ranges_victim>
                                        DIGIT_SUM=$<TARGET_FILE:digit_sum_mpi>)

longhaul_cuda_object(object tests/ranges/on_gpu programs/on_gpu.cu FLAGS --extended-lambda DEPENDS reference.h)
longhaul_link_program(tests/ranges/on_gpu longhaul::longhaul ${object})
add_dependencies(ranges_test product tests_ranges_on_gpu examples_digit_sum)
