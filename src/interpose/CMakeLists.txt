if(WIN32)
  file(GLOB sources CONFIGURE_DEPENDS get_proc_address.cpp hooked_call.cpp windows/*.cpp)
else()
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
endif()
add_library(longhaul_interpose SHARED ${sources})
target_link_libraries(longhaul_interpose PRIVATE longhaul_driver_headers ${CMAKE_DL_LIBS})
longhaul_warnings(longhaul_interpose)
add_dependencies(longhaul_interpose longhaul_runtime_library)
if(WIN32)
  target_link_libraries(longhaul_interpose PRIVATE longhaul_platform)
  return()
endif()

# Every child process loads this, and a sanitizer calls dlsym before it is ready, so it needs nothing but libc.
target_compile_options(longhaul_interpose PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics
                       -fno-sanitize=all -fno-lto)
target_link_options(longhaul_interpose PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc
                    LINKER:--as-needed LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:-z,defs LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(longhaul_interpose PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
