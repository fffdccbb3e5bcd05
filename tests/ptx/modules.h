#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "ptx/parser.h"

namespace longhaul::ptx {

inline std::string with_preamble(std::string_view items) {
  return ".version 8.0\n.target sm_90\n.address_size 64\n" + std::string(items);
}

inline Module parsed(std::string_view text) {
  Result<Module> module = parse(text);
  if (!module) throw std::runtime_error(module.error().message);
  return std::move(*module);
}

}  // namespace longhaul::ptx
