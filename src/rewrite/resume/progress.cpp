#include "rewrite/resume/progress.h"

#include <algorithm>
#include <bit>
#include <map>

#include "rewrite/analysis/loop_counter.h"
#include "rewrite/frame/saved_state.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

constexpr std::uint32_t kDeepestProbe = 3;
constexpr std::size_t kMostProbes = 32;
// Each weighed loop takes one bit in each half of a word.
constexpr std::uint32_t kMostWeighed = 16;
constexpr std::size_t kMostConditions = 4;
constexpr std::size_t kMostDominatorsSearched = 64;
constexpr float kGuessedTrips = 16;

Value real(float number) {
  return {{.kind = Operand::Kind::Float32, .value = std::bit_cast<std::uint32_t>(number)}, Type::F32};
}

Value rounded(Builder& build, std::string_view opcode, std::initializer_list<Value> inputs) {
  return build.compute(Type::F32, opcode, {"rn", "f32"}, inputs);
}

Value quotient(Builder& build, const Value& a, const Value& b) {
  return build.compute(Type::F32, "div", {"approx", "ftz", "f32"}, {a, b});
}

// Returns the quotient, clamped to the range from 0 to 1 even if it is NaN.
Value share(Builder& build, const Value& part, const Value& whole) {
  return build.compute(Type::F32, "cvt", {"sat", "f32", "f32"}, {quotient(build, part, whole)});
}

class ProbeMaker {
 public:
  ProbeMaker(SlicedKernel& kernel, const Costs& costs)
      : kernel_(kernel),
        costs_(costs),
        forest_(costs.forest),
        values_(kernel.function, costs.graph),
        build_(kernel.function),
        probes_{.last = build_.block(), .overshoot = build_.fresh(Type::F32)},
        work_(build_.fresh(Type::F32)),
        neighbours_(build_.fresh(Type::U32)) {}

  ProgressProbes run() {
    for (LoopId loop = 0; loop < forest_.loops().size() && loops_.size() < kMostProbes; ++loop)
      consider(loop);
    if (loops_.empty()) return probes_;
    probes_.results = {kernel_.report.fraction.id(), kernel_.report.may_end_sooner.id(),
                       probes_.overshoot.id(), work_.id(), neighbours_.id()};
    std::ranges::sort(probes_.results);
    find_neighbours();
    for (auto& [id, loop] : loops_) add_probe(id, loop);
    // The copies are inserted from the last to the first, so that the positions stay valid.
    std::ranges::sort(kept_, std::greater(), [](const Kept& each) { return each.position.index; });
    for (const auto& [position, target, source] : kept_) {
      build_.move_to(position.block);
      build_.assign(target, source);
      std::vector<Instruction>& code = kernel_.function.blocks[position.block].code;
      std::rotate(code.begin() + static_cast<std::ptrdiff_t>(position.index), code.end() - 1, code.end());
    }
    return probes_;
  }

 private:
  struct ProbedLoop {
    LoopCounter counter;
    std::vector<Position> entries;
    bool recomputes_start = false;
    // A loop is *weighed*, and has a bit, if its trips can be recomputed outside it.
    std::uint32_t bit = 0;
    BlockId probe = 0;
  };
  struct Kept {
    Position position;
    Value target;
    Value source;
  };
  struct Count {
    Value stride;
    Value trips;
  };

  BlockId header(LoopId loop) const { return forest_[loop].headers[0]; }
  static Reading start_of(const ProbedLoop& loop) {
    return {register_operand(loop.counter.base), loop.entries[0]};
  }

  BlockId begin_block() {
    build_.move_to(probes_.blocks.emplace_back(build_.new_block()));
    return build_.block();
  }

  void consider(LoopId id) {
    const Loop& shape = forest_[id];
    if (costs_.of_loop[id].total || shape.headers.size() != 1 || shape.depth > kDeepestProbe) return;
    if (shape.parent != kNone && !loops_.contains(shape.parent)) return;
    auto counter = find_counter(kernel_.function, costs_.graph, forest_, values_, id);
    if (!counter) return;
    ProbedLoop loop = {.counter = std::move(*counter)};
    for (const BlockId source : costs_.graph.predecessors(header(id))) {
      if (!forest_.contains(id, source))
        loop.entries.push_back({source, terminator_index(kernel_.function.blocks[source])});
    }
    loop.recomputes_start = loop.entries.size() == 1 && values_.can_recompute(start_of(loop));
    if (shape.parent != kNone && (!loop.recomputes_start || loop.counter.bound_loaded)) return;

    const auto recomputable = [&](const Addend& each) { return values_.can_recompute(each.reading); };
    if (loop.recomputes_start && weighed_ < kMostWeighed && values_.can_recompute(loop.counter.bound) &&
        std::ranges::all_of(loop.counter.offset, recomputable) &&
        std::ranges::all_of(loop.counter.step, recomputable))
      loop.bit = 1U << weighed_++;
    loops_.emplace(id, std::move(loop));
  }

