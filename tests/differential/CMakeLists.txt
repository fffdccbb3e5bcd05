# Other suites may link the harness and the generator.
function(differential_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(differential_${name} STATIC ${sources})
  target_include_directories(differential_${name} PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(differential_${name} PUBLIC ${ARGN})
  target_compile_options(differential_${name} PRIVATE -O0)
  longhaul_warnings(differential_${name})
endfunction()
differential_library(harness longhaul_rewrite longhaul_interpreter longhaul_platform)
differential_library(generator differential_harness)

longhaul_test(differential differential_generator)
# Each fixture is a case, and ctest lists the cases again only after the program is linked.
file(GLOB fixtures CONFIGURE_DEPENDS fixtures/*)
set_property(TARGET differential_test PROPERTY LINK_DEPENDS ${fixtures})

if(LONGHAUL_CUDA)
  file(GLOB tool_sources CONFIGURE_DEPENDS tool/*.cpp)
  add_executable(differential ${tool_sources})
  target_link_libraries(differential PRIVATE differential_generator longhaul_driver CLI11::CLI11 Threads::Threads)
  target_compile_options(differential PRIVATE -O0)
  set_target_properties(differential PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  longhaul_warnings(differential)
  if(NOT LONGHAUL_SANITIZE)
    # So that the one file can be copied to a machine with a GPU.
    target_link_options(differential PRIVATE -static-libstdc++ -static-libgcc)
  endif()
endif()
