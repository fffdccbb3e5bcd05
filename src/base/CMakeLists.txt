longhaul_library(base longhaul::fmt tl::expected longhaul::xxhash)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS LONGHAUL_VERSION="${PROJECT_VERSION}")
