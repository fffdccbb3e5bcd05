#include "rewrite/resume/resume.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <ranges>

#include "rewrite/analysis/loops.h"
#include "rewrite/ir/edit.h"

namespace longhaul::rewrite {
namespace {

// The way back is planned by recursion, one level for each waypoint.
constexpr std::uint32_t kMostNestedWaypoints = 1000;

RegisterSet difference(const RegisterSet& a, const RegisterSet& b) {
  RegisterSet result;
  std::ranges::set_difference(a, b, std::back_inserter(result));
  return result;
}

RegisterSet merged(const RegisterSet& a, const RegisterSet& b) {
  RegisterSet result;
  std::ranges::set_union(a, b, std::back_inserter(result));
  return result;
}

// A Step of the way back leads to a waypoint, which tests the resume word again, or to a safepoint.
struct Step {
  BlockId target = 0;
  std::uint32_t site = kNone;
  RegisterSet restored;
  RegisterSet unset;  // These are live at the waypoint, but are restored further in, if at all.
  std::uint32_t first_word = 0;
  std::vector<Step> inside;
};

class Resumer {
 public:
  Resumer(SlicedKernel& kernel, SavedState state, const Waypoints& waypoints, const RegisterSet& recomputed,
          const std::vector<bool>& uniform_registers)
      : kernel_(kernel),
        state_(std::move(state)),
        waypoints_(waypoints),
        recomputed_(recomputed),
        uniform_registers_(uniform_registers),
        saved_(kernel.sites.size()),
        graph_(kernel.function),
        forest_(graph_),
        liveness_(kernel.function, graph_),
        dominators_(graph_),
        branch_waypoint_(graph_.size(), kNone) {}

  OrRefusal<Saves> run() {
    find_branch_waypoints();
    if (group_sites() > kMostNestedWaypoints) {
      return tl::unexpected(Refusal{
          codes::kTooLarge, fmt::format("its branches and loops nest over {} deep", kMostNestedWaypoints),
          "split the kernel", kernel_.function.line});
    }
    const std::vector<Step> steps = plan(kernel_.top, {}, 0);
    state_.set_register_words(most_words_);
    // A loop's header may be where its own poll resumes, so headers keep their ids and their code moves.
    add_dispatch({kernel_.top, terminator_index(kernel_.function.blocks[kernel_.top])}, steps);
    return Saves{state_, saved_};
  }

 private:
  // Returns true if `block`, which `waypoint` dominates, is not yet past all of that waypoint's meeting
  // points.
  bool is_behind(BlockId waypoint, BlockId block) const {
    const BlockId meeting = waypoints_.at(waypoint);
    const LoopId loop = forest_.innermost(waypoint);
    return (loop == kNone || forest_.contains(loop, block)) &&
           (meeting == block || !dominators_.dominates(meeting, block));
  }

  void find_branch_waypoints() {
    for (const BlockId block : graph_.order()) {
      BlockId waypoint = dominators_.immediate(block);
      if (waypoint != kNone && !waypoints_.contains(waypoint)) waypoint = branch_waypoint_[waypoint];
      while (waypoint != kNone && !is_behind(waypoint, block)) waypoint = branch_waypoint_[waypoint];
      branch_waypoint_[block] = waypoint;
    }
  }

  // Returns the last waypoint on the way to `target`. A loop's header is reached from outside that loop.
  BlockId waypoint_before(BlockId target) const {
    LoopId loop = forest_.innermost(target);
    if (forest_.is_header(target)) loop = forest_[loop].parent;
    const BlockId waypoint = branch_waypoint_[target];
    if (waypoint != kNone && forest_.innermost(waypoint) == loop) return waypoint;
    return loop == kNone ? kernel_.top : forest_[loop].headers[0];
  }

