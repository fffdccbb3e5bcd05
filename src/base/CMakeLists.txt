longhaul_library(base longhaul::fmt tl::expected longhaul::xxhash)
target_compile_definitions(longhaul_base PRIVATE LONGHAUL_VERSION="${PROJECT_VERSION}")
