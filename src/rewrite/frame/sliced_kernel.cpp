#include "rewrite/frame/sliced_kernel.h"

#include <algorithm>

#include "rewrite/analysis/lane_effects.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// `activemask` needs this version. Every target that has `redux` already needs a version with that too.
constexpr std::uint32_t kLeastPtxVersion = 62;

}  // namespace

SlicedKernel::SlicedKernel(ptx::Module& companion)
    : module(companion), function(std::move(companion.functions.back())), order(function) {
  module.functions.pop_back();
}

void add_frame(SlicedKernel& kernel) {
  Function& function = kernel.function;
  kernel.module.version = std::max(kernel.module.version, kLeastPtxVersion);
  kernel.body = split_off(function, {0, 0});
  function.signature.parameters.push_back(
      byte_array("__longhaul_slice", Space::Param, sizeof(protocol::Parameters), 8));

  Builder build(function);
  // In a batch, the lanes of a warp meet here before they go on to the next block.
  const BlockId returned = build.block();
  for (ptx::Block& block : function.blocks) {
    if (!block.code.empty() && (block.code.back().opcode == "ret" || block.code.back().opcode == "exit")) {
      block.code.back() = {.opcode = "bra", .operands = {label_operand(returned)}};
    }
  }
  kernel.finish = build.new_block();
  build.jump(kernel.finish);
  Builder(function, kernel.finish).emit("ret", {}, {});
  kernel.top = build.new_block();
  Builder(function, kernel.top).jump(kernel.body);
  Builder(function, 0).jump(kernel.top);

  const auto word = [&] { return build.fresh(Type::U32); };
  kernel.frame = {
      word(), word(), word(), word(), word(), {word(), word(), word()}, word(), build.fresh(Type::U64)};
  kernel.report = {build.fresh(Type::F32), word(), word()};
}

BlockId SlicedKernel::add_site(std::string kind, BlockId resume, const Instruction& where) {
  sites.push_back({.kind = std::move(kind),
                   .resume = resume,
                   .line = where.line,
                   .source = where.source,
                   .outer_source = where.outer_source});
  Builder build(function);
  build.emit("exit", {}, {});
  return sites.back().suspend = build.block();
}

void SlicedKernel::add_poll(Builder& build, std::string kind, BlockId resume, const Instruction& where) {
  const BlockId suspend = add_site(std::move(kind), resume, where);
  sites.back().poll = build.block();
  build.branch(slice_is_over(build), suspend, resume);
}

std::string SlicedKernel::name_for_helper(std::string_view role) const {
  std::string name = "__longhaul_" + std::string(role) + "_" + function.name;
  // A `%` may only begin a name.
  std::ranges::replace(name, '%', '$');
  return name;
}

ptx::Variable SlicedKernel::add_cleared_shared(std::string name, std::uint32_t bytes) {
  const ptx::Variable& variable =
      module.variables.emplace_back(byte_array(std::move(name), Space::Shared, bytes, 8));
  const BlockId program = split_off(function, {body, 0});
  Builder build(function, body);
  for (std::uint32_t offset = 0; offset < bytes; offset += 8)
    build.store(at(variable, offset), Value(0).as(Type::U64));
  build.emit("bar", {"sync"}, {Value(0).operand});
  build.jump(program);
  return variable;
}

bool SlicedKernel::has_holds() const { return std::ranges::any_of(sites, &Site::is_hold); }

bool SlicedKernel::calls_may_wait() const {
  bool may_wait = false;
  for (const Function& callee : module.functions)
    for_each_instruction(callee, [&](const Instruction& each) { may_wait = may_wait || can_wait_on(each); });
  return may_wait;
}

Value SlicedKernel::parameter(Builder& build, Type type, std::size_t offset) const {
  return build.load(type, at(function.signature.parameters.back(), static_cast<std::int64_t>(offset)));
}

Place SlicedKernel::status(Builder& build, std::size_t offset) const {
  return at(Space::Global, LONGHAUL_PARAMETER(*this, build, status), static_cast<std::int64_t>(offset));
}

void SlicedKernel::change_work_counter(Builder& build, std::string_view operation,
                                       std::uint32_t operand) const {
  const Value high_word = static_cast<std::int64_t>(std::uint64_t{operand} << 32);
  build.reduce(operation, status(build, offsetof(protocol::Status, start)), high_word.as(Type::U64));
}

Value SlicedKernel::slice_is_over(Builder& build) const {
  const Value elapsed = build.sub(build.special("%globaltimer_lo"), frame.start);
  return build.compare("gt", elapsed, LONGHAUL_PARAMETER(*this, build, time_limit));
}

}  // namespace longhaul::rewrite
