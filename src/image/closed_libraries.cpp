#include "image/closed_libraries.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <string>

#include "slicing/refusal_codes.h"

namespace longhaul::image {
namespace {

// Each list holds patterns with spaces between them. In a pattern, `*` stands for any text.
struct ClosedLibrary {
  std::string_view name;
  std::string_view files;    // These match the result of library_stem().
  std::string_view symbols;  // These match a symbol that is not mangled.
  // These match the outermost namespace in a mangled name, or the kernel's own name if it is in none.
  std::string_view scopes;
  // These match any identifier in a mangled name, such as a parameter's type. None starts with `*`, and none
  // matches a type of the library's public headers, which a program's own kernels may use.
  std::string_view identifiers;
};

// The patterns for kernels, except TensorRT's, come from the symbol tables of the libraries for CUDA 13. The
// first row that matches is taken, so a library comes before those whose kernels it borrows.
constexpr ClosedLibrary kClosedLibraries[] = {
    {.name = "cuDNN",
     .files = "cudnn cudnn_adv* cudnn_cnn* cudnn_engines* cudnn_graph* cudnn_heuristic* cudnn_ops*",
     .symbols = "cudnn_generated_* _5x_cudnn_* *_5x_cudnn *_scudnn_* *_hcudnn_* *cudnn_*_ldg* "
                "fmha_dgrad_fp8_* fmha_fprop_fp8_* Volta_scale_bias_* sm*_xmma_*fprop* sm*_xmma_*dgrad* "
                "sm*_xmma_*wgrad*",
     .scopes = "cudnn *_5x_cudnn RNN_persist_* RNN_blockPersist_* elemWiseRNNcell "
               "implicit_convolve*gemm explicit_convolve*gemm precomputed_convolve*gemm "
               "convolve_common_engine* conv2d_precomputed_common_engine wgrad_alg*_engine* "
               "dgrad_alg*_engine convolveNd_dgrad* convolve_wgradNd* fft2d_c2r_*x* fft2d_r2c_*x* "
               "n*AddPaddingKernel foldedN*ToN*Kernel n*ToFoldedN*Kernel",
     .identifiers = "cudnn*Struct cudnnKernelDataType_t"},
    {.name = "cuSPARSELt",
     .files = "cusparselt",
     .symbols = "sm*_xmma_sparse_*",
     .scopes = "cusparselt *_5x_cusparselt"},
    {.name = "cuSPARSE",
     .files = "cusparse",
     .scopes = "cusparse cusparseParseDense* bsrs*2_solve_* bsric02_* bsrilu02_* csric02_* csrilu02_* "
               "bsrxmv_* dbsrxmv_* pcrGtsvBatch* pcrGlobalMemKernel* crGlobalBottomKernel* "
               "crGlobalForIterations*"},
    {.name = "cuDSS", .files = "cudss", .scopes = "cudss"},
    {.name = "cuSOLVER",
     .files = "cusolver cusolvermg cusolvermp",
     .scopes = "cusolver cusolverDnX* getf2_cta* getf2_domino* laed*_par* laed*_epi* potrf_alg* "
               "geqr2_smem* geqr2_gmem* geqr2_alg* glu_ilu0* glu_csr* sulu_solve* pegasus_sort* "
               "syevbj_* ormqr_cta* ormql_cta* csrqr_* potrsBatch_* gebd2_cta* sytd2_*_cta",
     .identifiers = "sytrd_params stedc_params_ getrf_params_ getrf_wo_pivot_params_ batch_syevj_params "
                    "load_store_scheme_t chase_bulge_near_the_diagonal_kernel"},
    {.name = "cuTENSOR",
     .files = "cutensor cutensormg cutensormp",
     .scopes = "cutensor_internal_namespace CUTENSORMP"},
    {.name = "cuBLAS",
     .files = "cublas cublaslt cublasmp nvblas",
     .symbols = "cublasLt_* nvjet_* ampere_*gemm_*x*_* turing_*gemm_*x*_* volta_*gemm_*x*_*",
     .scopes = "cublasLt cublasLt_* *_5x_cublas *gemm_largek* "
               "magma_*gemmEx_kernel magma_lds128_* batch_gemm_kernel*_core* gemmSN_* syhemv*_generic* "
               "syhemv*_special* getr*_semiwarp",
     .identifiers = "cublas*Params cublas*ParamsEx cublas*Params2 cublasGemvTensor* TransformParamsABC "
                    "cutlass_70_* cutlass_75_* cutlass_80_*"},
    // Several libraries share these families of matrix kernels.
    {.name = "cuBLAS or a related library",
     .symbols = "sm*_xmma_* cutlass3x_sm* cutlass_sm*",
     .scopes = "xmma cuds_symv*"},
    {.name = "cuFFT",
     .files = "cufft cufftw cufftmp",
     .identifiers = "loadstore_modifier_t HostConfigPlaceholder"},
    {.name = "cuRAND",
     .files = "curand",
     .scopes = "gen_sequenced* gen_quasi gen_quasi_scrambled gen_mtgp cpy_mtgp generate_seed_pseudo* "
               "curandMT19937*"},
    {.name = "NCCL", .files = "nccl", .scopes = "ncclKernel_* ncclDevKernel_* ncclSym*DevKernel_*"},
    {.name = "NVSHMEM",
     .files = "nvshmem nvshmem_host nvshmem_device",
     .symbols = "nvshmemi_*",
     .scopes = "nvshmemi_* rdxn_on_stream_kernel reducescatter_on_stream_kernel "
               "alltoall_on_stream_kernel fcollect_on_stream_kernel broadcast_on_stream_kernel "
               "barrier_on_stream_kernel* sync_on_stream_kernel*"},
    {.name = "NPP",
     .files = "nppc nppial nppicc nppicom nppidei nppif nppig nppim nppist nppisu nppitc npps",
     .scopes = "*InLargeImage ForEachPixel*Naive* SignalSourceNaive SignalSourceWord SignalSourceByte "
               "FilterMedianKernelSortingNetworkShared ImageColorConversionKernel_* "
               "ImageFormatConversionKernel_* resizeSqr* *NaiveBatchBy*Rows*",
     .identifiers = "tReductionOp SignalReductionFunctor"},
    {.name = "nvJPEG", .files = "nvjpeg nvjpeg2k", .scopes = "nvjpeg culj92"},
    {.name = "cuQuantum",
     .files = "custatevec cutensornet cudensitymat custabilizer cupauliprop",
     .scopes = "custatevec cusvex"},
    {.name = "TensorRT",
     .files = "nvinfer nvinfer_builder_resource* nvinfer_dispatch nvinfer_lean nvinfer_plugin "
              "nvinfer_vc_plugin tensorrt_rtx",
     .symbols = "__myl_* trt_ampere_* trt_turing_* trt_volta_*"},
    {.name = "nvCOMP", .files = "nvcomp"},
    {.name = "nvTIFF", .files = "nvtiff"},
};

constexpr std::string_view kDigits = "0123456789";

bool matches(std::string_view pattern, std::string_view text) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while ((star = pattern.find('*')) != std::string_view::npos) {
    const std::size_t at = text.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + star);
    pattern.remove_prefix(star + 1);
  }
  return text.ends_with(pattern);
}

