// Turns a function's instructions and labels into blocks. A label is seen throughout its `{ }` scope, also
// before its own line, so uses are resolved as each scope closes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/ir.h"
#include "ptx/lexer.h"

namespace longhaul::ptx::syntax {

class Labels {
 public:
  void open_scope() { scopes_.push_back({.first_unresolved = unresolved_.size()}); }
  void close_scope();

  // `position` counts the instructions before the label.
  void define(const Token& name, std::size_t position);

  // A Label operand that cut_into_blocks() completes.
  Operand use(std::string_view name, std::uint32_t line);

  // Once every scope has closed. A label that nothing uses starts no block.
  std::vector<Block> cut_into_blocks(std::vector<Instruction> code) const;

 private:
  struct Use {
    std::string name;
    std::uint32_t line = 0;
    std::size_t position = 0;
  };
  struct Scope {
    std::size_t first_unresolved = 0;
    std::unordered_map<std::string_view, std::size_t> positions;
  };

  std::vector<Scope> scopes_;
  std::vector<Use> uses_;
  std::vector<std::uint32_t> unresolved_;
};

}  // namespace longhaul::ptx::syntax
