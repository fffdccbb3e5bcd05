#include "rewrite/cost/derive.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/analysis/loops.h"
#include "rewrite/cost/loop_passes.h"
#include "rewrite/cost/register_terms.h"

namespace longhaul::rewrite {
namespace {

// These limits keep the derivation within about a tenth of a second. A function counts at each of its calls.
constexpr std::size_t kMostInstructions = 200'000;
constexpr std::size_t kMostStateCells = 4'000'000;
constexpr std::size_t kMostTerms = 200'000;

// A Derivation holds what the walks over all functions share.
struct Derivation {
  std::uint32_t add_region(std::uint32_t parent, TermId times) {
    formula.regions.push_back({parent, times});
    return static_cast<std::uint32_t>(formula.regions.size() - 1);
  }
  void add_endless_region(std::uint32_t parent) { add_region(parent, graph.add({})); }
  bool is_too_large() const {
    return instructions > kMostInstructions || state_cells > kMostStateCells || graph.size() > kMostTerms;
  }

  const ptx::Module& module;
  TermGraph graph;
  CostFormula formula;
  std::vector<const Function*> call_stack;
  std::size_t instructions = 0;
  std::size_t state_cells = 0;
};

void add_function(Derivation& whole, const Function& function, std::uint32_t region);

class FunctionWalk {
 public:
  // The function runs once in each pass of `region`.
  FunctionWalk(Derivation& whole, const Function& function, std::uint32_t region)
      : whole_(whole),
        graph_(whole.graph),
        function_(function),
        region_(region),
        flow_(function),
        forest_(flow_),
        dominators_(flow_),
        registers_(function, whole.graph),
        after_(flow_.size()),
        reached_(flow_.size()),
        loops_(forest_.loops().size()) {}

  void run() {
    const auto is_irreducible = [](const Loop& loop) { return loop.headers.size() != 1; };
    if (forest_.too_deep() || std::ranges::any_of(forest_.loops(), is_irreducible))
      return whole_.add_endless_region(region_);
    whole_.state_cells += flow_.size() * registers_.followed().size();
    for (const BlockId block : flow_.order()) {
      if (!whole_.is_too_large()) visit(block);
    }
    for (LoopId loop = 0; loop < loops_.size() && !whole_.is_too_large(); ++loop) solve(loop);
  }

 private:
  using State = RegisterTerms::State;

  struct OpenLoop {
    std::uint32_t region = 0;
    LoopTerms terms;
    std::vector<std::uint32_t> places;  // These are the places in a State of the carried values.
  };

  // A Condition says that a predicate has this outcome.
  using Condition = std::pair<TermId, bool>;

  // Returns what sends a thread from one block to the other, unless every thread may go there.
  std::optional<Condition> condition_of(BlockId from, BlockId to) {
    const ptx::Block& block = function_.blocks[from];
    const Instruction& branch = block.code[terminator_index(block)];
    if (!branch.guard || flow_.successors(from).size() != 2) return std::nullopt;
    return Condition(registers_.at(after_[from], registers_.place_of(branch.guard->predicate)),
                     (branch.operands[0].id == to) != branch.guard->negated);
  }

  // Returns the state in which threads come to `block` from any of `sources`.
  State arriving(const std::vector<BlockId>& sources, BlockId block) {
    State merged(registers_.followed().size(), kNone);
    for (const BlockId source : sources) {
      const auto condition = condition_of(source, block);
      State state = after_[source];
      if (condition) registers_.assume(condition->first, condition->second, state);
      if (source != sources.front()) registers_.merge(merged, state);
      merged = std::move(state);
    }
    return merged;
  }

  // Returns a predicate that may hold if any thread can reach the block.
  TermId reach(const std::vector<BlockId>& sources, BlockId block) {
    if (sources.empty()) return graph_.constant(1);
    const TermId above = reached_[dominators_.immediate(block)];
    const auto condition = sources.size() == 1 ? condition_of(sources[0], block) : std::nullopt;
    if (!condition) return above;
    const auto& [predicate, outcome] = *condition;
    return graph_.compute("and", {"pred"},
                          {above, outcome ? predicate : graph_.compute("not", {"pred"}, {predicate})});
  }

  std::uint32_t region_of(LoopId loop) const { return loop == kNone ? region_ : loops_[loop].region; }

  void visit(BlockId block) {
    const LoopId loop = forest_.innermost(block);
    std::vector<BlockId> sources = flow_.predecessors(block);
    if (forest_.is_header(block))
      std::erase_if(sources, [&](BlockId source) { return forest_.contains(loop, source); });
    State state = arriving(sources, block);
    reached_[block] = reach(sources, block);
    if (forest_.is_header(block)) open(loop, block, state);
    for (const Instruction& instruction : function_.blocks[block].code) {
      registers_.execute(instruction, state);
      count(instruction, block);
    }
    after_[block] = std::move(state);
  }

