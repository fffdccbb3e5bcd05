longhaul_library(rewrite longhaul_ptx longhaul_slicing)
longhaul_add_sources(longhaul_rewrite ir analysis bounds prepare frame safepoints convergence resume exits)

# Cached kernels must not outlive the code that made them.
file(GLOB_RECURSE digested CONFIGURE_DEPENDS *.cpp *.h ../slicing/*.cpp ../slicing/*.h ../ptx/*.cpp ../ptx/*.h)
set(digest ${CMAKE_CURRENT_BINARY_DIR}/source_digest.cpp)
add_custom_command(
  OUTPUT ${digest}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${digested}" -DOUTPUT=${digest} -P ${CMAKE_CURRENT_SOURCE_DIR}/source_digest.cmake
  DEPENDS ${digested}
  VERBATIM)
target_sources(longhaul_rewrite PRIVATE ${digest})
set_source_files_properties(${digest} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
