# find_package(longhaul [COMPONENTS mpi]) gives longhaul::longhaul, longhaul::protect and the program longhaul::cli.
include("${CMAKE_CURRENT_LIST_DIR}/longhaul-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/longhaul-check-ptx.cmake")

# The linker drops a DLL from which nothing is imported.
if(MINGW)
  set_target_properties(longhaul::protect PROPERTIES INTERFACE_LINK_OPTIONS $<HOST_LINK:LINKER:-u,longhaul_protect>)
elseif(WIN32)
  set_target_properties(longhaul::protect PROPERTIES INTERFACE_LINK_OPTIONS $<HOST_LINK:LINKER:-include:longhaul_protect>)
endif()

if(";${longhaul_FIND_COMPONENTS};" MATCHES ";mpi;")
  find_package(MPI QUIET COMPONENTS CXX)
  set(longhaul_mpi_FOUND ${MPI_CXX_FOUND})
  if(MPI_CXX_FOUND AND NOT TARGET longhaul::mpi)
    add_library(longhaul::mpi INTERFACE IMPORTED)
    target_link_libraries(longhaul::mpi INTERFACE longhaul::longhaul MPI::MPI_CXX)
  endif()
endif()

foreach(_longhaul_component IN LISTS longhaul_FIND_COMPONENTS)
  if(longhaul_FIND_REQUIRED_${_longhaul_component} AND NOT longhaul_${_longhaul_component}_FOUND)
    set(longhaul_FOUND FALSE)
    string(CONCAT longhaul_NOT_FOUND_MESSAGE "The component '${_longhaul_component}' is not available. The only one "
                  "is 'mpi', which needs an MPI library and CXX among the project's languages.")
  endif()
endforeach()
