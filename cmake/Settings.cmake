option(LONGHAUL_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(LONGHAUL_INSTALL "Add longhaul to what is installed" ${PROJECT_IS_TOP_LEVEL})
option(LONGHAUL_CUDA "Build the parts that need the CUDA toolkit" ON)
option(LONGHAUL_FETCH "Fetch the libraries and the CUDA headers, as a build by pip does" OFF)
option(LONGHAUL_WERROR "Treat compiler warnings as errors" OFF)
option(LONGHAUL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(LONGHAUL_RACES "Also build the runtime with ThreadSanitizer, and test it" OFF)

if(NOT MSVC)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
endif()

# In a parent project, nothing here reaches beyond this folder.
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else()
  set(CMAKE_UNITY_BUILD ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    string(APPEND CMAKE_CXX_FLAGS " ${CMAKE_CXX_FLAGS_RELEASE}")
  endif()
endif()

if(LONGHAUL_SANITIZE)
  add_compile_options(-fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # The vptr check is slow, and misfires on types that are hidden in two shared libraries.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  add_compile_options(${sanitizers})
  add_link_options(${sanitizers})
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # It warns of deprecated calls inside g++ 12's own std::stable_sort.
    add_compile_options(-Wno-deprecated-declarations)
    add_compile_options(-fno-sanitize=function -fsanitize-address-use-after-return=never
                        -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitizer_ignore_list.txt)
    # As with g++, the code can tell, and the runtime is a shared library that other programs can preload.
    add_compile_definitions(__SANITIZE_ADDRESS__)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
                    OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT EXISTS ${sanitizer_runtime})
      message(FATAL_ERROR "${sanitizer_runtime} was not found. Install clang's libclang-rt, or build with g++.")
    endif()
    cmake_path(GET sanitizer_runtime PARENT_PATH sanitizer_folder)
    add_link_options(-shared-libsan LINKER:-rpath,${sanitizer_folder})
  endif()
endif()

# With CMAKE_UNITY_BUILD, as in the presets, each folder is one file, which parses the library headers once.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The code is tested with a signed char, which is not AArch64's default.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-fsigned-char)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/longhaul)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
