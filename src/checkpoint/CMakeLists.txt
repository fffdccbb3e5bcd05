# device/ includes journal/, the top folder includes both, and hooks/ includes all three.
longhaul_library(checkpoint longhaul_runtime longhaul_store longhaul::lz4)
longhaul_add_sources(longhaul_checkpoint device journal)

# The runtime's shared library links the hooks, which attach themselves to it under `longhaul run --checkpoint`.
file(GLOB checkpoint_hook_sources CONFIGURE_DEPENDS hooks/*.cpp)
add_library(longhaul_checkpoint_hooks OBJECT ${checkpoint_hook_sources})
target_link_libraries(longhaul_checkpoint_hooks PUBLIC longhaul_checkpoint)
longhaul_warnings(longhaul_checkpoint_hooks)
target_link_libraries(longhaul_runtime_library PRIVATE longhaul_checkpoint_hooks)
