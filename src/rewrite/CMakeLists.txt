longhaul_library(rewrite longhaul_ptx longhaul_slicing)
# A folder includes only those before it in this list. The top folder may include them all.
longhaul_add_sources(longhaul_rewrite ir analysis bounds cost prepare frame safepoints warps convergence resume exits)

include(source_digest.cmake)
longhaul_digested_sources(digested ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS)
set(digest ${CMAKE_CURRENT_BINARY_DIR}/source_digest.cpp)
add_custom_command(
  OUTPUT ${digest}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DOUTPUT=${digest}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/source_digest.cmake
  DEPENDS ${digested} source_digest.cmake
  VERBATIM)
target_sources(longhaul_rewrite PRIVATE ${digest})
set_source_files_properties(${digest} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
