# A folder includes only the folders before it in this order:
#   device modules jobs kernels waiters ordering operations slicers slicers/threads slicers/blocks timing launches graphs .
#   hooks hooks/streams
longhaul_library(runtime longhaul_driver longhaul_rewrite longhaul_machine_code longhaul_store longhaul_run_folder)
longhaul_add_sources(longhaul_runtime device modules jobs kernels waiters ordering operations slicers slicers/threads
                     slicers/blocks timing launches graphs)
target_link_libraries(longhaul_runtime PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(longhaul_runtime PRIVATE LONGHAUL_GATE_TEST="gate-test${CMAKE_EXECUTABLE_SUFFIX}")

# It lives in other people's processes, so it shares no symbol with them, not even the C++ library's.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/hooks/exports.map)
add_library(longhaul_runtime_library SHARED)
longhaul_add_sources(longhaul_runtime_library hooks hooks/streams)
set_target_properties(longhaul_runtime_library PROPERTIES OUTPUT_NAME longhaul_runtime LINK_DEPENDS ${exports})
target_link_libraries(longhaul_runtime_library PRIVATE longhaul_runtime)
if(NOT WIN32)
  target_link_options(longhaul_runtime_library PRIVATE LINKER:--exclude-libs,ALL LINKER:--version-script=${exports}
                      LINKER:-z,nodelete LINKER:--no-undefined)
endif()
if(NOT LONGHAUL_SANITIZE)
  target_link_options(longhaul_runtime_library PRIVATE -static-libstdc++ -static-libgcc)
endif()
longhaul_warnings(longhaul_runtime_library)
