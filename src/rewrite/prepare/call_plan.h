// Decides which functions must become part of the kernel.
//
// A thread can only suspend in the kernel's own body, where no hardware call stack has to be saved. A
// function stays a call if it is short, waits for nobody and does not ask which launch it is in.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "rewrite/bounds/costs.h"

namespace longhaul::rewrite {

enum class Treatment : std::uint8_t {
  Call,        // Left as it is.
  Inline,      // Copied to each call site.
  Subroutine,  // Copied once, and jumped to: it is recursive, or more copies would be too large.
};

struct FunctionPlan {
  Treatment treatment = Treatment::Call;
  std::uint32_t cycle = kNone;        // Shared by the functions that call each other, if it is recursive.
  std::optional<std::uint64_t> cost;  // Unless it may run for ever.
  std::uint64_t inlined_size = 0;
};

class CallPlan {
 public:
  // `extracted` is from extract_kernel(), with its functions in normal form.
  CallPlan(const ptx::Module& extracted, std::uint64_t loop_budget);

  const FunctionPlan& of(const std::string& name) const { return plans_.at(name); }
  CalleeCost callee_cost() const;

 private:
  void plan(const Function& function, std::uint64_t loop_budget);

  std::unordered_map<std::string, FunctionPlan> plans_;
  std::unordered_map<std::string, std::uint64_t> call_sites_;
};

}  // namespace longhaul::rewrite