  void count(const Instruction& instruction, BlockId block) {
    const std::uint32_t region = region_of(forest_.innermost(block));
    const std::optional<Work> work = work_of(instruction);
    if (work) whole_.formula.regions[region].work.add(*work);
    if (work && instruction.opcode != "call") return;
    const std::uint32_t inside = whole_.add_region(region, reached_[block]);
    const Function* callee = work && instruction.operands[1].is(Operand::Kind::Symbol)
                                 ? whole_.module.function(instruction.operands[1].name)
                                 : nullptr;
    // A failed assertion ends the launch.
    if (callee && callee->name == "__assertfail") return;
    callee ? add_function(whole_, *callee, inside) : whole_.add_endless_region(inside);
  }

  // Gives each register that the loop writes an unknown term, which solve() may resolve.
  void open(LoopId loop, BlockId header, State& state) {
    OpenLoop& opened = loops_[loop];
    opened.region =
        whole_.add_region(whole_.add_region(region_of(forest_[loop].parent), reached_[header]), 0);
    std::vector<bool> is_written(state.size());
    for (const BlockId block : forest_[loop].blocks) {
      whole_.state_cells += function_.blocks[block].code.size();
      for (const Instruction& instruction : function_.blocks[block].code) {
        ptx::for_each_written(instruction, ptx::semantics_of(instruction), [&](RegisterId id) {
          if (registers_.place_of(id) != kNone) is_written[registers_.place_of(id)] = true;
        });
      }
    }
    std::ranges::copy_if(state, std::back_inserter(opened.terms.narrowed), [&](TermId term) {
      return term != kNone && graph_[term].kind == Term::Kind::Narrowed;
    });
    opened.terms.first = graph_.size();
    for (std::uint32_t place = 0; place < state.size(); ++place) {
      if (!is_written[place] || state[place] == kNone) continue;
      const Carried carried = {.type = function_.registers[registers_.followed()[place]],
                               .on_entry = state[place],
                               .at_header = graph_.add_varying()};
      opened.terms.carried.push_back(carried);
      opened.places.push_back(place);
      state[place] = carried.at_header;
    }
  }

  void solve(LoopId loop) {
    OpenLoop& opened = loops_[loop];
    const BlockId header = forest_[loop].headers[0];
    const std::vector<BlockId> latches = latches_of(flow_, forest_, loop, header);
    State back = arriving(latches, header);
    for (std::size_t i = 0; i < opened.places.size(); ++i)
      opened.terms.carried[i].at_latch = registers_.at(back, opened.places[i]);

    const auto is_inside = [&](BlockId block) { return forest_.contains(loop, block); };
    for (const BlockId block : forest_[loop].blocks) {
      const std::vector<BlockId>& next = flow_.successors(block);
      if (forest_.innermost(block) != loop || std::ranges::all_of(next, is_inside) ||
          !std::ranges::all_of(latches, [&](BlockId latch) { return dominators_.dominates(block, latch); }))
        continue;
      if (const auto condition = condition_of(block, *std::ranges::find_if(next, is_inside))) {
        for (const Fact& fact : graph_.facts_of(condition->first, condition->second))
          opened.terms.tests.push_back(fact);
      }
    }
    whole_.formula.regions[opened.region].times = solve_loop(graph_, opened.terms);
  }

  Derivation& whole_;
  TermGraph& graph_;
  const Function& function_;
  std::uint32_t region_;
  FlowGraph flow_;
  LoopForest forest_;
  Dominators dominators_;
  RegisterTerms registers_;
  std::vector<State> after_;  // This has the state at the end of each block.
  std::vector<TermId> reached_;
  std::vector<OpenLoop> loops_;
};

void add_function(Derivation& whole, const Function& function, std::uint32_t region) {
  constexpr std::size_t kDeepestCall = 32;
  std::vector<const Function*>& stack = whole.call_stack;
  if (!whole.is_too_large()) {
    for (const ptx::Block& block : function.blocks) whole.instructions += block.code.size();
  }
  if (!function.is_defined() || stack.size() > kDeepestCall || std::ranges::count(stack, &function) > 0 ||
      whole.is_too_large())
    return whole.add_endless_region(region);
  stack.push_back(&function);
  FunctionWalk(whole, function, region).run();
  stack.pop_back();
}

}  // namespace

std::optional<CostFormula> derive_cost(const ptx::Module& extracted) {
  const Function& kernel = extracted.functions.back();
  Derivation whole = {.module = extracted};
  add_function(whole, kernel, whole.add_region(0, whole.graph.constant(1)));
  if (whole.is_too_large()) return std::nullopt;
  whole.graph.finish(whole.formula);
  return std::move(whole.formula);
}

}  // namespace longhaul::rewrite
