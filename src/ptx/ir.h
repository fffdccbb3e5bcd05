// PTX as plain values.
//
// The parser removes what is only spelling. Nested scopes are flattened, with every variable renamed to be
// unique in its function and distinct from every module-level name. Registers and labels are indices. A
// vector register becomes one scalar register for each component. Constant expressions are folded, and an
// `.alias` is replaced by the function it names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/types.h"

namespace longhaul::ptx {

using RegisterId = std::uint32_t;  // An index into Function::registers.
using BlockId = std::uint32_t;     // An index into Function::blocks.

struct Operand {
  enum class Kind : std::uint8_t {
    Register,  // `id`. `negated` for `!%p` or `-%r`; `name` is a selector such as "b0" or "h1", or empty.
    Special,   // `name`, with its component: "%tid.x", "%globaltimer_lo". WARP_SZ is the integer 32.
    Integer,   // `value`.
    Float32,   // `value` holds the bits of a 0f literal.
    Float64,   // `value` holds the bits of a 0d or decimal literal.
    Symbol,    // `name` plus `value` bytes: the address of a variable, parameter or function.
    Label,     // `id`.
    Address,   // `[elements[0] + value]`; texture and tensor forms, `[a, b, {x, y}]`, have more elements.
    Vector,    // `{elements...}`.
    Pair,      // `elements[0]|elements[1]`.
    List,      // `(elements...)` in a call; the Label targets of `brx.idx`.
    Sink,      // `_`.
  };

  Kind kind = Kind::Sink;
  bool negated = false;
  std::uint32_t id = 0;
  std::int64_t value = 0;
  std::string name;
  std::vector<Operand> elements;

  bool is(Kind wanted) const { return kind == wanted; }
  bool operator==(const Operand&) const = default;
};

struct Guard {
  RegisterId predicate = 0;
  bool negated = false;

  bool operator==(const Guard&) const = default;
};

// From the latest `.loc`; a line of 0 means none.
struct SourceLocation {
  std::uint32_t file = 0;
  std::uint32_t line = 0;
  std::uint32_t column = 0;

  bool operator==(const SourceLocation&) const = default;
};

// `ld.global.v2.u32` has the opcode "ld" and the modifiers "global", "v2" and "u32".
//
// - `call` always has the operands List of results, callee (Symbol or Register) and List of arguments. An
//   indirect call has a fourth: an Integer index into Function::prototypes, or a List of the Symbols it may
//   reach (from `.calltargets` or a call table).
// - `brx.idx` has the index and a List of Labels.
// - `.pragma "nounroll";` in a body is the opcode ".pragma", with each string, unquoted, as a modifier.
struct Instruction {
  std::string opcode;
  std::vector<std::string> modifiers;
  std::optional<Guard> guard;
  std::vector<Operand> operands;
  std::uint32_t line = 0;  // In the PTX text; 0 for an instruction that a pass made.
  SourceLocation source;
  SourceLocation outer_source;  // If it was inlined from another file, the call in the function's own file.

  bool has(std::string_view modifier) const;
};

// `bra`, `brx`, `ret`, `exit` or `trap`, guarded or not.
bool ends_block(const Instruction& instruction);

// As parsed, only a block's last instruction may end it, and control otherwise falls to the next block.
// Falling out of the last block returns. The printer accepts such instructions anywhere.
struct Block {
  std::vector<Instruction> code;
};

// An address inside an initialiser.
struct Relocation {
  std::uint64_t offset = 0;  // In bytes from the variable's start.
  std::string symbol;
  std::int64_t addend = 0;
  bool generic = false;              // `generic(symbol)`.
  std::optional<std::uint8_t> byte;  // `0xFF00(symbol)` stores only byte 1 of the address.
};

enum class Linkage : std::uint8_t { Internal, Visible, Extern, Weak, Common };

struct Variable {
  std::string name;
  Space space = Space::Global;
  Linkage linkage = Linkage::Internal;
  Type type = Type::B8;
  std::uint32_t vector_width = 1;
  std::uint32_t alignment = 0;          // 0 when left to the type.
  std::optional<std::uint64_t> length;  // Of an array, all dimensions multiplied; 0 for `name[]`.
  bool managed = false;
  std::string pointer_attribute;  // A kernel parameter's ".ptr .global .align 16", or empty.

  std::vector<std::uint8_t> initial_bytes;  // Little-endian; whatever follows them is zero.
  std::vector<Relocation> relocations;

  // Space::Reg only, for a parameter or result that is passed in a register.
  RegisterId register_id = 0;
  std::uint32_t line = 0;

  std::uint64_t bytes() const;
  std::uint32_t effective_alignment() const;
};

struct Signature {
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  bool no_return = false;
  std::string convention;  // A prototype's " .abi_preserve 16", or empty.
};

// Between a function's parameters and its body: `.maxntid 256, 1, 1` is {"maxntid", {"256", "1", "1"}}.
struct Directive {
  std::string name;
  std::vector<std::string> arguments;  // As written; a string keeps its quotes.
};

// The text of a function that the parser could not read, or of another such statement of the module.
//
// Its Function has no signature, and one instruction, whose opcode is kUnreadableOpcode and whose operands
// are the module's symbols that the text names. A statement that is no function gets a made-up name.
struct Unreadable {
  std::uint32_t line = 0;
  std::string error;
  std::string before_name;        // This is empty if the statement is no function.
  std::string after_name;         // This ends before the body.
  std::vector<std::string> body;  // The instruction's operands stand between these pieces.
};
constexpr std::string_view kUnreadableOpcode = ".unreadable";

struct Function {
  std::string name;
  Linkage linkage = Linkage::Internal;
  bool is_kernel = false;
  Signature signature;
  std::vector<Directive> directives;
  std::uint32_t line = 0;

  std::vector<Type> registers;
  std::vector<Variable> variables;    // Local, shared, call parameters; rarely global or constant.
  std::vector<Signature> prototypes;  // From `.callprototype`.
  std::vector<Block> blocks;          // Empty when the function is only declared. The first is the entry.
  std::optional<Unreadable> unreadable;

  bool is_defined() const { return !blocks.empty(); }
  const Directive* directive(std::string_view wanted) const;
};

struct SourceFile {
  std::uint32_t index = 0;
  std::string path;
};

// Debug sections are dropped, and with them `debug` in the printed target.
struct Module {
  std::uint32_t version = 0;                // 90 for `.version 9.0`.
  std::string target;                       // "sm_90a".
  std::vector<std::string> target_options;  // "debug", "texmode_independent".
  std::uint32_t address_size = 64;
  std::vector<std::string> pragmas;
  std::vector<SourceFile> files;
  std::vector<Variable> variables;
  std::vector<Function> functions;  // One for each name, in order of definition; declarations are merged in.

  std::uint32_t sm() const;  // 90 for "sm_90a".
  const Function* function(std::string_view name) const;
  const Variable* variable(std::string_view name) const;
};

// Where a kernel's parameters lie in its parameter buffer.
struct ParameterLayout {
  std::vector<std::uint32_t> offsets;
  std::uint32_t bytes = 0;
};
ParameterLayout lay_out(const std::vector<Variable>& parameters);

// Calls `visit` on the operand and on everything nested in it.
template <class OperandType, class Visitor>
void for_each_operand(OperandType& operand, const Visitor& visit) {
  visit(operand);
  for (auto& element : operand.elements) for_each_operand(element, visit);
}

}  // namespace longhaul::ptx
