# Gives ctest one test for each case, named SUITE.CLASS.CASE. Each runs in a process of its own.

# These variables keep a test out of the user's cache, and make property tests repeatable.
set(LONGHAUL_TEST_ENVIRONMENT LONGHAUL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache RC_PARAMS=seed=1
                              UBSAN_OPTIONS=print_stacktrace=1)

# The python3 on PATH may be a script, such as pyenv's, which takes longer to start than Python itself.
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import sys; print(sys.executable, end='')"
                OUTPUT_VARIABLE LONGHAUL_PYTHON COMMAND_ERROR_IS_FATAL ANY)

# longhaul_ctest_script(NAME CODE): ctest runs CODE when it collects the tests of this folder.
function(longhaul_ctest_script name code)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.cmake)
  file(GENERATE OUTPUT ${script} CONTENT "${code}")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

# longhaul_add_cases(SUITE TARGET FILTER [NAME=VALUE...]): adds the cases of a GoogleTest program that match FILTER.
include(GoogleTest)
function(longhaul_add_cases suite target filter)
  gtest_discover_tests(${target} TEST_PREFIX ${suite}. TEST_FILTER ${filter} TEST_LIST ${suite}_cases NO_PRETTY_VALUES
                       DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  # gtest_discover_tests() cannot pass on a property whose value is a list.
  set(environment ${LONGHAUL_TEST_ENVIRONMENT} ${ARGN})
  longhaul_ctest_script(${suite}_environment "
    if(${suite}_cases)
      set_tests_properties(\${${suite}_cases} PROPERTIES ENVIRONMENT [[${environment}]])
    endif()")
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
  longhaul_add_cases(${name} ${name}_test *)
endfunction()

# longhaul_python_test(SUITE [ONLY name...] [ENVIRONMENT NAME=VALUE...]): adds the unittest cases of this folder's
# test_*.py files, or only the modules and cases that are named. They start early because they are slow, and run one
# at a time because each starts several processes and waits for them by the real clock.
function(longhaul_python_test suite)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ONLY;ENVIRONMENT")
  set(environment ${LONGHAUL_TEST_ENVIRONMENT} ${arg_ENVIRONMENT})
  longhaul_ctest_script(${suite}_python "
    set(python [[${LONGHAUL_PYTHON}]] -B)
    set(environment [[${environment}]])
    set(folder [[${CMAKE_CURRENT_SOURCE_DIR}]])
    execute_process(COMMAND [[${CMAKE_COMMAND}]] -E env \${environment}
                            \${python} [[${PROJECT_SOURCE_DIR}/cmake/list_python_cases.py]] ${arg_ONLY}
                    WORKING_DIRECTORY \${folder} OUTPUT_VARIABLE cases COMMAND_ERROR_IS_FATAL ANY)
    foreach(case IN LISTS cases)
      add_test(${suite}.\${case} \${python} -m unittest \${case})
      set_tests_properties(${suite}.\${case} PROPERTIES WORKING_DIRECTORY \${folder} ENVIRONMENT \"\${environment}\"
                                                        RESOURCE_LOCK ${suite} COST 10)
    endforeach()")
endfunction()
