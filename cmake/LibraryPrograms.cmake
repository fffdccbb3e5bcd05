# Examples and tests that use the library. nvcc compiles them, which build folders share, and CMake links them, so that
# they get the public targets as a user's project does.

# longhaul_cuda_object(VARIABLE OUTPUT SOURCE [FLAGS flag...] [DEPENDS file...]): <build>/OUTPUT.o, named in VARIABLE.
function(longhaul_cuda_object variable output source)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "FLAGS;DEPENDS")
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*)
  longhaul_cuda_program(${output}.o ${source} STATIC_RUNTIME FLAGS -c -I${PROJECT_SOURCE_DIR}/include ${arg_FLAGS}
                        DEPENDS ${headers} ${arg_DEPENDS})
  set(${variable} ${PROJECT_BINARY_DIR}/${output}.o PARENT_SCOPE)
endfunction()

# longhaul_link_program(OUTPUT LIBRARY OBJECT...): <build>/OUTPUT, with the shared CUDA runtime, which the CPU device
# needs. Its target is OUTPUT with each "/" as "_".
function(longhaul_link_program output library)
  string(REPLACE / _ target ${output})
  cmake_path(GET output PARENT_PATH folder)
  cmake_path(GET output FILENAME name)
  add_executable(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX OUTPUT_NAME ${name}
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  target_link_libraries(${target} PRIVATE ${library} ${LONGHAUL_CUDART} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:--enable-new-dtags)
endfunction()
