longhaul_library(interpreter longhaul_ptx Threads::Threads)
longhaul_add_sources(longhaul_interpreter ops)

# A `mul` and an `add` must round twice, as written.
target_compile_options(longhaul_interpreter PRIVATE -ffp-contract=off -fno-math-errno)
