# Builds for any x86-64 Linux with glibc 2.28 or later. scripts/package-linux fills the folder LONGHAUL_X86_64_TOOLS.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LONGHAUL_X86_64_TOOLS)
set(processor x86_64)
set(tools ${LONGHAUL_X86_64_TOOLS})
include(${CMAKE_CURRENT_LIST_DIR}/old-glibc-toolchain.cmake)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
