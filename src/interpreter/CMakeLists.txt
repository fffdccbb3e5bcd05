longhaul_library(interpreter longhaul_ptx Threads::Threads)
longhaul_add_sources(longhaul_interpreter ops)

# A `mul` and an `add` must round twice, as written.
target_compile_options(longhaul_interpreter PRIVATE -ffp-contract=off -fno-math-errno)

# Many small files with the same headers build several times faster as one.
set_target_properties(longhaul_interpreter PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
