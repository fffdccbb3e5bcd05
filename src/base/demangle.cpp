#include "base/demangle.h"

#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

#include <charconv>
#include <cstdlib>
#include <memory>

namespace longhaul {
namespace {

// With -rdc, nvcc writes a static kernel as "__nv_static_", a length, "_", that much of a file's id, "_" and
// its name.
std::string_view without_file_id(std::string_view symbol) {
  constexpr std::string_view kPrefix = "__nv_static_";
  if (!symbol.starts_with(kPrefix)) return symbol;
  std::size_t length = 0;
  const auto number = std::from_chars(symbol.data() + kPrefix.size(), symbol.data() + symbol.size(), length);
  const std::string_view rest = symbol.substr(static_cast<std::size_t>(number.ptr - symbol.data()));
  const bool fits = number.ec == std::errc() && rest.size() > 2 && length < rest.size() - 2;
  return fits && rest[0] == '_' && rest[length + 1] == '_' ? rest.substr(length + 2) : symbol;
}

// Replaces by "..." whatever stands inside more than `most` pairs of brackets.
std::string without_nesting_beyond(std::string_view name, int most) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  std::string kept;
  for (int depth = 0; !name.empty();) {
    const std::string_view piece = name.substr(0, name.starts_with(kAnonymous) ? kAnonymous.size() : 1);
    name.remove_prefix(piece.size());
    if (piece == ">" || piece == ")") --depth;
    if (depth <= most) kept += piece;
    if ((piece == "<" || piece == "(") && depth++ == most && !name.starts_with(')')) kept += "...";
  }
  return kept;
}

}  // namespace

std::string short_name(std::string_view symbol) {
  constexpr std::size_t kLongest = 100;
  constexpr int kDeepest = 4;
  std::string name = demangle(symbol);
  for (int most = kDeepest; most >= 0 && name.size() > kLongest; --most)
    name = without_nesting_beyond(name, most);
  return name;
}

std::string demangle(std::string_view symbol) {
  std::string name(without_file_id(symbol));
  // The demangler also reads bare types, and would turn a kernel named "f" into "float".
  if (!name.starts_with("_Z") || name.find('\0') != std::string::npos) return name;
#if __has_include(<cxxabi.h>)
  const auto release = [](char* text) { std::free(text); };
  const std::unique_ptr<char, decltype(release)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), release);
  if (demangled) return demangled.get();
#endif
  return name;
}

}  // namespace longhaul
