# CUDA programs for the tests. nvcc runs as a plain command, as a user would run it: CMake's CUDA language
# would add flags of its own, and the sanitizers' too.

set(LONGHAUL_CUDA_ARCH sm_90 CACHE STRING "The architecture of the CUDA test programs")
set(LONGHAUL_CUDA_PROGRAMS_DIR "" CACHE PATH "A folder in which several build folders share their CUDA programs")

# longhaul_cuda_program(OUTPUT SOURCE [STATIC_RUNTIME] [PTX] [FLAGS flag...] [DEPENDS file...])
#
# Builds <build>/OUTPUT, and with PTX also <build>/OUTPUT.ptx. Its target is OUTPUT with each "/" as "_". The
# runtime is shared unless STATIC_RUNTIME is given. An -arch or -gencode among FLAGS replaces the default.
# Headers that SOURCE includes belong in DEPENDS.
function(longhaul_cuda_program output source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "STATIC_RUNTIME;PTX" "" "FLAGS;DEPENDS")
  set(inputs "")
  foreach(input IN LISTS source arg_DEPENDS)
    cmake_path(ABSOLUTE_PATH input)
    list(APPEND inputs ${input})
  endforeach()

  set(flags -O3 -std=c++17)
  if(NOT arg_FLAGS MATCHES "(^|;)(-arch|-gencode|--gpu-architecture|--generate-code)")
    list(APPEND flags -arch=${LONGHAUL_CUDA_ARCH})
  endif()
  if(NOT arg_STATIC_RUNTIME)
    # RUNPATH, unlike RPATH, yields to LD_LIBRARY_PATH, so the CPU device can stand in for the runtime.
    list(APPEND flags -cudart shared -Xlinker --enable-new-dtags -Xlinker -rpath -Xlinker ${LONGHAUL_CUDA_LIBRARY_DIR})
  endif()

  set(program ${PROJECT_BINARY_DIR}/${output})
  set(outputs ${program})
  if(arg_PTX)
    list(APPEND outputs ${program}.ptx)
  endif()
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/BuildCudaProgram.cmake)
  list(APPEND flags ${arg_FLAGS})
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND ${CMAKE_COMMAND} -DNVCC=${LONGHAUL_NVCC} "-DFLAGS=${flags}" "-DINPUTS=${inputs}" -DOUTPUT=${program}
            -DPTX=${arg_PTX} -DSHARED_DIR=${LONGHAUL_CUDA_PROGRAMS_DIR} -P ${script}
    DEPENDS ${inputs} ${script}
    COMMENT "Building CUDA program ${output}"
    VERBATIM)
  string(REPLACE / _ target ${output})
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()

add_custom_target(workloads)
file(GLOB workload_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/workloads/*.cu)
foreach(source IN LISTS workload_sources)
  cmake_path(GET source STEM name)
  file(STRINGS ${source} extra REGEX "^// nvcc-flags:")
  string(REPLACE "// nvcc-flags:" "" extra "${extra}")
  separate_arguments(extra UNIX_COMMAND "${extra}")
  longhaul_cuda_program(workloads/${name} ${source} PTX FLAGS ${extra}
                        DEPENDS ${PROJECT_SOURCE_DIR}/workloads/workload.cuh)
  add_dependencies(workloads workloads_${name})
endforeach()