  // Finds for each block the weighed loops on some forward path to it, and those on some forward path from
  // it.
  void find_neighbours() {
    const FlowGraph& graph = costs_.graph;
    before_.resize(graph.size());
    for (const auto& [id, loop] : loops_) before_[header(id)] = loop.bit;
    after_ = before_;
    for (const BlockId block : graph.order()) {
      for (const BlockId source : graph.predecessors(block)) {
        if (graph.rank(source) < graph.rank(block)) before_[block] |= before_[source];
      }
    }
    for (std::size_t rank = graph.order().size(); rank-- > 0;) {
      for (const BlockId next : graph.successors(graph.order()[rank])) {
        if (graph.rank(next) > rank) after_[graph.order()[rank]] |= after_[next];
      }
    }
  }

  std::uint32_t weighed_children(LoopId parent) const {
    std::uint32_t bits = 0;
    for (const auto& [id, loop] : loops_) bits |= forest_[id].parent == parent ? loop.bit : 0;
    return bits;
  }

  Value as_count(const Operand& operand, const LoopCounter& counter) {
    const Type type = unsigned_type(ptx::size_of(counter.type));
    if (!operand.is(Operand::Kind::Register))
      return Value(sign_extend(static_cast<std::uint64_t>(operand.value), type)).as(type);
    Value own =
        build_.as_integer({operand, unsigned_type(ptx::size_of(kernel_.function.registers[operand.id]))});
    return own.type == type ? own : build_.convert(type, own);
  }

  // Within the loop `inside`, a register that the loop never writes is read directly. Any other value is
  // recomputed.
  Value read(const Reading& reading, const LoopCounter& counter, LoopId inside) {
    const bool at_hand = inside != kNone && reading.operand.is(Operand::Kind::Register) &&
                         !writes_in_loop(values_, forest_, inside, reading.operand.id).any;
    return as_count(at_hand ? reading.operand : values_.recompute(build_, reading), counter);
  }

  Value sum(Value total, const std::vector<Addend>& addends, bool negated, const LoopCounter& counter,
            LoopId inside) {
    for (const Addend& addend : addends) {
      const Value value = read(addend.reading, counter, inside);
      total = addend.subtracted == negated ? build_.add(total, value) : build_.sub(total, value);
    }
    return total;
  }

  Value to_real(const Value& value) {
    return build_.compute(Type::F32, "cvt", {"rn", "f32", ptx::name_of(value.type)}, {value});
  }

  Value distance(const LoopCounter& counter, const Value& from, const Value& to) {
    return to_real(counter.rises ? build_.sub(to, from) : build_.sub(from, to));
  }

  Count count_trips(const LoopCounter& counter, const Value& start, const Value& bound, LoopId inside) {
    const Value stride = to_real(sum(Value(0).as(start.type), counter.step, !counter.rises, counter, inside));
    const Value first = sum(start, counter.offset, false, counter, inside);
    // Half a unit keeps the approximate quotient away from whole numbers.
    const float half = counter.relation == "le" || counter.relation == "ge" ? 0.5F : -0.5F;
    const Value steps =
        quotient(build_, rounded(build_, "add", {distance(counter, first, bound), real(half)}), stride);
    const float least = counter.tested_first ? 0 : 1;
    const Value trips = rounded(
        build_, "add", {build_.compute(Type::F32, "cvt", {"rmi", "f32", "f32"}, {steps}), real(least + 1)});
    return {stride, build_.select(build_.compare(counter.relation, first.as(counter.type), bound), trips,
                                  real(least))};
  }

