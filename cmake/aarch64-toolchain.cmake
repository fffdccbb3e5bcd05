# Cross-builds for Jetson boards. scripts/package-jetson fills the folder LONGHAUL_AARCH64_TOOLS.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LONGHAUL_AARCH64_TOOLS)
set(processor aarch64)
set(tools ${LONGHAUL_AARCH64_TOOLS})
include(${CMAKE_CURRENT_LIST_DIR}/old-glibc-toolchain.cmake)

set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(CMAKE_FIND_ROOT_PATH ${LONGHAUL_AARCH64_TOOLS}/libraries)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
