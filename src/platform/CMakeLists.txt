# The headers and portable sources are here, and each system's half is in its own folder.
longhaul_library(platform longhaul_base Threads::Threads ${CMAKE_DL_LIBS})
if(WIN32)
  longhaul_add_sources(longhaul_platform windows)
else()
  longhaul_add_sources(longhaul_platform posix)

  add_executable(longhaul_signal_witness)
  longhaul_add_sources(longhaul_signal_witness witness)
  target_include_directories(longhaul_signal_witness PRIVATE ${PROJECT_SOURCE_DIR}/src)
  # Every run starts it, so it loads nothing but libc.
  target_compile_options(longhaul_signal_witness PRIVATE -fno-exceptions -fno-sanitize=all)
  target_link_options(longhaul_signal_witness PRIVATE -fno-sanitize=all LINKER:--as-needed)
  set_target_properties(longhaul_signal_witness PROPERTIES OUTPUT_NAME signal-witness
                                                           RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  longhaul_warnings(longhaul_signal_witness)

  add_library(longhaul_shim SHARED)
  longhaul_add_sources(longhaul_shim shim)
  target_include_directories(longhaul_shim PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(longhaul_shim PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  # Every process under --checkpoint loads it, so it needs nothing but the C library, whose functions it replaces.
  target_compile_options(longhaul_shim PRIVATE -fno-sanitize=all -fno-lto -U_FORTIFY_SOURCE)
  # The C++ library has a definition of one of those too, which comes second. Before glibc 2.34 others are in
  # libpthread, which must be loaded although nothing refers to it.
  target_link_options(longhaul_shim PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc LINKER:--no-as-needed
                      LINKER:--gc-sections LINKER:--exclude-libs,ALL LINKER:-z,defs LINKER:-z,muldefs
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shim/exports.map)
  longhaul_warnings(longhaul_shim)
endif()
