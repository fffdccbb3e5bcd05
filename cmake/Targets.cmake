function(longhaul_warnings target)
  if(MSVC)
    return()
  endif()
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
                                           $<$<BOOL:${LONGHAUL_WERROR}>:-Werror>)
endfunction()

# longhaul_add_sources(TARGET FOLDER...): adds the .cpp files of these folders. A unity build compiles each folder as
# one file.
function(longhaul_add_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/*.cpp)
    string(MAKE_C_IDENTIFIER ${target}/${folder} group)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# longhaul_library(NAME DEPENDENCY...): the static library longhaul_NAME, from the .cpp files of this folder.
function(longhaul_library name)
  add_library(longhaul_${name} STATIC)
  longhaul_add_sources(longhaul_${name} .)
  target_include_directories(longhaul_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(longhaul_${name} PUBLIC ${ARGN})
  longhaul_warnings(longhaul_${name})
  if((LONGHAUL_SANITIZE OR LONGHAUL_OPTIMISE STREQUAL -O0) AND name IN_LIST LONGHAUL_HOT_LAYERS)
    target_compile_options(longhaul_${name} PRIVATE -O1)
  endif()
endfunction()

# longhaul_public(TARGET NAME): programs link the interface library TARGET as longhaul::NAME, built or installed.
function(longhaul_public target name)
  add_library(longhaul::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:include>)
  target_compile_features(${target} INTERFACE cxx_std_17)
endfunction()

# Keeps a test out of the user's cache, and makes property tests repeatable.
function(longhaul_test_environment test)
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT LONGHAUL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache
                                            RC_PARAMS=seed=1 UBSAN_OPTIONS=print_stacktrace=1)
endfunction()

# longhaul_test(NAME DEPENDENCY...): the GoogleTest program NAME_test, from the .cpp files of this folder.
function(longhaul_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_test PRIVATE LONGHAUL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                  LONGHAUL_BINARY_DIR="${PROJECT_BINARY_DIR}")
  if(LONGHAUL_CUDA)
    target_compile_definitions(${name}_test PRIVATE LONGHAUL_NVCC="${LONGHAUL_NVCC}" LONGHAUL_PTXAS="${LONGHAUL_PTXAS}"
                                                    LONGHAUL_WORKLOADS_DIR="${PROJECT_BINARY_DIR}/workloads")
  endif()
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  longhaul_warnings(${name}_test)
  longhaul_reuse_test_headers(${name}_test)
  target_link_options(${name}_test PRIVATE ${LONGHAUL_TEST_LINK_OPTIONS})
  add_test(NAME ${name} COMMAND ${name}_test)
  longhaul_test_environment(${name})
  # The slow suites start first, so that none is left running alone.
  if(name MATCHES "^(compat|differential|ordering|ranges|checkpoint|rewrite|runtime|workloads)$")
    set_tests_properties(${name} PROPERTIES COST 10)
  endif()
endfunction()
