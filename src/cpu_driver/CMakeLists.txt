file(STRINGS ${LONGHAUL_CUDA_INCLUDE_DIR}/cuda.h version_line REGEX "^#define CUDA_VERSION ")
if(NOT version_line MATCHES " 13[0-9][0-9][0-9]$")
  message(WARNING "The CPU device is left out: it needs the headers of CUDA 13, and cuda.h has '${version_line}'.")
  add_custom_target(longhaul_cpu_cuda)
  return()
elseif(MSVC)
  message(STATUS "The CPU device is left out: it needs weak symbols, which MSVC lacks.")
  add_custom_target(longhaul_cpu_cuda)
  return()
endif()

# longhaul_stand_in(TARGET NAME VERSION SYMBOL_MAP DEPENDENCY...): lib/longhaul/cpu/libNAME.so.VERSION, from the
# .cpp files of this folder.
function(longhaul_stand_in target name version symbol_map)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} SHARED ${sources})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} LINK_DEPENDS ${symbol_map}
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cpu)
  target_link_libraries(${target} PRIVATE longhaul_driver Threads::Threads ${ARGN})
  if(WIN32)
    string(REGEX REPLACE "^cuda$" nvcuda name ${name})
    string(REGEX REPLACE "^cudart$" cudart64_${version} name ${name})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                                               RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cpu)
    set_source_files_properties(exports.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                                                       COMPILE_DEFINITIONS LONGHAUL_TAKES_OPTIONAL_ADDRESSES)
  else()
    # The interposer exports the same names, and must not capture this library's references to its own.
    target_link_options(${target} PRIVATE LINKER:-Bsymbolic,-z,nodelete,--version-script=${symbol_map})
  endif()
  longhaul_warnings(${target})
  target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
endfunction()

longhaul_stand_in(longhaul_cpu_cuda cuda 1 ${CMAKE_CURRENT_SOURCE_DIR}/symbols.map longhaul_interpreter longhaul_store)