  // Returns `trips`, or 0 if a branch whose condition can be recomputed leads around the loop.
  Value unless_skipped(LoopId id, Value trips) {
    std::size_t conditions = 0;
    BlockId block = header(id);
    for (std::size_t hops = 0; hops < kMostDominatorsSearched && conditions < kMostConditions; ++hops) {
      const BlockId above = costs_.dominators.immediate(block);
      if (above == kNone || (forest_[id].parent != kNone && !forest_.contains(forest_[id].parent, above)))
        break;
      const Position end = {above, terminator_index(kernel_.function.blocks[above])};
      const std::optional<ptx::Guard> guard = values_.at(end).guard;
      const bool sole_way = std::ranges::all_of(costs_.graph.predecessors(block), [&](BlockId source) {
        return source == above || costs_.dominators.dominates(block, source);
      });
      if (guard && sole_way && values_.can_recompute({register_operand(guard->predicate), end})) {
        const bool wanted = (values_.at(end).operands[0].id == block) != guard->negated;
        const Value holds(values_.recompute(build_, {register_operand(guard->predicate), end}), Type::Pred);
        trips = wanted ? build_.select(holds, trips, real(0)) : build_.select(holds, real(0), trips);
        ++conditions;
      }
      block = above;
    }
    return trips;
  }

  Value work_of_loop(LoopId id, const ProbedLoop& loop) {
    const LoopCounter& counter = loop.counter;
    const Value start = read(start_of(loop), counter, kNone);
    const Value trips = count_trips(counter, start, read(counter.bound, counter, kNone), kNone).trips;
    const Value taken = unless_skipped(id, trips);
    return rounded(build_, "mul", {taken, work_of_trip(id)});
  }

  Value work_of_trip(LoopId id) {
    auto fixed = static_cast<float>(costs_.of_loop[id].iteration);
    Value work = real(0);
    for (const LoopId child : forest_[id].children) {
      const LoopCost& cost = costs_.of_loop[child];
      if (cost.total) continue;
      fixed -= static_cast<float>(cost.unpolled());
      if (const auto found = loops_.find(child); found != loops_.end() && found->second.bit != 0) {
        work = rounded(build_, "add", {work, work_of_loop(child, found->second)});
      } else {
        fixed += kGuessedTrips * static_cast<float>(cost.iteration);
      }
    }
    return rounded(build_, "add", {work, real(fixed)});
  }

  BlockId probe_of(LoopId loop) const { return loop == kNone ? probes_.last : loops_.at(loop).probe; }

  // Returns the block that weighs the children of `parent` against each other. Their probes share it, and set
  // `work_` and `neighbours_` first.
  BlockId sequence_in(LoopId parent) {
    if (const auto found = sequences_.find(parent); found != sequences_.end()) return found->second;
    sequences_[parent] = begin_block();
    Value done = rounded(build_, "mul", {kernel_.report.fraction, work_});
    Value all = work_;
    for (const auto& [id, loop] : loops_) {
      if (forest_[id].parent != parent || loop.bit == 0) continue;
      const Value work = work_of_loop(id, loop);
      const auto plus_work = [&](const Value& total, std::uint32_t bits) {
        const Value counts = build_.compare("ne", build_.bit_and(neighbours_, bits), 0);
        return rounded(build_, "add", {total, build_.select(counts, work, real(0))});
      };
      done = plus_work(done, loop.bit);
      all = plus_work(all, loop.bit | (loop.bit << kMostWeighed));
    }
    build_.assign(kernel_.report.fraction, share(build_, done, all));
    build_.jump(probe_of(parent));
    return build_.block();
  }

  // Returns a register that is given a copy of `source` before each of `positions`.
  Value keep(const Value& source, const std::vector<Position>& positions) {
    Value target = build_.fresh(source.type);
    for (const Position position : positions) kept_.push_back({position, target, source});
    return target;
  }

  Value bound_of(LoopId id, const ProbedLoop& loop) {
    const LoopCounter& counter = loop.counter;
    if (!counter.bound_loaded) return read(counter.bound, counter, id);
    const Position load = *counter.bound_loaded;
    const Value latest = keep(build_.value_of(counter.bound.operand.id), {{load.block, load.index + 1}});
    for (const Position entry : loop.entries) kept_.push_back({entry, latest, 0});
    return as_count(latest.operand, counter);
  }

