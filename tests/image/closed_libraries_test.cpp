#include "image/closed_libraries.h"

#include <gtest/gtest.h>

#include <utility>

namespace longhaul::image {
namespace {

TEST(ClosedLibraries, AreKnownByTheirFilesOnBothSystems) {
  for (const auto& [path, library] : {std::pair("/usr/lib/libcublasLt.so.13", "cuBLAS"),
                                      {"libcublas-1a2b3c4d.so.12", "cuBLAS"},
                                      {R"(C:\CUDA\bin\CUBLASLT64_13.DLL)", "cuBLAS"},
                                      {"cudnn_engines_precompiled64_9.dll", "cuDNN"},
                                      {"libcudnn_cnn_infer.so.8", "cuDNN"},
                                      {"libcufft_static_nocallback.a", "cuFFT"},
                                      {"libcusparseLt.so.0", "cuSPARSELt"},
                                      {"nvjpeg2k_0.dll", "nvJPEG"},
                                      {"nvinfer_10.dll", "TensorRT"}}) {
    EXPECT_EQ(closed_library_of_file(path), library) << path;
  }
  for (const char* path :
       {"", "lib.so", ".dll", "libtorch_cuda.so", "/opt/libcublas.so.13/libown.so", "cublas", "cublas.exe",
        "cublas.cpython-311-x86_64-linux-gnu.so", "cufft.cp311-win_amd64.pyd", "libcudnn_user.so"}) {
    EXPECT_EQ(closed_library_of_file(path), std::nullopt) << path;
  }
}

TEST(ClosedLibraries, AreKnownByTheirKernelsNames) {
  for (const auto& [symbol, library] :
       {std::pair("ampere_sgemm_128x128_nt", "cuBLAS"),
        {"_Z6kernelI6float216cublasTrsmParamsIfEEvv", "cuBLAS"},
        {"_ZN7cutlass7Kernel2I26cutlass_80_simt_sgemm_64x8EEvNT_6ParamsE", "cuBLAS"},
        {"sm80_xmma_fprop_implicit_gemm", "cuDNN"},
        {"_ZN5cudnn3ops4fillEPf", "cuDNN"},
        {"__nv_static_9__8e_4_a_cu__ZN8cusparse4fillEPf", "cuSPARSE"},
        {"_Z3fftIL20loadstore_modifier_t2EEvv", "cuFFT"},
        {"_Z21ncclDevKernel_Genericv", "NCCL"}}) {
    EXPECT_EQ(closed_library_of_kernel(symbol), library) << symbol;
  }
  EXPECT_EQ(closed_library_refusal("cuFFT").code, "closed-library");
}

TEST(ClosedLibraries, OpenCodeThatResemblesThemIsNotClosed) {
  for (const char* symbol :
       {"", "_Z", "_ZN99cudnn", "__nv_static_", "_Z99999999999999999999999k", "copy_kernel",
        "_Z10glu_kernelPf", "_Z22fmha_cutlassF_f16_sm80N7cutlass6half_tE",
        "_ZN13pytorch_flash16flash_fwd_kernelEv", "_ZN7cutlass13device_kernelI19cutlass3x_sm90_gemmEEvv",
        "_ZN3cub11EmptyKernelIvEEvv", "_Z5setupP17curandStateXORWOW",
        "_Z16cublas_like_gemm17cublasOperation_t6Params", "_Z22ampere_sgemm_128x256_kPf",
        "_ZN5caffe5cudnn4fillEPf", "_Z4blur8NppiSize"}) {
    EXPECT_EQ(closed_library_of_kernel(symbol), std::nullopt) << symbol;
  }
}

}  // namespace
}  // namespace longhaul::image
