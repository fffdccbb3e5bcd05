// What the parser refuses. Each limit is far above what compilers emit.
#pragma once

#include <cstddef>
#include <cstdint>

namespace longhaul::ptx {

constexpr std::size_t kMaxTextBytes = std::size_t{1} << 30;

// Of `{ }` scopes, of initialisers and of constant expressions.
constexpr std::uint32_t kMaxNesting = 256;

constexpr std::uint64_t kMaxGlobalVariableBytes = std::uint64_t{1} << 48;
constexpr std::uint64_t kMaxOtherVariableBytes = std::uint64_t{1} << 30;

// What a module may spell in short and the IR holds in full: the variables of `.local .b32 x<9>`, and the
// targets of each `brx.idx` and indirect call.
constexpr std::uint64_t kMaxExpandedItems = std::uint64_t{1} << 20;

}  // namespace longhaul::ptx
