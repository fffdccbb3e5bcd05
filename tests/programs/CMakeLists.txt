# Programs for other suites to run. The .cu files are also workloads for referee/judge.
foreach(name IN ITEMS virtual_calls function_pointers warp_synchronous)
  longhaul_cuda_program(tests/${name} ${name}.cu FLAGS -I${PROJECT_SOURCE_DIR}/workloads
                        DEPENDS ${PROJECT_SOURCE_DIR}/workloads/workload.cuh)
endforeach()

# Its name makes it one of the driver's own libraries, which get the driver unhooked.
add_library(driver_part MODULE driver_part.cpp)
set_target_properties(driver_part PROPERTIES OUTPUT_NAME nvidia-part LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(driver_part PRIVATE ${CMAKE_DL_LIBS})
longhaul_warnings(driver_part)

add_library(library_stand_in MODULE library_stand_in.cpp)
set_target_properties(library_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
longhaul_warnings(library_stand_in)

# With no run path it takes whichever libcuda the loader finds, so the same file runs on a GPU.
add_executable(scenarios scenarios.cpp)
set_target_properties(scenarios PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests SKIP_BUILD_RPATH ON)
target_link_libraries(scenarios PRIVATE longhaul_cpu_cuda longhaul::cuda_headers Threads::Threads)
target_compile_options(scenarios PRIVATE -O0)
target_compile_definitions(scenarios PRIVATE LONGHAUL_DRIVER_PART="$<TARGET_FILE:driver_part>")
add_dependencies(scenarios driver_part)
longhaul_warnings(scenarios)
configure_file(scenarios.ptx ${PROJECT_BINARY_DIR}/tests/scenarios.ptx COPYONLY)

add_executable(resources resources.cpp)
set_target_properties(resources PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests SKIP_BUILD_RPATH ON)
target_link_libraries(resources PRIVATE longhaul_cpu_cuda longhaul::cuda_headers Threads::Threads)
target_compile_options(resources PRIVATE -O0)
longhaul_warnings(resources)
