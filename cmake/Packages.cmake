# What cpack makes of the installed tree: a tarball and a .deb, or on Windows a zip.

string(TOLOWER longhaul-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR} CPACK_PACKAGE_FILE_NAME)
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_PACKAGE_CONTACT "The longhaul project")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
if(WIN32)
  set(CPACK_GENERATOR ZIP)
elseif(NOT CPACK_GENERATOR)
  set(CPACK_GENERATOR TGZ)
endif()

# The package depends on no driver, toolkit or MPI: they are found at run time, however they were installed.
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
if(NOT CPACK_DEBIAN_PACKAGE_DEPENDS)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
string(CONCAT CPACK_PACKAGE_DESCRIPTION
       "longhaul rewrites a kernel's PTX so that it can stop and resume, which keeps\n"
       "it from the GPU's watchdog. This package has the program, the C++ library\n"
       "and the manual.")
# Whatever the umask of whoever builds it.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)
include(CPack)
