add_library(jit_compile MODULE programs/jit_compile.cpp)
target_link_libraries(jit_compile PRIVATE longhaul::cuda_headers ${LONGHAUL_NVRTC} ${LONGHAUL_NVJITLINK} ${CMAKE_DL_LIBS})
add_executable(jit programs/jit.cpp)
target_link_libraries(jit PRIVATE longhaul::cuda_headers ${CMAKE_DL_LIBS})
foreach(target IN ITEMS jit jit_compile)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${target} PRIVATE -O0)
  longhaul_warnings(${target})
endforeach()

longhaul_test(python longhaul_runtime)
target_compile_definitions(python_test PRIVATE LONGHAUL_CUDA_LIBRARY_DIR="${LONGHAUL_CUDA_LIBRARY_DIR}")
add_dependencies(python_test product jit jit_compile)
