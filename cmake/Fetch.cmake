# For a build by pip, on a machine that may have only a C++ compiler. The CUDA headers are among pyproject.toml's build
# requirements. The libraries are not, because their makers publish no wheels, so they come from conda-forge.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

execute_process(
  COMMAND ${Python3_EXECUTABLE} -c
          "import importlib.metadata as m; print(m.distribution('nvidia-cuda-runtime').locate_file('nvidia'), end='')"
  OUTPUT_VARIABLE nvidia_folder COMMAND_ERROR_IS_FATAL ANY)
cmake_path(SET LONGHAUL_CUDA_INCLUDE_DIR "${nvidia_folder}/cu13/include")

set(libraries cli11=2.4.2 cpp-expected=1.1.0 fmt=9.1.0 lz4-c=1.9.4 lz4-c-static=1.9.4 nlohmann_json=3.11.3 xxhash=0.8.3
              zstd-static=1.5.7)
set(prefix ${PROJECT_BINARY_DIR}/libraries)
message(STATUS "Fetching libraries from conda-forge")
execute_process(COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/conda_install.py ${prefix} ${libraries}
                RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "The libraries could not be fetched from conda-forge; see the message above. To use the system's "
                      "libraries and CUDA toolkit instead, give pip -Ccmake.define.LONGHAUL_FETCH=OFF.")
endif()
# conda's packages for Windows install under Library/.
list(PREPEND CMAKE_PREFIX_PATH ${prefix} ${prefix}/Library)

foreach(library IN LISTS libraries)
  string(REPLACE = - library ${library})
  file(GLOB licences ${prefix}/pkgs/${library}-*/info/licenses)
  list(TRANSFORM licences APPEND /)
  install(DIRECTORY ${licences} DESTINATION share/doc/longhaul/licences/${library})
endforeach()
