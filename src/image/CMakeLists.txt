longhaul_library(image longhaul_ptx longhaul_slicing longhaul::zstd longhaul::lz4)