template <class Test>
bool any_pattern(std::string_view list, const Test& test) {
  while (!list.empty()) {
    const std::string_view pattern = list.substr(0, list.find(' '));
    if (test(pattern)) return true;
    list.remove_prefix(std::min(pattern.size() + 1, list.size()));
  }
  return false;
}

bool matches_any(std::string_view list, std::string_view text) {
  return any_pattern(list, [&](std::string_view pattern) { return matches(pattern, text); });
}

template <class Test>
std::optional<std::string_view> first_library(const Test& test) {
  const auto* found = std::ranges::find_if(kClosedLibraries, test);
  return found == std::end(kClosedLibraries) ? std::nullopt : std::optional(found->name);
}

// Returns the identifier of a mangled name that `text` starts with, such as "abc" for "3abcEv", or no text.
std::string_view leading_identifier(std::string_view text) {
  std::size_t length = 0;
  const char* start = std::from_chars(text.data(), text.data() + text.size(), length).ptr;
  text.remove_prefix(static_cast<std::size_t>(start - text.data()));
  return length <= text.size() ? text.substr(0, length) : "";
}

std::string_view outermost_name(std::string_view symbol) {
  return leading_identifier(symbol.substr(std::min(symbol.find_first_not_of("NL", 2), symbol.size())));
}

bool has_identifier(std::string_view symbol, std::string_view pattern) {
  constexpr std::size_t kMostDigits = 3;
  const std::string_view start = pattern.substr(0, pattern.find('*'));
  for (std::size_t at = symbol.find(start); at != std::string_view::npos; at = symbol.find(start, at + 1)) {
    // The identifier before this one may end in digits, so each reading of the length is tried.
    for (std::size_t digits = 1; digits <= std::min(at, kMostDigits); ++digits) {
      if (kDigits.find(symbol[at - digits]) == std::string_view::npos) break;
      if (matches(pattern, leading_identifier(symbol.substr(at - digits)))) return true;
    }
  }
  return false;
}

// Returns "cublaslt" for libcublasLt.so.13, libcublasLt-1a2b3c4d.so.13 (as Python wheels rename it),
// cublasLt64_13.dll and libcublasLt_static.a. Returns no text for a file that is no library, such as the
// Python extension cublas.cpython-311-x86_64-linux-gnu.so.
std::string library_stem(std::string_view path) {
  std::string name(path.substr(path.find_last_of("/\\") + 1));
  std::ranges::transform(name, name.begin(),
                         [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; });
  if (matches("lib*.so*", name) || matches("lib*.a", name)) {
    name.erase(0, 3);
  } else if (!name.ends_with(".dll") && !name.ends_with(".lib")) {
    return "";
  }
  name.resize(std::min(name.find_first_of(".-"), name.find("_static")));
  name.resize(name.find_last_not_of("0123456789_") + 1);
  return name;
}

}  // namespace

std::optional<std::string_view> closed_library_of_file(std::string_view path) {
  const std::string stem = library_stem(path);
  return first_library([&](const ClosedLibrary& each) { return matches_any(each.files, stem); });
}

std::optional<std::string_view> closed_library_of_kernel(std::string_view symbol) {
  // With -rdc, nvcc puts a prefix before the symbol of a static kernel.
  if (matches("__nv_static_*__Z*", symbol)) symbol.remove_prefix(symbol.find("__Z") + 1);
  if (!symbol.starts_with("_Z"))
    return first_library([&](const ClosedLibrary& each) { return matches_any(each.symbols, symbol); });
  const auto is_in_symbol = [&](std::string_view pattern) { return has_identifier(symbol, pattern); };
  return first_library([&](const ClosedLibrary& each) {
    return matches_any(each.scopes, outermost_name(symbol)) || any_pattern(each.identifiers, is_in_symbol);
  });
}

slicing::Refusal closed_library_refusal(std::string_view library) {
  return {
      slicing::codes::kClosedLibrary,
      fmt::format("it is part of {}, and longhaul does not modify NVIDIA's libraries", library),
      "give each call of the library a smaller batch or problem, or lift the limit with `longhaul watchdog`"};
}

}  // namespace longhaul::image
