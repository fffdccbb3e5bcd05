# What the toolchains of the Linux packages share: conda-forge's glibc 2.28, and its C++ library and linker for that.
# They lie in the folder `tools`, and are for the processor `processor`. clang takes half the time of its g++.
set(triple ${processor}-conda-linux-gnu)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_COMPILER_TARGET ${triple})
set(CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN ${tools})
set(CMAKE_SYSROOT ${tools}/${triple}/sysroot)
set(CMAKE_STRIP ${tools}/bin/${triple}-strip CACHE FILEPATH "")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

# No system with that glibc has so new a C++ library.
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
