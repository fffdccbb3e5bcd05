if(NOT COMMAND longhaul_stand_in)
  add_custom_target(longhaul_cpu_cudart)
  return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Generated while configuring, so that the linter finds the header in a tree that was never built.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(generator ${CMAKE_CURRENT_SOURCE_DIR}/generate_call_list.py)
execute_process(COMMAND ${Python3_EXECUTABLE} ${generator} ${LONGHAUL_CUDA_INCLUDE_DIR}
                        ${generated}/cpu_cudart/call_list.h COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator}
                                       ${LONGHAUL_CUDA_INCLUDE_DIR}/cuda_runtime_api.h)

longhaul_stand_in(longhaul_cpu_cudart cudart 13 ${CMAKE_CURRENT_SOURCE_DIR}/symbols.map)
target_include_directories(longhaul_cpu_cudart SYSTEM PRIVATE ${generated})
