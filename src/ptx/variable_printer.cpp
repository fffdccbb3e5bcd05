#include "ptx/variable_printer.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ptx/instruction_printer.h"

namespace longhaul::ptx::syntax {
namespace {

void append_relocation(std::string& out, const Relocation& relocation) {
  if (relocation.byte) out.append("0xFF").append(2 * std::size_t{*relocation.byte}, '0').append("(");
  out += relocation.generic ? "generic(" + relocation.symbol + ")" : relocation.symbol;
  if (relocation.addend != 0) out.append("+").append(std::to_string(relocation.addend));
  if (relocation.byte) out += ')';
}

void append_element(std::string& out, const Variable& variable, std::uint64_t offset) {
  const std::vector<std::uint8_t>& bytes = variable.initial_bytes;
  std::uint64_t bits = 0;
  for (std::uint64_t i = std::min<std::uint64_t>(offset + size_of(variable.type), bytes.size()); i > offset;
       --i) {
    bits = bits << 8 | bytes[i - 1];
  }
  if (variable.type == Type::F32 || variable.type == Type::F64) {
    append_float(out, variable.type == Type::F32, bits);
  } else if (is_float(variable.type)) {
    append_float(out, true, bits);
  } else {
    out += std::to_string(bits);
  }
}

void append_initializer(std::string& out, const Variable& variable) {
  std::uint64_t end = variable.initial_bytes.size();
  std::unordered_map<std::uint64_t, const Relocation*> relocations;
  for (const Relocation& relocation : variable.relocations) {
    relocations[relocation.offset] = &relocation;
    end = std::max(end, relocation.offset + 1);
  }
  if (end == 0) return;

  const bool is_vector = variable.vector_width > 1;
  out += variable.length ? " = {" : " = ";
  for (std::uint64_t offset = 0; offset < end;) {
    if (offset > 0) out += ", ";
    if (is_vector) out += '{';
    for (std::uint32_t lane = 0; lane < variable.vector_width; ++lane, offset += size_of(variable.type)) {
      if (lane > 0) out += ", ";
      if (const auto found = relocations.find(offset); found != relocations.end()) {
        append_relocation(out, *found->second);
      } else {
        append_element(out, variable, offset);
      }
    }
    if (is_vector) out += '}';
  }
  if (variable.length) out += '}';
}

// Depth first, with its own stack: a linked list of variables can be of any length.
class VariablePrinter {
 public:
  VariablePrinter(std::string& out, const std::vector<Variable>& variables, std::string_view indent)
      : out_(out), variables_(variables), indent_(indent), states_(variables.size()) {
    for (std::size_t i = 0; i < variables.size(); ++i) indices_[variables[i].name] = i;
  }

  void print() {
    for (std::size_t root = 0; root < variables_.size(); ++root) {
      if (states_[root] == State::Unseen) enter(root);
      while (!stack_.empty()) step();
    }
  }

 private:
  enum class State : std::uint8_t { Unseen, Waiting, Declared };

  void enter(std::size_t index) {
    states_[index] = State::Waiting;
    stack_.emplace_back(index, 0);
  }

  void step() {
    const std::size_t index = stack_.back().first;
    const std::size_t next = stack_.back().second++;
    const Variable& variable = variables_[index];
    if (next == variable.relocations.size()) {
      declare(index, variable.linkage);
      append_initializer(out_, variable);
      out_ += ";\n";
      stack_.pop_back();
      return;
    }
    const auto named = indices_.find(variable.relocations[next].symbol);
    if (named == indices_.end()) return;
    if (states_[named->second] == State::Unseen) {
      enter(named->second);
    } else if (states_[named->second] == State::Waiting) {
      // Only a forward declaration can break a cycle.
      declare(named->second, Linkage::Extern);
      out_ += ";\n";
    }
  }

  void declare(std::size_t index, Linkage linkage) {
    out_.append(indent_).append(linkage_prefix(linkage));
    append_declarator(out_, variables_[index], variables_[index].name);
    states_[index] = State::Declared;
  }

  std::string& out_;
  const std::vector<Variable>& variables_;
  std::string_view indent_;
  std::vector<State> states_;
  std::unordered_map<std::string_view, std::size_t> indices_;
  std::vector<std::pair<std::size_t, std::size_t>> stack_;  // A variable, and its next relocation.
};

}  // namespace

std::string_view linkage_prefix(Linkage linkage) {
  switch (linkage) {
    case Linkage::Visible:
      return ".visible ";
    case Linkage::Extern:
      return ".extern ";
    case Linkage::Weak:
      return ".weak ";
    case Linkage::Common:
      return ".common ";
    case Linkage::Internal:
      break;
  }
  return "";
}

void append_declarator(std::string& out, const Variable& variable, std::string_view name) {
  out.append(".").append(name_of(variable.space));
  if (variable.managed) out += " .attribute(.managed)";
  if (variable.alignment != 0) out.append(" .align ").append(std::to_string(variable.alignment));
  if (variable.vector_width > 1) out.append(" .v").append(std::to_string(variable.vector_width));
  out.append(" .").append(name_of(variable.type));
  if (!variable.pointer_attribute.empty()) out.append(" ").append(variable.pointer_attribute);
  out.append(" ").append(name);
  if (!variable.length) return;
  out.append("[").append(*variable.length == 0 ? "" : std::to_string(*variable.length)).append("]");
}

void append_variables(std::string& out, const std::vector<Variable>& variables, std::string_view indent) {
  VariablePrinter(out, variables, indent).print();
}

}  // namespace longhaul::ptx::syntax
