// Decides which device functions must become part of the kernel. inline_calls.h carries out the plan.
//
// A thread can suspend only in the kernel's own body, where there is no hardware call stack to save. So a
// function stays a call only if it is provably short, does not synchronise, exit or call through a pointer,
// and reads no special register that slicing changes, such as %ctaid. The same must hold for all that it
// calls.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "rewrite/bounds/costs.h"

namespace longhaul::rewrite {

enum class Treatment : std::uint8_t {
  Call,    // The function stays a call.
  Inline,  // The function is copied to each call site.
  // Call sites jump to a common copy in the kernel, because the function is recursive or more copies would be
  // too large.
  Subroutine,
};

struct FunctionPlan {
  Treatment treatment = Treatment::Call;
  // Functions of one recursion share this id. It is kNone if the function is not recursive.
  std::uint32_t cycle = kNone;
  std::optional<std::uint64_t> cost;  // The cost of a call (costs.h) is unset if no bound on it is known.
  std::uint64_t inlined_size = 0;
};

class CallPlan {
 public:
  // `extracted` must come from extract_kernel(), and its functions must be in normal form.
  CallPlan(const ptx::Module& extracted, std::uint64_t loop_budget);

  const FunctionPlan& of(const std::string& name) const { return plans_.at(name); }
  CalleeCost callee_cost() const;
  bool has_recursion() const;

 private:
  void plan(const Function& function, std::uint64_t loop_budget);

  std::unordered_map<std::string, FunctionPlan> plans_;
  std::unordered_map<std::string, std::uint64_t> call_sites_;
};

}  // namespace longhaul::rewrite
