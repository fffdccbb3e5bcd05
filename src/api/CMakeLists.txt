# longhaul_public_library(NAME DEPENDENCY...): as longhaul_library, for a folder that defines functions of the C API.
# They go into the runtime's shared library, which would hide those of an archive.
function(longhaul_public_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(longhaul_${name} OBJECT ${sources})
  target_include_directories(longhaul_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(longhaul_${name} PRIVATE LONGHAUL_BUILDING)
  target_link_libraries(longhaul_${name} PUBLIC ${ARGN})
  longhaul_warnings(longhaul_${name})
  target_link_libraries(longhaul_runtime_library PRIVATE longhaul_${name})
endfunction()

longhaul_public_library(api longhaul_runtime longhaul_control longhaul_doctor)

# What programs link. They bring their own CUDA runtime, static or shared.
add_library(longhaul_longhaul INTERFACE)
longhaul_public(longhaul_longhaul longhaul)
target_link_libraries(longhaul_longhaul INTERFACE longhaul_runtime_library)
# The runtime loads the interposer. Windows imports nothing from it, but TARGET_RUNTIME_DLLS must list it.
add_dependencies(longhaul_longhaul longhaul_interpose)
if(WIN32)
  target_link_libraries(longhaul_longhaul INTERFACE longhaul_interpose)
endif()

add_library(longhaul_protect INTERFACE)
longhaul_public(longhaul_protect protect)
include(${PROJECT_SOURCE_DIR}/cmake/longhaul-check-ptx.cmake)
target_link_libraries(longhaul_protect INTERFACE longhaul_longhaul)
target_link_libraries(longhaul_protect INTERFACE longhaul_interpose)
if(WIN32)
  # The package chooses the words for its user's linker.
  target_link_options(longhaul_protect INTERFACE $<BUILD_INTERFACE:LINKER:-u,longhaul_protect>)
else()
  # The interposer must come before libcuda and libc in the program's list of libraries, as if it were preloaded, and
  # options come before libraries. Only an executable's list can ensure that, so the linker refuses any other.
  set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
  set(first LINKER:$<IF:${is_program},--no-as-needed,--link-longhaul::protect-to-the-executable-instead>)
  set(interposer $<TARGET_FILE:$<TARGET_NAME:longhaul_interpose>>)
  target_link_options(longhaul_protect INTERFACE $<HOST_LINK:${first}> $<HOST_LINK:${interposer}>)
endif()
