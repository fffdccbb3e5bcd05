# The headers and portable sources are here, and each system's half is in its own folder.
longhaul_library(platform longhaul_base Threads::Threads ${CMAKE_DL_LIBS})
if(WIN32)
  longhaul_add_sources(longhaul_platform windows)
else()
  longhaul_add_sources(longhaul_platform posix)
endif()
