// Finds strongly connected components by Tarjan's algorithm, without recursion. It serves both control-flow
// graphs and call graphs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace longhaul::rewrite {

struct Component {
  std::vector<std::uint32_t> nodes;
  bool cyclic = false;
};

// The finder keeps its tables between searches, so a search costs only the size of the subgraph that it
// covers.
class ComponentFinder {
 public:
  explicit ComponentFinder(std::size_t nodes) : number_(nodes), low_(nodes) {}

  // Returns the components among `nodes`, each after all those that it reaches. The search follows an edge
  // only if `follows` accepts its target, and every such target must be in `nodes`.
  template <class Successors, class Filter>
  std::vector<Component> find(const std::vector<std::uint32_t>& nodes, const Successors& successors,
                              const Filter& follows) {
    std::vector<Component> components;
    for (const std::uint32_t node : nodes) number_[node] = kUnseen;
    for (const std::uint32_t root : nodes) {
      if (number_[root] == kUnseen) enter(root);
      while (!path_.empty()) {
        Step& step = path_.back();
        const auto& targets = successors(step.node);
        if (step.next == targets.size()) {
          leave(components);
        } else if (const std::uint32_t target = targets[step.next++]; !follows(target)) {
          continue;
        } else if (number_[target] == kUnseen) {
          enter(target);
        } else {
          step.loops_to_itself = step.loops_to_itself || target == step.node;
          low_[step.node] = std::min(low_[step.node], number_[target]);
        }
      }
    }
    return components;
  }

 private:
  static constexpr std::uint32_t kUnseen = 0;
  static constexpr std::uint32_t kDone = ~0U;

  struct Step {
    std::uint32_t node = 0;
    std::size_t next = 0;
    bool loops_to_itself = false;
  };

  void enter(std::uint32_t node) {
    open_.push_back(node);
    number_[node] = low_[node] = static_cast<std::uint32_t>(open_.size());
    path_.push_back({node});
  }

  void leave(std::vector<Component>& components) {
    const Step step = path_.back();
    path_.pop_back();
    if (low_[step.node] != number_[step.node]) {
      low_[path_.back().node] = std::min(low_[path_.back().node], low_[step.node]);
      return;
    }
    const auto first = open_.begin() + number_[step.node] - 1;
    components.push_back({{first, open_.end()}, step.loops_to_itself || open_.end() - first > 1});
    open_.erase(first, open_.end());
    for (const std::uint32_t node : components.back().nodes) number_[node] = kDone;
  }

  // A node's number is kUnseen, kDone, or one more than its index in `open_`.
  std::vector<std::uint32_t> number_;
  std::vector<std::uint32_t> low_;
  std::vector<std::uint32_t> open_;
  std::vector<Step> path_;
};

}  // namespace longhaul::rewrite
