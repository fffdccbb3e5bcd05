#include "ptx/printer.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ptx/instruction_printer.h"
#include "ptx/string_literal.h"
#include "ptx/symbols.h"
#include "ptx/variable_printer.h"
#include "ptx/words.h"

namespace longhaul::ptx {
namespace syntax {
namespace {

using FileNumbers = std::unordered_set<std::uint32_t>;

std::size_t underscores_for(const Function& function) {
  std::size_t most = 0;
  for_each_own_variable(function, [&](const Variable& variable) {
    most = std::max(most, underscores_to_avoid(variable.name));
  });
  return most;
}

std::size_t underscores_for(const Module& module) {
  std::size_t most = 0;
  for (const Variable& variable : module.variables)
    most = std::max(most, underscores_to_avoid(variable.name));
  for (const Function& function : module.functions) {
    most = std::max({most, underscores_to_avoid(function.name), underscores_for(function)});
  }
  return most;
}

// With no spelling, as a prototype has them: on one line and nameless.
void append_parameters(std::string& out, const std::vector<Variable>& list, bool are_results,
                       const Spelling* spelling) {
  const bool one_line = are_results || spelling == nullptr;
  out += '(';
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (i > 0) out += one_line ? ", " : ",";
    if (!one_line) out += "\n\t";
    if (spelling == nullptr) {
      append_declarator(out, list[i], "_");
    } else {
      const bool in_register = list[i].space == Space::Reg;
      append_declarator(out, list[i], in_register ? spelling->parameter_name(are_results, i) : list[i].name);
    }
  }
  out += ')';
}

void append_signature(std::string& out, const Signature& signature, std::string_view name,
                      const Spelling* spelling) {
  if (!signature.results.empty()) {
    append_parameters(out, signature.results, true, spelling);
    out += ' ';
  }
  out += name;
  append_parameters(out, signature.parameters, false, spelling);
  if (signature.no_return) out += " .noreturn";
  out += signature.convention;
}

void append_directive(std::string& out, const Directive& directive) {
  out.append("\n.").append(directive.name);
  std::string_view separator = " ";
  for (const std::string& argument : directive.arguments) {
    out.append(separator).append(argument);
    separator = ", ";
  }
  if (directive.name == "pragma") out += ';';
}

bool forbids_unrolling(const Instruction& instruction) {
  return is_same_word(instruction.opcode, ".pragma") && instruction.has("nounroll");
}

class FunctionPrinter {
 public:
  FunctionPrinter(std::string& out, const Function& function, std::size_t underscores,
                  const FileNumbers& files)
      : out_(out), function_(function), spelling_(function, underscores), files_(files) {}

  void print_declaration() {
    print_head();
    for (const Directive& directive : function_.directives) {
      // These are part of the calling convention, so each declaration must repeat them.
      if (directive.name.starts_with("abi_")) append_directive(out_, directive);
    }
    out_ += ";\n";
  }

  void print_definition() {
    out_ += '\n';
    print_head();
    if (function_.unreadable) return print_unreadable_body();
    for (const Directive& directive : function_.directives) append_directive(out_, directive);
    out_ += "\n{\n";
    print_registers();
    append_variables(out_, function_.variables, "\t");
    for (std::size_t i = 0; i < function_.prototypes.size(); ++i) {
      out_.append("\t").append(spelling_.label("prototype", i)).append(": .callprototype ");
      append_signature(out_, function_.prototypes[i], "_ ", nullptr);
      out_ += ";\n";
    }
    const std::vector<bool> targets = branch_targets();
    for (std::size_t id = 0; id < function_.blocks.size(); ++id) {
      if (targets[id]) out_.append(spelling_.label("", id)).append(":\n");
      print_block(function_.blocks[id]);
    }
    out_ += "}\n";
  }

 private:
  void print_unreadable_body() {
    const std::vector<std::string>& pieces = function_.unreadable->body;
    const std::vector<Operand>& symbols = function_.blocks[0].code[0].operands;
    for (std::size_t i = 0; i < symbols.size(); ++i) out_.append(pieces[i]).append(symbols[i].name);
    out_.append(pieces.back()).append("\n");
  }

  void print_head() {
    if (const std::optional<Unreadable>& text = function_.unreadable) {
      if (text->before_name.empty()) return;
      out_.append(linkage_prefix(function_.linkage)).append(text->before_name);
      out_.append(function_.name).append(text->after_name);
      return;
    }
    out_.append(linkage_prefix(function_.linkage)).append(function_.is_kernel ? ".entry " : ".func ");
    append_signature(out_, function_.signature, function_.name, &spelling_);
  }

