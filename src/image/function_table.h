// Reads what function pointers hold from the machine code of a whole-program module with several kernels.
//
// There a pointer is an offset into each kernel's constant bank 2, which holds the function's place in that
// kernel's code. ptxas numbers the entries in an order that any change to the module can upset, so nothing
// else can tell.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/result.h"

namespace longhaul::image {

// By function name. A function is left out unless exactly one entry points to it.
using FunctionTable = std::map<std::string, std::uint64_t, std::less<>>;

Result<FunctionTable> read_function_table(std::string_view cubin, std::string_view kernel);

}  // namespace longhaul::image