  void add_probe(LoopId id, ProbedLoop& loop) {
    const LoopCounter& counter = loop.counter;
    const LoopId parent = forest_[id].parent;
    const std::uint32_t siblings = weighed_children(parent) & ~loop.bit;
    const std::uint32_t neighbours =
        (before_[header(id)] & siblings) | ((after_[header(id)] & siblings) << kMostWeighed);
    const BlockId next = neighbours != 0 ? sequence_in(parent) : probe_of(parent);
    probes_.by_header[header(id)] = loop.probe = begin_block();

    const Value base = build_.value_of(counter.base);
    const Value start = loop.recomputes_start ? read(start_of(loop), counter, kNone)
                                              : as_count(keep(base, loop.entries).operand, counter);
    const auto [stride, trips] = count_trips(counter, start, bound_of(id, loop), id);
    const Value steps = quotient(build_, distance(counter, start, as_count(base.operand, counter)), stride);
    const Value done = rounded(build_, "sub", {steps, probes_.overshoot});
    const Report& report = kernel_.report;
    build_.assign(report.fraction, share(build_, rounded(build_, "add", {done, report.fraction}), trips));
    // An inner loop's early exit matters only until the outer loop has finished a trip to estimate from.
    build_.assign(report.may_end_sooner,
                  counter.has_other_exit
                      ? Value(1)
                      : build_.select(build_.compare("lt", done, real(0.5F)), report.may_end_sooner, 0));
    if (neighbours != 0) {
      build_.assign(work_, rounded(build_, "mul", {trips, work_of_trip(id)}));
      build_.assign(neighbours_, neighbours);
    }
    if (parent != kNone) {
      const bool stepped =
          costs_.graph.rank(loops_.at(parent).counter.stepped.block) < costs_.graph.rank(header(id));
      build_.assign(probes_.overshoot, real(stepped ? 1 : 0));
    }
    build_.jump(next);
  }

  SlicedKernel& kernel_;
  const Costs& costs_;
  const LoopForest& forest_;
  Recomputer values_;
  Builder build_;
  ProgressProbes probes_;
  Value work_;  // This is the work of the loop that the thread is in.
  // The low half has the bits of the loops before that loop, and the high half those of the loops after it.
  Value neighbours_;
  std::map<LoopId, ProbedLoop> loops_;
  std::map<LoopId, BlockId> sequences_;
  std::vector<std::uint32_t> before_;
  std::vector<std::uint32_t> after_;
  std::vector<Kept> kept_;
  std::uint32_t weighed_ = 0;
};

// Computes the block index from the ticket, so that the probes do not keep its register live in a program
// that has no more use for it.
Value block_index_from_ticket(const SlicedKernel& kernel, Builder& build, std::size_t axis) {
  const auto extent = [&](std::size_t of) {
    return kernel.parameter(build, Type::U32, offsetof(protocol::Parameters, grid) + (4 * of));
  };
  Value rest = build.load(Type::U32,
                          field_of(record_address(kernel, build), offsetof(protocol::Record, ticket)), true);
  for (std::size_t below = 0; below < axis; ++below) rest = build.div(rest, extent(below));
  return build.compute(Type::U32, "rem", {"u32"}, {rest, extent(axis)});
}

void forget_block_index(SlicedKernel& kernel, BlockId block) {
  Builder build(kernel.function, block);
  std::array<std::optional<Value>, 3> index;
  for (Instruction& instruction : std::exchange(kernel.function.blocks[block].code, {})) {
    for_each_operand_of(instruction, Operand::Kind::Register, [&](Operand& operand) {
      const std::size_t axis = operand.id - kernel.frame.block_index[0].id();
      if (axis >= index.size()) return;
      if (!index[axis]) index[axis] = block_index_from_ticket(kernel, build, axis);
      operand.id = index[axis].value_or(0).id();
    });
    build.append(std::move(instruction));
  }
}

}  // namespace

ProgressProbes make_progress_probes(SlicedKernel& kernel, const Costs& costs) {
  return ProbeMaker(kernel, costs).run();
}

BlockId connect_progress_probes(SlicedKernel& kernel, const ProgressProbes& probes, bool batched) {
  const BlockId suspended = Builder(kernel.function).block();
  Builder(kernel.function, suspended).emit("exit", {}, {});
  std::optional<LoopForest> forest;
  if (!probes.by_header.empty()) {
    forest.emplace(FlowGraph(kernel.function));
    Builder(kernel.function, probes.last).jump(suspended);
    for (const BlockId block : probes.blocks) {
      if (!batched) forget_block_index(kernel, block);
    }
  }
  for (const Site& site : kernel.sites) {
    BlockId next = suspended;
    for (LoopId loop = forest && site.kind != "block" ? forest->innermost(site.resume) : kNone;
         loop != kNone && next == suspended; loop = (*forest)[loop].parent) {
      const auto found = probes.by_header.find((*forest)[loop].headers[0]);
      if (found != probes.by_header.end()) next = found->second;
    }
    kernel.function.blocks[site.suspend].code.clear();
    Builder build(kernel.function, site.suspend);
    build.assign(kernel.report.fraction, real(next == suspended ? -1 : 0));
    build.assign(kernel.report.may_end_sooner, 0);
    if (next != suspended) build.assign(probes.overshoot, real(0));
    build.jump(next);
  }
  return suspended;
}

}  // namespace longhaul::rewrite
