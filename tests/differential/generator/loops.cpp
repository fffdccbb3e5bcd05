// Loops whose trips cannot be counted beforehand.
#include <fmt/core.h>

#include "differential/generator/statements.h"

namespace longhaul::differential {
namespace {

Scope loop_body(const Scope& scope, unsigned trips, const std::string& counter) {
  Scope body = scope.share(trips);
  body.uniform.push_back(counter);
  return body;
}

}  // namespace

// At least three trips, with no way out but the last: every thread that enters meets a safepoint.
void certain_loop(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const std::string bits = r.compute("add.u32", {number(r, inner, 20), 4});
  const std::string head = r.new_name("Certain");
  Scope body = loop_body(inner, 4, bits);
  body.escapes.clear();
  r.place(head);
  sequence(r, body);
  r.emit("shr.u32", {bits, bits, 1});
  r.emit_if(r.test("ne.u32", {bits, 0}), "bra", {head});
}

void two_latch_loop(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const std::string fuel = number(r, inner, 6);
  const std::string head = r.new_name("Latches");
  const std::string end = r.new_name("EndLatches");
  Scope body = loop_body(inner, 4, fuel);
  body.escapes.insert(body.escapes.end(), {head, end});
  r.place(head);
  r.emit_if(r.test("eq.u32", {fuel, 0}), "bra", {end});
  r.emit("sub.u32", {fuel, fuel, 1});
  statement(r, body);
  r.emit_if(condition(r, body), "bra", {head});
  statement(r, body);
  r.emit("bra.uni", {head});
  r.place(end);
}

// Bait for a pass that looks for counted loops.
void nearly_counted_loop(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const std::string bound = r.compute("add.u32", {number(r, inner, 5), 3});
  const std::string counter = r.compute("mov.u32", {0});
  const std::string step = r.compute("mov.u32", {1});
  const std::string head = r.new_name("Nearly");
  const Scope body = loop_body(inner, 4, counter);
  r.place(head);
  sequence(r, body);
  switch (r.random.below(5)) {
    case 0:
      r.emit_if(condition(r, body), "add.s32", {counter, counter, 1});
      break;
    case 1:
      r.emit_if(condition(r, body), "sub.s32", {bound, bound, 1});
      break;
    case 2:
      r.emit("xor.b32", {step, step, 3});
      break;
    case 3:
      r.emit("xor.b32", {step, step, 1});
      break;
    default:
      r.emit("add.s32", {counter, counter, counter});
  }
  r.emit("add.s32", {counter, counter, step});
  const std::string again = r.test("lt.s32", {counter, bound});
  r.emit_if(again, "bra", {head});
  stir(r, r.compute("selp.u32", {bound, counter, again}));
}

// A random graph that is entered at any node.
void irreducible_loop(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const std::string fuel = r.compute("add.u32", {number(r, inner, 5), 2});
  const std::string end = r.new_name("EndGraph");
  std::vector<std::string> nodes(r.random.between(2, 3));
  for (std::string& node : nodes) node = r.new_name("Node");
  Scope body = loop_body(inner, 4, fuel);
  body.escapes.push_back(end);

  const auto jump = [&] {
    if (r.random.percent(25)) {
      const std::string targets = r.new_name("Targets");
      r.line(fmt::format("{}: .branchtargets {}, {}, {};", targets, nodes[0], nodes[1], nodes.back()));
      r.emit("brx.idx", {number(r, body, 3), targets});
    } else {
      r.emit_if(condition(r, body), "bra", {r.random.pick(nodes)});
    }
  };
  r.emit_if(condition(r, body), "bra", {nodes.back()});
  jump();
  for (const std::string& node : nodes) {
    r.place(node);
    statement(r, body);
    r.emit("sub.u32", {fuel, fuel, 1});
    r.emit_if(r.test("eq.u32", {fuel, 0}), "bra", {end});
    jump();
  }
  r.emit("bra.uni", {nodes.front()});
  r.place(end);
}

}  // namespace longhaul::differential
