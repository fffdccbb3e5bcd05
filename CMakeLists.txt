cmake_minimum_required(VERSION 3.22)
project(longhaul VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Lowest layer first: a folder depends only on the ones before it.
set(LONGHAUL_LAYERS base platform ptx image store interpreter rewrite driver cpu_driver cpu_cudart runtime
                    interpose cli)
foreach(layer IN LISTS LONGHAUL_LAYERS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(LONGHAUL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
