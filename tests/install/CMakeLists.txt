# An instrumented build is not one to ship.
if(LONGHAUL_SANITIZE OR NOT LONGHAUL_INSTALL)
  return()
endif()

add_custom_target(install_test ALL)
add_dependencies(install_test product)
add_test(NAME install.demo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/demo.sh ${PROJECT_BINARY_DIR})
add_test(NAME install.architectures COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/architectures.sh)

# The user's project compiles longhaul again. A build type that has no flags, and fewer files, make that quick.
add_test(NAME install.consumers
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/consumers.sh ${PROJECT_BINARY_DIR} -DCMAKE_BUILD_TYPE=None
                 -DLONGHAUL_UNITY_BY_TARGET=ON
                 -DCMAKE_CUDA_COMPILER=${LONGHAUL_NVCC} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
set_tests_properties(install.consumers PROPERTIES COST 20 TIMEOUT 1200)
