#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace longhaul::ptx {

// clang-format off
enum class Type : std::uint8_t {
  Pred,
  B8, B16, B32, B64, B128,
  U8, U16, U32, U64,
  S8, S16, S32, S64,
  F16, F16x2, BF16, BF16x2, F32, F64,
  Texref, Samplerref, Surfref,
};
// clang-format on

enum class Space : std::uint8_t { Reg, Global, Const, Local, Shared, Param };

// Names carry no leading dot: "u32", "shared".
std::string_view name_of(Type type);
std::string_view name_of(Space space);
std::optional<Type> type_named(std::string_view name);

// In bytes. A predicate counts as one byte and an opaque reference as eight.
std::uint32_t size_of(Type type);
bool is_float(Type type);
bool is_signed(Type type);

}  // namespace longhaul::ptx
