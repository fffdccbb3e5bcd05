#include "ptx/instructions.h"

#include <algorithm>
#include <array>
#include <initializer_list>

#include "ptx/words.h"

namespace longhaul::ptx {
namespace {

constexpr std::uint32_t kOnChipCost = 4;
constexpr std::uint32_t kLongArithmeticCost = 16;
constexpr std::uint32_t kMemoryCost = 64;
constexpr std::uint32_t kAtomicCost = 512;
constexpr std::uint32_t kSleepCost = 1 << 16;

// Takes the semantics that an opcode has in general, and adjusts them to its modifiers.
using Refinement = void (*)(const Instruction&, Semantics&);

struct OpcodeRow {
  Semantics semantics;
  Refinement refine = nullptr;
};

bool mentions(const Instruction& instruction, std::string_view part) {
  return std::any_of(instruction.modifiers.begin(), instruction.modifiers.end(),
                     [&](std::string_view modifier) {
                       return modifier.size() >= part.size() && modifier.find(part) != std::string::npos;
                     });
}

void refine_arithmetic(const Instruction& instruction, Semantics& semantics) {
  for (const std::string_view modifier : instruction.modifiers) {
    if (modifier == "cc") semantics.writes_carry = true;
    if (modifier == "f64") semantics.cost = kOnChipCost;
  }
  semantics.reads_carry = instruction.opcode.back() == 'c';
  if (semantics.writes_carry || semantics.reads_carry) semantics.pure = false;
}

void refine_memory(const Instruction& instruction, Semantics& semantics) {
  const bool shared = mentions(instruction, "shared");
  if (shared && mentions(instruction, "cluster")) semantics.feature = Feature::Cluster;
  if (shared) semantics.cost /= kMemoryCost / kOnChipCost;
  for (const std::string_view modifier : instruction.modifiers) {
    if (modifier == "async") semantics.feature = Feature::Mbarrier;
    if (modifier == "local") semantics.cost = kLongArithmeticCost;
    if (modifier.starts_with("param") || modifier == "const") semantics.cost = 2;
  }
}

void refine_address(const Instruction& instruction, Semantics& semantics) {
  if (mentions(instruction, "cluster")) semantics.feature = Feature::Cluster;
}

void refine_barrier(const Instruction& instruction, Semantics& semantics) {
  if (instruction.has("cluster")) {
    semantics.feature = Feature::Cluster;
  } else if (instruction.has("warp")) {
    semantics.synchronises = Synchronises::MaskedLanes;
  } else {
    semantics.writes_first_operand = instruction.has("red");
    const std::size_t uncounted_operands = instruction.has("red") ? 3 : 1;
    const bool counted = instruction.operands.size() > uncounted_operands;
    semantics.synchronises = counted ? Synchronises::CountedThreads : Synchronises::Block;
  }
}

void refine_exchange(const Instruction& instruction, Semantics& semantics) {
  semantics.synchronises = instruction.has("sync") ? Synchronises::MaskedLanes : Synchronises::ActiveLanes;
}

void refine_wmma(const Instruction& instruction, Semantics& semantics) {
  semantics.writes_first_operand = !instruction.has("store");
}

void refine_copy(const Instruction& instruction, Semantics& semantics) {
  if (mentions(instruction, "mbarrier")) semantics.feature = Feature::Mbarrier;
  if (instruction.has("bulk")) semantics.feature = Feature::BulkCopy;
}

// Every pass asks about every instruction, and a standard hash map took a seventh of the rewriter's time.
class OpcodeTable {
 public:
  const OpcodeRow& find(std::string_view opcode) const { return places_[place_of(opcode)].row; }
  void add(std::string_view opcode, const OpcodeRow& row) { places_[place_of(opcode)] = {opcode, row}; }

 private:
  struct Place {
    std::string_view opcode;
    OpcodeRow row;
  };

  // Its own, or a free one.
  std::size_t place_of(std::string_view opcode) const {
    std::size_t place = 0;
    for (const char letter : opcode) place = (place * 37) + static_cast<unsigned char>(letter);
    for (;; ++place) {
      const std::string_view found = places_[place % places_.size()].opcode;
      if (found.empty() || is_same_word(found, opcode)) return place % places_.size();
    }
  }

