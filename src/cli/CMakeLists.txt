add_executable(longhaul)
longhaul_add_sources(longhaul . run)
target_link_libraries(longhaul PRIVATE longhaul_control longhaul_image longhaul_platform longhaul_rewrite longhaul_runtime CLI11::CLI11
                                       nlohmann_json::nlohmann_json)
# So that the program can be carried to a machine with an older C++ runtime.
if(NOT LONGHAUL_SANITIZE)
  target_link_options(longhaul PRIVATE -static-libstdc++ -static-libgcc)
endif()
# Optimising CLI11 takes longer than it will ever save.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(longhaul PRIVATE longhaul_check longhaul_doctor longhaul_checkpoint)
longhaul_warnings(longhaul)
# `run` needs them beside it.
add_dependencies(longhaul longhaul_interpose longhaul_gate_test)
if(NOT WIN32)
  add_dependencies(longhaul longhaul_signal_witness longhaul_shim)
endif()
