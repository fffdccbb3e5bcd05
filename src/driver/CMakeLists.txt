find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(typedefs ${LONGHAUL_CUDA_INCLUDE_DIR}/cudaTypedefs.h)

# Generated while configuring, so that the linter finds the header in a tree that was never built.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(generator ${CMAKE_CURRENT_SOURCE_DIR}/generate_entry_points.py)
execute_process(COMMAND ${Python3_EXECUTABLE} ${generator} ${typedefs}
                        ${generated}/driver/entry_point_list.h COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator} ${typedefs})

# The toolkit's headers and the generated list, with no code.
add_library(longhaul_driver_headers INTERFACE)
target_include_directories(longhaul_driver_headers SYSTEM INTERFACE ${generated})
target_link_libraries(longhaul_driver_headers INTERFACE longhaul::cuda_headers)
target_include_directories(longhaul_driver_headers INTERFACE ${PROJECT_SOURCE_DIR}/src)

longhaul_library(driver longhaul_driver_headers longhaul_base longhaul_platform)
