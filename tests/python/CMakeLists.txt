add_library(jit_compile MODULE programs/jit_compile.cpp)
target_link_libraries(jit_compile PRIVATE longhaul::cuda_headers ${LONGHAUL_NVRTC} ${LONGHAUL_NVJITLINK} ${CMAKE_DL_LIBS})
add_executable(jit programs/jit.cpp)
target_link_libraries(jit PRIVATE longhaul::cuda_headers ${CMAKE_DL_LIBS})
add_library(static_nvrtc MODULE programs/static_nvrtc.cpp)
# A sanitizer would object to the hook's call, which has more arguments than the function.
target_compile_options(static_nvrtc PRIVATE -fno-sanitize=all)
foreach(target IN ITEMS jit jit_compile static_nvrtc)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${target} PRIVATE -O0)
  longhaul_warnings(${target})
endforeach()

longhaul_test(python longhaul_runtime)
target_compile_definitions(python_test PRIVATE LONGHAUL_CUDA_LIBRARY_DIR="${LONGHAUL_CUDA_LIBRARY_DIR}")
add_dependencies(python_test product jit jit_compile static_nvrtc)
