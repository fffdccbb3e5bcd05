find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(CUDAToolkit 12.0 REQUIRED)
find_file(LONGHAUL_CUDA_TYPEDEFS cudaTypedefs.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)

# Generated while configuring, so that the linter finds the header in a tree that was never built.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(generator ${CMAKE_CURRENT_SOURCE_DIR}/generate_entry_points.py)
execute_process(COMMAND ${Python3_EXECUTABLE} ${generator} ${LONGHAUL_CUDA_TYPEDEFS}
                        ${generated}/driver/entry_point_list.h COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator} ${LONGHAUL_CUDA_TYPEDEFS})

# The toolkit's headers and the generated list, with no code.
add_library(longhaul_driver_headers INTERFACE)
target_include_directories(longhaul_driver_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${generated})
target_include_directories(longhaul_driver_headers INTERFACE ${PROJECT_SOURCE_DIR}/src)

longhaul_library(driver longhaul_driver_headers longhaul_base longhaul_platform)
