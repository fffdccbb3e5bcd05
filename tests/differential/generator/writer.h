#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace longhaul::differential {

// An operand as it is spelled.
struct Term {
  // NOLINTBEGIN(google-explicit-constructor): lets a braced list mix names and numbers
  Term(std::string spelling) : text(std::move(spelling)) {}
  Term(const char* spelling) : text(spelling) {}
  Term(std::integral auto number) : text(std::to_string(number)) {}
  // NOLINTEND(google-explicit-constructor)

  std::string text;
};

// Braces fix the order of evaluation, so operands may draw random numbers and write instructions.
using Terms = std::initializer_list<Term>;

// `[base+offset]`.
std::string at(const std::string& base, unsigned offset = 0);

// The text of one function's body. It bypasses the IR, so that the parser is under test too.
class Writer {
 public:
  std::string new_register(std::string_view type);
  std::string new_name(std::string_view stem);
  void declare(std::string_view declaration);

  void line(std::string_view text);
  void place(const std::string& label);
  void emit(std::string_view opcode, Terms operands);
  // `guard` is "%p" or "!%p".
  void emit_if(const std::string& guard, std::string_view opcode, Terms operands);

  // Each writes to a new register and returns it. compute() takes the type from the opcode's last suffix.
  std::string compute(std::string_view opcode, Terms sources);
  std::string compute_as(std::string_view type, std::string_view opcode, Terms sources);
  std::string test(std::string_view comparison, Terms sources);

  std::string body() const { return "{\n" + declarations_ + code_ + "}\n"; }

 private:
  std::string declarations_;
  std::string code_;
  unsigned names_ = 0;
};

}  // namespace longhaul::differential
