if(LONGHAUL_CUDA)
  if(NOT COMMAND longhaul_stand_in)
    message(FATAL_ERROR "The tests run on the CPU device, which needs CUDA 13, and ${LONGHAUL_NVCC} is another "
                        "version. Run scripts/test to install it, or pass -DLONGHAUL_BUILD_TESTS=OFF.")
  endif()
  find_file(LONGHAUL_NVRTC libnvrtc.so.13 HINTS ${LONGHAUL_CUDA_LIBRARY_DIR} REQUIRED)
  find_file(LONGHAUL_NVJITLINK libnvJitLink.so.13 HINTS ${LONGHAUL_CUDA_LIBRARY_DIR} REQUIRED)
endif()

# clang and CUDA 12.0 cannot be installed everywhere. Without them, ctest lists their tests as not run.
option(LONGHAUL_REQUIRE_COMPILERS "Fail the tests of other CUDA compilers that are missing" OFF)
set(LONGHAUL_OLD_CUDA_DIR "" CACHE PATH "A folder with ptxas, nvdisasm and NVRTC of CUDA 12, for the tests")

# A folder that has tests and no CMakeLists.txt is an error.
file(GLOB suites RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */CMakeLists.txt */*_test.cpp)
list(TRANSFORM suites REPLACE "/.*" "")
list(REMOVE_DUPLICATES suites)
foreach(suite IN LISTS suites)
  if(LONGHAUL_CUDA OR suite IN_LIST LONGHAUL_LAYERS OR suite MATCHES "^(differential|scripts)$")
    add_subdirectory(${suite})
  endif()
endforeach()
