install(FILES ${CMAKE_CURRENT_LIST_DIR}/longhaul.props DESTINATION .)
# NVIDIA's cudart.lib does not import the DLL that the CPU device stands in for.
get_target_property(runtime_type longhaul_cpu_cudart TYPE)
if(runtime_type STREQUAL SHARED_LIBRARY)
  install(FILES $<TARGET_LINKER_FILE:longhaul_cpu_cudart> DESTINATION lib)
endif()
# Of all that is linked in.
install(DIRECTORY ${LONGHAUL_WINDOWS_LIBRARIES}/licences DESTINATION share/doc/longhaul OPTIONAL)
