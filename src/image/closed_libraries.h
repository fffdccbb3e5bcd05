// Recognises the code of NVIDIA's closed libraries, whose licence restricts modifying them. A shared library
// is known by its file's name. A library that is linked statically is known only by the names of its kernels.
#pragma once

#include <optional>
#include <string_view>

#include "slicing/refusal.h"

namespace longhaul::image {

// Returns "cuBLAS" for libcublas.so.13, cublas64_13.dll or libcublas_static.a. `path` may have folders.
std::optional<std::string_view> closed_library_of_file(std::string_view path);

// Returns the library whose kernel has this symbol. A name that other code could well have, such as
// `copy_kernel` or that of a kernel of CUB, gives nothing.
std::optional<std::string_view> closed_library_of_kernel(std::string_view symbol);

// Returns the refusal for a kernel of that library.
slicing::Refusal closed_library_refusal(std::string_view library);

}  // namespace longhaul::image
