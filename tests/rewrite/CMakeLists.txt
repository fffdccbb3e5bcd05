longhaul_test(rewrite differential_harness)
if(LONGHAUL_CUDA)
  add_dependencies(rewrite_test workloads)
endif()

add_test(NAME rewrite.source_digest
         COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DCOPY=${CMAKE_CURRENT_BINARY_DIR}/digested
                 -DGENERATED=${PROJECT_BINARY_DIR}/src/rewrite/source_digest.cpp
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/source_digest_test.cmake)
