# races/longhaul in the build folder: longhaul with its runtime under ThreadSanitizer. Only the layers that
# threads share are compiled again. The rest is this build's own code, in which the sanitizer still sees locks.

set(races ${PROJECT_BINARY_DIR}/races)
set(unshared_layers ptx image machine_code store interpreter slicing rewrite control doctor)

# Adds to longhaul_races an instrumented copy of TARGET, and of each layer that it links.
function(longhaul_instrument_for_races target)
  string(REGEX REPLACE "^longhaul_" "" layer ${target})
  if(TARGET races_${layer} OR layer IN_LIST unshared_layers)
    return()
  endif()
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/$]")
  add_library(races_${layer} OBJECT ${sources})
  target_include_directories(races_${layer} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  target_compile_definitions(races_${layer} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  target_compile_options(races_${layer} PRIVATE -O0 -g1 -fsanitize=thread)
  # Objects come before archives, so the linker takes nothing from the plain copy.
  target_link_libraries(longhaul_races PRIVATE races_${layer})

  get_target_property(libraries ${target} LINK_LIBRARIES)
  target_link_libraries(races_${layer} PRIVATE ${libraries})
  list(JOIN LONGHAUL_LAYERS | layers)
  list(FILTER libraries INCLUDE REGEX "^longhaul_(${layers})$")
  foreach(library IN LISTS libraries)
    longhaul_instrument_for_races(${library})
  endforeach()
endfunction()

add_library(longhaul_races SHARED)
longhaul_instrument_for_races(longhaul_runtime_library)
get_target_property(link_options longhaul_runtime_library LINK_OPTIONS)
# The sanitizer must intercept the guards of static variables, which a private C++ library would hide.
list(FILTER link_options EXCLUDE REGEX "^-static-")
target_link_options(longhaul_races PRIVATE ${link_options} -fsanitize=thread)

add_custom_target(
  races ALL
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${races}/bin
  COMMAND ${CMAKE_COMMAND} -E make_directory ${races}/lib
  COMMAND cp -a ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${races}/lib
  COMMAND cp $<TARGET_FILE:longhaul_races> ${races}/lib/longhaul/$<TARGET_FILE_NAME:longhaul_runtime_library>
  VERBATIM)
# The interposer knows the runtime by its name.
set_target_properties(longhaul_races PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${races} OUTPUT_NAME longhaul_runtime)
add_dependencies(races product longhaul_races)

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libtsan.so OUTPUT_VARIABLE thread_sanitizer
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR LONGHAUL_SANITIZE OR NOT EXISTS ${thread_sanitizer})
  message(FATAL_ERROR "LONGHAUL_RACES needs g++ with its libtsan, in a build folder without LONGHAUL_SANITIZE.")
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/longhaul_races.sh ${races}/longhaul @ONLY)

# The suites that take longhaul's path from LONGHAUL_UNDER_TEST. The sanitizer cannot follow a threaded fork.
function(longhaul_race_test suite filter)
  longhaul_add_cases(races.${suite} ${suite}_test ${filter}-*fork*:*Fork*:*Unsliced:*UnderStress
                     LONGHAUL_UNDER_TEST=${races}/longhaul ORDERING_LAST_SEED=6)
endfunction()
longhaul_race_test(ordering *)
longhaul_race_test(runtime RunScenario.*:LonghaulRun.ExitsWith*:LonghaulRun.Graphs*:LonghaulRun.WarnsOnce*)

add_test(NAME races.api COMMAND ${races}/longhaul run --device cpu -- $<TARGET_FILE:tests_api_jobs>
                                pausing cancelling callbacks throwing lifetimes ordering threads)
set_property(TEST races.api PROPERTY ENVIRONMENT ${LONGHAUL_TEST_ENVIRONMENT} LD_LIBRARY_PATH=${races}/lib/longhaul)