  // Returns the most waypoints that lie on one way back.
  std::uint32_t group_sites() {
    std::vector<std::uint32_t> depths(graph_.size(), kNone);
    depths[kernel_.top] = 0;
    std::uint32_t deepest = 0;
    for (std::uint32_t site = 0; site < kernel_.sites.size(); ++site) {
      BlockId waypoint = waypoint_before(kernel_.sites[site].resume);
      sites_behind_[waypoint].push_back(site);
      std::vector<BlockId> new_waypoints;
      while (depths[waypoint] == kNone) {
        const BlockId outer = waypoint_before(waypoint);
        waypoints_behind_[outer].push_back(new_waypoints.emplace_back(waypoint));
        waypoint = outer;
      }
      std::uint32_t depth = depths[waypoint];
      for (const BlockId inner : new_waypoints | std::views::reverse) depths[inner] = ++depth;
      deepest = std::max(deepest, depth);
    }
    return deepest;
  }

  RegisterSet needed_at(BlockId block, const RegisterSet& restored) const {
    RegisterSet needed = difference(difference(liveness_.on_entry(block), recomputed_), restored);
    std::erase_if(needed, [&](RegisterId id) { return kernel_.frame.holds(id); });
    return needed;
  }

  Type type_of(RegisterId id) const { return id == kCarryFlag ? Type::B32 : kernel_.function.registers[id]; }

  std::uint32_t words_for(const RegisterSet& registers) const {
    std::uint32_t words = 0;
    for (const RegisterId id : registers) words += words_in(type_of(id));
    return words;
  }

  std::vector<Step> plan(BlockId waypoint, const RegisterSet& restored, std::uint32_t first_word) {
    std::vector<Step> steps;
    for (const std::uint32_t index : sites_behind_[waypoint]) {
      const Site& site = kernel_.sites[index];
      steps.push_back({.target = site.resume,
                       .site = index,
                       .restored = needed_at(site.resume, restored),
                       .first_word = first_word});
      saved_[index].register_words = first_word + words_for(steps.back().restored);
      most_words_ = std::max(most_words_, saved_[index].register_words);
    }
    for (const BlockId inner : waypoints_behind_[waypoint]) {
      Step step = {.target = inner, .first_word = first_word};
      const RegisterSet needed = needed_at(step.target, restored);
      if (forest_.is_header(inner))
        step.restored =
            difference(needed, written_in(kernel_.function, forest_[forest_.innermost(inner)].blocks));
      step.unset = difference(needed, step.restored);
      step.inside = plan(inner, merged(restored, step.restored), first_word + words_for(step.restored));
      steps.push_back(std::move(step));
    }
    std::ranges::stable_sort(steps, {}, [&](const Step& step) { return graph_.rank(step.target); });
    return steps;
  }

  // Safepoints are numbered in the order of the walk, so that each waypoint's are a range, and a hold comes
  // after all that lead to it.
  void add_dispatch(Position where, const std::vector<Step>& steps) {
    const BlockId onward = split_off(kernel_.function, where);
    Builder build(kernel_.function, where.block);
    const Value& word = state_.mode().whole_warps ? kernel_.frame.warp_word : kernel_.frame.resume_word;
    const BlockId dispatch = build.new_block();
    build.jump_if(build.compare("ne", word, 0), dispatch);
    // Clearing the words tells ptxas that it need not keep them in registers.
    clear_words(build);
    build.jump(where.block == kernel_.top && kernel_.fresh_body != kNone ? kernel_.fresh_body : onward);

    std::vector<Case> cases;
    for (const Step& step : steps) {
      cases.push_back({(numbered_ + 1) << protocol::kRowBits, add_landing(step)});
      way_.push_back(&step);
      if (step.site == kNone) {
        add_dispatch({step.target, 0}, step.inside);
      } else {
        const Site& site = kernel_.sites[step.site];
        saved_[step.site].number = ++numbered_;
        add_save(site.suspend, numbered_);
        if (site.fresh_suspend != kNone) add_save(site.fresh_suspend, numbered_);
      }
      way_.pop_back();
    }
    build.move_to(dispatch);
    switch_on(build, word, cases);
  }

  void clear_words(Builder& build) const {
    build.assign(kernel_.frame.resume_word, 0);
    if (state_.mode().whole_warps) build.assign(kernel_.frame.warp_word, 0);
  }

