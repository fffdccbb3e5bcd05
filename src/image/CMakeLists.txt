longhaul_library(image longhaul_ptx longhaul_slicing longhaul_platform longhaul::zstd longhaul::lz4)