  std::array<Place, 512> places_;
};

void add_rows(OpcodeTable& table, std::initializer_list<std::string_view> opcodes, Semantics semantics,
              Refinement refine = nullptr) {
  semantics.known = true;
  for (const std::string_view opcode : opcodes) table.add(opcode, {semantics, refine});
}

void add_computation(OpcodeTable& table) {
  constexpr Semantics kPure = {.writes_first_operand = true, .pure = true};
  add_rows(table, {"add", "addc", "sub", "subc", "mul", "mad", "madc", "fma"}, kPure, refine_arithmetic);
  add_rows(table, {"abs",      "and", "bfe",  "bfi",  "bfind", "bmsk",  "brev",  "clz",  "cnot",
                   "copysign", "cvt", "dp2a", "dp4a", "lop3",  "mad24", "max",   "min",  "mov",
                   "mul24",    "neg", "not",  "or",   "popc",  "prmt",  "sad",   "selp", "set",
                   "setp",     "shf", "shl",  "shr",  "slct",  "szext", "testp", "xor"},
           kPure);
  add_rows(table, {"cvta", "isspacep"}, kPure, refine_address);
  add_rows(table, {"div", "rem", "rcp", "sqrt", "fns", "clmad"},
           {.writes_first_operand = true, .cost = kLongArithmeticCost});
  add_rows(table, {"rsqrt", "sin", "cos", "lg2", "ex2", "tanh", "createpolicy", "istypep"},
           {.writes_first_operand = true, .cost = kOnChipCost});
  add_rows(table, {"vadd",  "vsub",  "vabsdiff", "vmin",      "vmax",      "vshl",  "vshr",  "vmad",
                   "vset",  "vadd2", "vsub2",    "vavrg2",    "vabsdiff2", "vmin2", "vmax2", "vset2",
                   "vadd4", "vsub4", "vavrg4",   "vabsdiff4", "vmin4",     "vmax4", "vset4"},
           {.writes_first_operand = true, .cost = kOnChipCost});
}

void add_memory(OpcodeTable& table) {
  add_rows(table, {"ld", "ldu"}, {.writes_first_operand = true, .cost = kMemoryCost}, refine_memory);
  add_rows(table, {"st"}, {.cost = kMemoryCost}, refine_memory);
  add_rows(table, {"atom"}, {.writes_first_operand = true, .cost = kAtomicCost}, refine_memory);
  add_rows(table, {"red"}, {.cost = kAtomicCost}, refine_memory);
  add_rows(table, {"tex", "tld4", "txq", "suld", "suq"}, {.writes_first_operand = true, .cost = kMemoryCost});
  add_rows(table, {"sust", "prefetch", "prefetchu", "discard"}, {.cost = kMemoryCost});
  add_rows(table, {"applypriority"}, {.cost = kMemoryCost}, refine_copy);
  add_rows(table, {"sured", "membar", "fence"}, {.cost = kAtomicCost});
  add_rows(table, {"cp"}, {.feature = Feature::AsyncCopy, .cost = kMemoryCost}, refine_copy);
  add_rows(table, {"alloca", "stacksave"}, {.writes_first_operand = true, .feature = Feature::Stack});
  add_rows(table, {"stackrestore"}, {.feature = Feature::Stack});
}

void add_synchronisation(OpcodeTable& table) {
  add_rows(table, {"bar", "barrier"}, {.cost = kLongArithmeticCost}, refine_barrier);
  add_rows(table, {"shfl", "vote", "match", "redux", "elect", "activemask"},
           {.writes_first_operand = true, .cost = kOnChipCost}, refine_exchange);
  add_rows(table, {"mma", "wmma", "ldmatrix", "movmatrix"},
           {.writes_first_operand = true, .synchronises = Synchronises::WholeWarp, .cost = kMemoryCost},
           refine_wmma);
  add_rows(table, {"stmatrix"}, {.synchronises = Synchronises::WholeWarp, .cost = kMemoryCost});
  add_rows(table, {"mbarrier"}, {.feature = Feature::Mbarrier});
  add_rows(table, {"tensormap", "fabric"}, {.feature = Feature::BulkCopy});
  add_rows(table, {"wgmma", "setmaxnreg"}, {.feature = Feature::Warpgroup});
  add_rows(table, {"tcgen05"}, {.feature = Feature::TensorMemory});
  add_rows(table, {"mapa", "getctarank", "clusterlaunchcontrol"}, {.feature = Feature::Cluster});
}

OpcodeTable make_opcode_table() {
  OpcodeTable table;
  add_computation(table);
  add_memory(table);
  add_synchronisation(table);
  add_rows(table, {"bra", "brx", "ret", "exit", "trap", "brkpt", "pmevent", "griddepcontrol"}, {});
  add_rows(table, {".pragma"}, {.cost = 0});
  add_rows(table, {"call"}, {.writes_first_operand = true, .cost = kLongArithmeticCost});
  add_rows(table, {"nanosleep"}, {.cost = kSleepCost});
  return table;
}

}  // namespace

Semantics semantics_of(const Instruction& instruction) {
  static const auto* const table =
      new OpcodeTable(make_opcode_table());  // Launches may outlive static objects.
  const OpcodeRow& row = table->find(instruction.opcode);
  Semantics semantics = row.semantics;
  if (row.refine != nullptr) row.refine(instruction, semantics);
  return semantics;
}

SpecialRegister classify_special(std::string_view name) {
  const auto starts_with_any = [&](std::initializer_list<std::string_view> prefixes) {
    return std::any_of(prefixes.begin(), prefixes.end(),
                       [&](auto prefix) { return name.starts_with(prefix); });
  };
  if (starts_with_any(
          {"%tid.", "%ntid.", "%laneid", "%lanemask_", "%nwarpid", "%nsmid", "%total_smem_size"})) {
    return SpecialRegister::Stable;
  }
  if (starts_with_any({"%ctaid.", "%nctaid."}) || name == "%dynamic_smem_size" || name == "%envreg1" ||
      name == "%envreg2" || name == "%gridid") {
    return SpecialRegister::Launch;
  }
  if (name == "%reserved_smem_offset_1") return SpecialRegister::GroupScratch;
  if (name.starts_with("%clock")) return SpecialRegister::Cycles;
  if (starts_with_any({"%globaltimer", "%smid", "%warpid", "%pm", "%locality_domain_"}))
    return SpecialRegister::Varying;
  if (starts_with_any({"%cluster", "%ncluster", "%is_explicit_cluster", "%aggr_smem_size"})) {
    return SpecialRegister::Cluster;
  }
  return SpecialRegister::Unknown;
}

std::optional<Type> type_of(const Instruction& instruction) {
  for (std::size_t i = instruction.modifiers.size(); i-- > 0;) {
    if (const auto type = type_named(instruction.modifiers[i])) return type;
  }
  return std::nullopt;
}

}  // namespace longhaul::ptx
