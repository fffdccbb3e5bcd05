longhaul_library(ptx longhaul_base)
