# A wheel cannot hold a symbolic link, and a copy of libcuda.so.1 named libcuda.so would be a second CPU device with a
# state of its own. So the component `wheel` has, in place of each link, an empty library that needs the real one.
if(WIN32 OR NOT COMMAND longhaul_stand_in)
  return()
endif()

set(empty ${PROJECT_BINARY_DIR}/package/empty.cpp)
file(CONFIGURE OUTPUT ${empty} CONTENT "")
foreach(name IN ITEMS cuda cudart)
  set(target longhaul_${name}_forwarder)
  add_library(${target} SHARED ${empty})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} NO_SONAME ON INSTALL_RPATH $ORIGIN
                        BUILD_WITH_INSTALL_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/package)
  target_link_libraries(${target} PRIVATE longhaul_cpu_${name})
  target_link_options(${target} PRIVATE LINKER:--no-as-needed)
  install(TARGETS ${target} LIBRARY DESTINATION lib/longhaul/cpu COMPONENT wheel EXCLUDE_FROM_ALL)
endforeach()
