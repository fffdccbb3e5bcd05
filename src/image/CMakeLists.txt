longhaul_library(image longhaul_ptx longhaul::zstd longhaul::lz4)
