longhaul_library(platform longhaul_base Threads::Threads ${CMAKE_DL_LIBS})
