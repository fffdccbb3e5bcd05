longhaul_library(base fmt::fmt-header-only tl::expected)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS LONGHAUL_VERSION="${PROJECT_VERSION}")
