find_package(Threads REQUIRED)

# The injected library must not bring shared libraries of its own into somebody's program.
function(longhaul_import_static name)
  find_path(LONGHAUL_${name}_INCLUDE_DIR ${name}.h REQUIRED)
  find_library(LONGHAUL_${name}_LIBRARY ${CMAKE_STATIC_LIBRARY_PREFIX}${name}${CMAKE_STATIC_LIBRARY_SUFFIX} REQUIRED)
  add_library(longhaul::${name} STATIC IMPORTED)
  set_target_properties(longhaul::${name} PROPERTIES IMPORTED_LOCATION ${LONGHAUL_${name}_LIBRARY}
                                                     INTERFACE_INCLUDE_DIRECTORIES ${LONGHAUL_${name}_INCLUDE_DIR})
  # Distributions compile these archives for executables. They link into a shared library only if hidden.
  cmake_path(GET LONGHAUL_${name}_LIBRARY FILENAME archive)
  target_link_options(longhaul::${name} INTERFACE LINKER:--exclude-libs,${archive})
endfunction()

if(WIN32)
  include(${CMAKE_CURRENT_LIST_DIR}/windows/Dependencies.cmake)
else()
  find_package(fmt REQUIRED)
  find_package(tl-expected REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_package(CLI11 REQUIRED)
  longhaul_import_static(zstd)
  longhaul_import_static(lz4)
  longhaul_import_static(xxhash)
endif()

# Distributions ship no static fmt, and header-only fmt compiles the whole formatter again in every file.
if(fmt_VERSION MATCHES "^9\\.")
  add_library(longhaul_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt9.cpp)
  target_include_directories(longhaul_fmt SYSTEM
                             PUBLIC $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  add_library(longhaul_fmt INTERFACE)
  target_link_libraries(longhaul_fmt INTERFACE fmt::fmt-header-only)
endif()
add_library(longhaul::fmt ALIAS longhaul_fmt)

if(LONGHAUL_BUILD_TESTS)
  find_package(GTest REQUIRED)
  find_package(rapidcheck REQUIRED)
  find_package(benchmark REQUIRED)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
endif()

# Only the toolkit's headers and programs are used. Nothing links to it: libcuda is loaded at run time.
if(LONGHAUL_CUDA)
  # A parent project's toolkit comes first.
  get_filename_component(compiler_folder "${CMAKE_CUDA_COMPILER}" DIRECTORY)
  find_program(LONGHAUL_NVCC nvcc HINTS ${compiler_folder} ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT LONGHAUL_NVCC)
    message(FATAL_ERROR "nvcc was not found. Run scripts/test to install it, set CUDA_HOME, or pass "
                        "-DLONGHAUL_CUDA=OFF to build only the libraries that need no CUDA.")
  endif()
  file(REAL_PATH ${LONGHAUL_NVCC} nvcc_file)
  cmake_path(GET nvcc_file PARENT_PATH toolkit_bin)
  cmake_path(GET toolkit_bin PARENT_PATH toolkit)
  find_program(LONGHAUL_PTXAS ptxas HINTS ${toolkit_bin} REQUIRED)
  find_path(LONGHAUL_CUDA_INCLUDE_DIR cuda.h HINTS ${toolkit}/include REQUIRED)
  if(NOT WIN32)
    find_library(LONGHAUL_CUDART cudart HINTS ${toolkit}/lib64 ${toolkit}/lib REQUIRED)
    cmake_path(GET LONGHAUL_CUDART PARENT_PATH LONGHAUL_CUDA_LIBRARY_DIR)
  endif()
  add_library(longhaul::cuda_headers INTERFACE IMPORTED)
  target_include_directories(longhaul::cuda_headers INTERFACE ${LONGHAUL_CUDA_INCLUDE_DIR})
endif()
