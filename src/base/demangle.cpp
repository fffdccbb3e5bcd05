#include "base/demangle.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace longhaul {

std::string demangle(std::string_view symbol) {
  std::string name(symbol);
  // The demangler also reads bare types, and would turn a kernel named "f" into "float".
  if (!name.starts_with("_Z") || name.find('\0') != std::string::npos) return name;
  const auto release = [](char* text) { std::free(text); };
  const std::unique_ptr<char, decltype(release)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), release);
  return demangled ? std::string(demangled.get()) : name;
}

}  // namespace longhaul
