function(longhaul_warnings target)
  if(MSVC)
    return()
  endif()
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
                                           $<$<BOOL:${LONGHAUL_WERROR}>:-Werror>)
endfunction()

# One file for a whole target instantiates its templates once, but takes longer to rebuild after an edit.
option(LONGHAUL_UNITY_BY_TARGET "In a unity build, compile all folders of a target as one file" OFF)

# longhaul_add_sources(TARGET FOLDER...): adds the .cpp files of these folders. scripts/check_layers.py takes the order
# of the folders from these calls.
function(longhaul_add_sources target)
  if(NOT LONGHAUL_UNITY_BY_TARGET)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  endif()
  foreach(folder IN LISTS ARGN)
    file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/*.cpp)
    string(MAKE_C_IDENTIFIER ${target}/${folder} group)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# longhaul_library(NAME DEPENDENCY...): the static library longhaul_NAME, from the .cpp files of this folder.
function(longhaul_library name)
  add_library(longhaul_${name} STATIC)
  longhaul_add_sources(longhaul_${name} .)
  target_include_directories(longhaul_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(longhaul_${name} PUBLIC ${ARGN})
  longhaul_warnings(longhaul_${name})
endfunction()

# longhaul_public(TARGET NAME): programs link the interface library TARGET as longhaul::NAME, built or installed.
function(longhaul_public target name)
  add_library(longhaul::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:include>)
  target_compile_features(${target} INTERFACE cxx_std_17)
endfunction()
