# The build folder has the installed layout, and its parts find each other by relative paths.

# The CMake package holds the targets that have an EXPORT_NAME.
set_target_properties(longhaul PROPERTIES EXPORT_NAME cli)
set_target_properties(longhaul_runtime_library PROPERTIES EXPORT_NAME runtime)
set_target_properties(longhaul_interpose PROPERTIES EXPORT_NAME interpose)

function(longhaul_install target)
  get_target_property(type ${target} TYPE)
  get_target_property(name ${target} EXPORT_NAME)
  set(options "")
  # longhaul::mpi is made by the package, from the user's own MPI.
  if(name AND NOT name STREQUAL mpi)
    set(options EXPORT longhaul ARCHIVE DESTINATION lib)
  elseif(NOT type MATCHES "EXECUTABLE|SHARED|MODULE")
    return()
  endif()
  if(NOT type STREQUAL INTERFACE_LIBRARY)
    foreach(kind IN ITEMS RUNTIME LIBRARY)
      get_target_property(folder ${target} ${kind}_OUTPUT_DIRECTORY)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_BINARY_DIR})
      list(APPEND options ${kind} DESTINATION ${folder})
    endforeach()
    # A wheel leaves this component out.
    list(APPEND options NAMELINK_COMPONENT links)
  endif()
  install(TARGETS ${target} ${options})
endfunction()
foreach(target IN LISTS LONGHAUL_TARGETS)
  longhaul_install(${target})
endforeach()

install(DIRECTORY include/ DESTINATION include)
install(FILES LICENSE README.md ARCHITECTURE.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/longhaul)
install(DIRECTORY docs examples DESTINATION share/doc/longhaul PATTERN CMakeLists.txt EXCLUDE)

if(WIN32)
  include(${CMAKE_CURRENT_LIST_DIR}/windows/Install.cmake)
elseif(LONGHAUL_AARCH64_TOOLS)
  install(DIRECTORY ${LONGHAUL_AARCH64_TOOLS}/libraries/usr/share/doc/ DESTINATION share/doc/longhaul/licences
          FILES_MATCHING PATTERN copyright PATTERN examples EXCLUDE)
endif()

include(CMakePackageConfigHelpers)
set(version_file ${PROJECT_BINARY_DIR}/package/longhaul-config-version.cmake)
write_basic_package_version_file(${version_file} VERSION ${PROJECT_VERSION} COMPATIBILITY SameMinorVersion)
install(FILES cmake/longhaul-config.cmake cmake/longhaul-check-ptx.cmake ${version_file}
        DESTINATION lib/cmake/longhaul)
install(EXPORT longhaul NAMESPACE longhaul:: FILE longhaul-targets.cmake DESTINATION lib/cmake/longhaul)