  void write_register(Builder& build, RegisterId id, const std::vector<Value>& words) const {
    if (id == kCarryFlag) {
      build.compute(Type::U32, "add", {"cc", "u32"}, {words[0], ~0U});
    } else {
      build.from_words(build.value_of(id), words);
    }
  }

  BlockId add_landing(const Step& step) {
    Builder build(kernel_.function);
    const Value row = state_.row_address(build, Transfer::Restore, kernel_.frame.resume_word);
    const Value warp_row = state_.mode().whole_warps
                               ? state_.row_address(build, Transfer::Restore, kernel_.frame.warp_word)
                               : row;
    // If these registers were left undefined, they would seem live all the way round every outer loop.
    for (const RegisterId id : step.unset)
      write_register(build, id, std::vector<Value>(words_in(type_of(id)), 0));
    std::uint32_t word = state_.common_words() + step.first_word;
    for (const RegisterId id : step.restored) {
      const bool uniform = id < uniform_registers_.size() && uniform_registers_[id];
      if (id != kCarryFlag && ptx::size_of(type_of(id)) == 4) {
        build.load_into(build.value_of(id), word_of(uniform ? warp_row : row, word++));
        continue;
      }
      std::vector<Value> words;
      while (words.size() < words_in(type_of(id)))
        words.push_back(build.load(Type::U32, word_of(uniform ? warp_row : row, word++)));
      write_register(build, id, words);
    }
    if (step.site != kNone) clear_words(build);
    if (step.site != kNone && kernel_.sites[step.site].is_hold)
      build.assign(kernel_.frame.resume_word, build.load(Type::U32, state_.excuse_in(row)));
    build.jump(step.target);
    return build.block();
  }

  void add_save(BlockId block, std::uint32_t number) {
    std::vector<Instruction> onward = std::exchange(kernel_.function.blocks[block].code, {});
    Builder build(kernel_.function, block);
    const Value index = build.atomic("add", kernel_.status(build, offsetof(protocol::Status, rows)), {1});
    build.trap_if(build.compare("ge", index, LONGHAUL_PARAMETER(kernel_, build, row_count)));
    const Value row = state_.row_address(build, Transfer::Save, index);
    std::uint32_t word = state_.common_words();
    build.assign(kernel_.report.digest, number);
    for (const Step* step : way_) {
      // What the outermost loop never writes cannot change while the thread is at this safepoint.
      const bool may_change = step != way_.front() || step->site != kNone;
      for (const RegisterId id : step->restored) {
        const Value value =
            id == kCarryFlag ? build.compute(Type::U32, "addc", {"u32"}, {0, 0}) : build.value_of(id);
        for (const Value& part : build.to_words(value)) {
          build.store(word_of(row, word++), part);
          if (may_change) add_to_digest(kernel_, build, part);
        }
      }
    }
    build.assign(kernel_.frame.resume_word, build.bit_or(index, number << protocol::kRowBits));
    for (Instruction& instruction : onward) build.append(std::move(instruction));
  }

  SlicedKernel& kernel_;
  SavedState state_;
  const Waypoints& waypoints_;
  const RegisterSet& recomputed_;
  const std::vector<bool>& uniform_registers_;
  std::vector<SavedSite> saved_;
  FlowGraph graph_;
  LoopForest forest_;
  Liveness liveness_;
  Dominators dominators_;
  // For each block, this holds the innermost of `waypoints_` around it.
  std::vector<BlockId> branch_waypoint_;
  std::unordered_map<BlockId, std::vector<std::uint32_t>> sites_behind_;
  std::unordered_map<BlockId, std::vector<BlockId>> waypoints_behind_;
  std::vector<const Step*> way_;
  std::uint32_t most_words_ = 0;
  std::uint32_t numbered_ = 0;
};

}  // namespace

OrRefusal<Saves> add_saves_and_restores(SlicedKernel& kernel, const SavedState& state,
                                        const Waypoints& waypoints, const RegisterSet& recomputed,
                                        const std::vector<bool>& uniform_registers) {
  if (kernel.sites.empty()) return Saves{state};
  return Resumer(kernel, state, waypoints, recomputed, uniform_registers).run();
}

}  // namespace longhaul::rewrite
