longhaul_public_library(ranges longhaul_runtime longhaul_driver longhaul_store longhaul_platform)

# MPI libraries differ in their binary interface, so longhaul's use of one is compiled with the program.
if(NOT CMAKE_CROSSCOMPILING)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(MPI_CXX_FOUND)
  add_library(longhaul_mpi INTERFACE)
  longhaul_public(longhaul_mpi mpi)
  target_link_libraries(longhaul_mpi INTERFACE longhaul::longhaul MPI::MPI_CXX)
elseif(LONGHAUL_BUILD_TESTS)
  message(FATAL_ERROR "The tests need MPI. Install libopenmpi-dev, or pass -DLONGHAUL_BUILD_TESTS=OFF.")
endif()