  void print_registers() {
    std::array<std::size_t, static_cast<std::size_t>(Type::Surfref) + 1> counts = {};
    for (std::size_t id = 0; id < function_.registers.size(); ++id)
      counts[static_cast<std::size_t>(function_.registers[id])] = id + 1;
    for (std::size_t index = 0; index < counts.size(); ++index) {
      const auto [type, count] = std::pair(static_cast<Type>(index), counts[index]);
      if (count == 0) continue;
      out_.append("\t.reg .").append(name_of(type)).append(" ").append(spelling_.register_prefix(type));
      out_.append("<").append(std::to_string(count)).append(">;\n");
    }
  }

  std::vector<bool> branch_targets() const {
    std::vector<bool> targets(function_.blocks.size());
    const auto mark = [&](const Operand& part) {
      if (part.is(Operand::Kind::Label) && part.id < targets.size()) targets[part.id] = true;
    };
    for (const Block& block : function_.blocks) {
      for (const Instruction& instruction : block.code) {
        for (const Operand& operand : instruction.operands) for_each_operand(operand, mark);
      }
    }
    return targets;
  }

  // ptxas heeds "nounroll" only ahead of the first instruction of a loop's header.
  void print_block(const Block& block) {
    for (const bool first_pass : {true, false}) {
      for (const Instruction& instruction : block.code) {
        if (forbids_unrolling(instruction) == first_pass) print_statement(instruction);
      }
    }
  }

  void print_statement(const Instruction& instruction) {
    if (!is_same_word(instruction.opcode, ".pragma")) print_location(instruction.source);
    std::string list_label;
    if (const Operand* list = target_list(instruction)) {
      list_label = spelling_.label("targets", target_lists_++);
      out_.append("\t").append(list_label);
      out_ += instruction.opcode == "call" ? ": .calltargets " : ": .branchtargets ";
      append_operands(out_, spelling_, list->elements);
      out_ += ";\n";
    }
    out_ += '\t';
    append_instruction(out_, spelling_, instruction, list_label);
    out_ += '\n';
  }

  void print_location(SourceLocation source) {
    if (source.line == 0 || !files_.contains(source.file)) source = {.file = source_.file};
    if (source == source_) return;
    source_ = source;
    out_.append("\t.loc ")
        .append(std::to_string(source.file))
        .append(" ")
        .append(std::to_string(source.line));
    out_.append(" ").append(std::to_string(source.column)).append("\n");
  }

  std::string& out_;
  const Function& function_;
  Spelling spelling_;
  const FileNumbers& files_;
  SourceLocation source_;
  std::size_t target_lists_ = 0;
};

void append_preamble(std::string& out, const Module& module) {
  out.append(".version ").append(std::to_string(module.version / 10));
  out.append(".").append(std::to_string(module.version % 10)).append("\n.target ").append(module.target);
  for (const std::string& option : module.target_options) {
    if (option != "debug") out.append(", ").append(option);
  }
  out.append("\n.address_size ").append(std::to_string(module.address_size)).append("\n\n");
  for (const std::string& pragma : module.pragmas) out.append(".pragma \"").append(pragma).append("\";\n");
  for (const SourceFile& file : module.files) {
    out.append(".file ").append(std::to_string(file.index)).append(" ");
    out.append(encode_string(file.path)).append("\n");
  }
}

std::unordered_set<std::string_view> used_names(const Module& module) {
  std::unordered_set<std::string_view> names;
  for (const Variable& variable : module.variables) {
    for (const Relocation& relocation : variable.relocations) names.insert(relocation.symbol);
  }
  for (const Function& function : module.functions) {
    for_each_symbol_use(function, [&](const std::string& name) { names.insert(name); });
  }
  return names;
}

}  // namespace
}  // namespace syntax

std::string print(const Module& module) {
  std::string out;
  syntax::append_preamble(out, module);
  syntax::FileNumbers files;
  for (const SourceFile& file : module.files) files.insert(file.index);
  const std::size_t underscores = syntax::underscores_for(module);

  const auto used = syntax::used_names(module);
  for (const Function& function : module.functions) {
    if (function.is_defined() && !used.contains(function.name)) continue;
    syntax::FunctionPrinter(out, function, underscores, files).print_declaration();
  }
  syntax::append_variables(out, module.variables, "");
  for (const Function& function : module.functions) {
    if (function.is_defined()) syntax::FunctionPrinter(out, function, underscores, files).print_definition();
  }
  return out;
}

std::string print(const Function& function, const Instruction& instruction) {
  std::string out;
  syntax::append_instruction(out, syntax::Spelling(function, syntax::underscores_for(function)), instruction);
  return out;
}

}  // namespace longhaul::ptx
