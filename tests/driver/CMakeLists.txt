longhaul_test(driver longhaul_driver)
target_compile_definitions(driver_test PRIVATE LONGHAUL_CUDA_STUB="${LONGHAUL_CUDA_LIBRARY_DIR}/stubs/libcuda.so"
                                               LONGHAUL_CUDA_INCLUDE_DIR="${LONGHAUL_CUDA_INCLUDE_DIR}")
