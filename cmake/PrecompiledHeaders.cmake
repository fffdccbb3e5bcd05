# The headers of libraries are compiled once for the product, and once for the tests. That is only for unity builds,
# as it would defeat ccache.

# longhaul_precompile(TARGET HEADER...): TARGET has no code, and holds these headers and those that all layers read.
function(longhaul_precompile target)
  set(empty ${PROJECT_BINARY_DIR}/empty.cpp)
  file(CONFIGURE OUTPUT ${empty} CONTENT "")
  target_sources(${target} PRIVATE ${empty})
  longhaul_warnings(${target})
  target_link_libraries(${target} PRIVATE longhaul::fmt tl::expected nlohmann_json::nlohmann_json)
  target_precompile_headers(
    ${target} PRIVATE ${ARGN} <algorithm> <array> <atomic> <bit> <charconv> <chrono> <cmath> <condition_variable>
                      <cstring> <deque> <functional> <map> <memory> <mutex> <optional> <set> <span> <string> <thread>
                      <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h> <tl/expected.hpp>)
endfunction()

if(CMAKE_UNITY_BUILD AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  set(LONGHAUL_PRECOMPILE ON)
  # With its default of 128 MiB, g++ collects garbage several times in each unity file.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)
else()
  set(LONGHAUL_PRECOMPILE OFF)
endif()

# longhaul_reuse_product_headers(TARGET...): passes over those that are compiled in a way of their own.
function(longhaul_reuse_product_headers)
  if(NOT LONGHAUL_PRECOMPILE)
    return()
  endif()
  if(NOT TARGET longhaul_headers)
    add_library(longhaul_headers STATIC EXCLUDE_FROM_ALL)
    # Few layers read JSON, and g++ would instantiate that header's templates again in every file.
    longhaul_precompile(longhaul_headers $<$<NOT:$<CXX_COMPILER_ID:GNU>>:<nlohmann/json.hpp$<ANGLE-R>>)
  endif()
  get_target_property(shared_options longhaul_headers COMPILE_OPTIONS)
  foreach(target IN LISTS ARGN)
    get_target_property(type ${target} TYPE)
    get_target_property(options ${target} COMPILE_OPTIONS)
    list(FILTER options INCLUDE REGEX "^-[Of]")
    list(REMOVE_ITEM options "" ${shared_options})
    if(type MATCHES "STATIC|SHARED|OBJECT" AND NOT options)
      target_precompile_headers(${target} REUSE_FROM longhaul_headers)
      # Their folders, for a layer that does not use them itself.
      target_include_directories(${target} SYSTEM PRIVATE $<TARGET_PROPERTY:longhaul_headers,INCLUDE_DIRECTORIES>)
    endif()
  endforeach()
endfunction()

function(longhaul_reuse_test_headers target)
  if(NOT LONGHAUL_PRECOMPILE)
    return()
  endif()
  if(NOT TARGET test_headers)
    add_executable(test_headers)
    set_target_properties(test_headers PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_compile_options(test_headers PRIVATE -O0)
    target_link_libraries(test_headers PRIVATE GTest::gmock GTest::gtest_main)
    longhaul_precompile(test_headers <gmock/gmock.h> <gtest/gtest.h> <random> <nlohmann/json.hpp>)
  endif()
  target_precompile_headers(${target} REUSE_FROM test_headers)
endfunction()
