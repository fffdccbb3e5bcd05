#include <fmt/core.h>

#include "differential/generator/statements.h"

namespace longhaul::differential {

void if_else(Routine& r, const Scope& scope) {
  // A branch with no room for a loop may part the lanes and still leave every safepoint uniform.
  const Scope inner =
      r.program.keeps_step && r.random.percent(50) ? scope.alone().share(scope.budget) : narrow(r, scope);
  const std::string otherwise = r.new_name("Else");
  const std::string end = r.new_name("EndIf");
  r.emit_if(condition(r, inner, r.random.between(2, 3)), "bra", {otherwise});
  sequence(r, inner);
  const bool has_else = r.random.percent(50);
  if (has_else) r.emit("bra.uni", {end});
  r.place(otherwise);
  if (has_else) sequence(r, inner);
  r.place(end);
}

void jump_table(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope).share(2);
  const std::vector<std::string> cases = {r.new_name("Case"), r.new_name("Case"), r.new_name("Case")};
  const std::string end = r.new_name("EndSwitch");
  const std::string targets = r.new_name("Targets");
  r.line(fmt::format("{}: .branchtargets {}, {}, {}, {}, {};", targets, cases[2], cases[0], end, cases[1],
                     cases[0]));
  r.emit("brx.idx", {number(r, inner, 5), targets});
  for (const std::string& label : cases) {
    r.place(label);
    statement(r, inner);
    if (r.random.percent(70)) r.emit("bra.uni", {end});
  }
  r.place(end);
}

void escape(Routine& r, const Scope& scope) {
  r.emit_if(condition(r, scope, r.random.between(2, 5)), "bra", {r.random.pick(scope.escapes)});
}

// Single threads leave, or whole warps. Thread 0 never does, so it always meets the certain loop.
void early_exit(Routine& r, const Scope& scope) {
  Scope leavers = scope.alone();
  std::string unit = r.thread;
  if (r.random.percent(30)) {
    unit = r.compute("shr.u32", {r.thread, 5});
    leavers.team = Team::Lanes;
    leavers.uniform.push_back(unit);
  }
  const std::string leaves = r.test("ne.and.u32", {unit, 0, condition(r, leavers, r.random.between(2, 8))});
  const std::string opcode = r.is_kernel && r.random.percent(60) ? "ret" : "exit";
  if (r.random.percent(50)) {
    r.emit_if(leaves, "red.global.add.u32", {at(r.output), r.hash});
    r.emit_if(leaves, opcode, {});
    return;
  }
  const std::string stay = r.new_name("Stay");
  r.emit_if(negated(leaves), "bra", {stay});
  // A thread that takes its time to leave keeps the others waiting at their next meeting.
  Scope farewell = scope.alone();
  farewell.escapes.clear();
  if (r.program.statements_left > 0 && r.random.percent(50)) statement(r, farewell);
  r.emit("red.global.add.u32", {at(r.output), r.hash});
  r.emit(opcode, {});
  r.place(stay);
}

}  // namespace longhaul::differential
