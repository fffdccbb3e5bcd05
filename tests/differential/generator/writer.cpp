#include "differential/generator/writer.h"

#include <fmt/core.h>

namespace longhaul::differential {
namespace {

std::string comma_separated(Terms terms) {
  std::string text;
  for (const Term& term : terms) text += (text.empty() ? "" : ", ") + term.text;
  return text;
}

}  // namespace

std::string at(const std::string& base, unsigned offset) {
  return offset == 0 ? fmt::format("[{}]", base) : fmt::format("[{}+{}]", base, offset);
}

std::string Writer::new_register(std::string_view type) {
  std::string name = new_name(type == "pred" ? "%p" : "%r");
  declare(fmt::format(".reg .{} {};", type, name));
  return name;
}

std::string Writer::new_name(std::string_view stem) { return fmt::format("{}{}", stem, names_++); }

void Writer::declare(std::string_view declaration) { declarations_ += fmt::format("  {}\n", declaration); }

void Writer::line(std::string_view text) { code_ += fmt::format("  {}\n", text); }

void Writer::place(const std::string& label) { code_ += label + ":\n"; }

void Writer::emit(std::string_view opcode, Terms operands) {
  line(fmt::format("{}{}{};", opcode, operands.size() == 0 ? "" : " ", comma_separated(operands)));
}

void Writer::emit_if(const std::string& guard, std::string_view opcode, Terms operands) {
  emit(fmt::format("@{} {}", guard, opcode), operands);
}

std::string Writer::compute(std::string_view opcode, Terms sources) {
  return compute_as(opcode.substr(opcode.rfind('.') + 1), opcode, sources);
}

std::string Writer::compute_as(std::string_view type, std::string_view opcode, Terms sources) {
  std::string result = new_register(type);
  emit(opcode, {result, comma_separated(sources)});
  return result;
}

std::string Writer::test(std::string_view comparison, Terms sources) {
  return compute_as("pred", fmt::format("setp.{}", comparison), sources);
}

}  // namespace longhaul::differential
