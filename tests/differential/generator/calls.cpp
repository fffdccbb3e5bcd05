// Functions, written when a call first needs them. All take the same arguments and return the new hash.
#include <fmt/core.h>

#include "differential/generator/statements.h"

namespace longhaul::differential {
namespace {

struct Argument {
  const char* type;
  unsigned offset;  // Under Convention::Structure.
};

// The hash, a number below kLevels that is equal across the team, the team's mask, a private array, the
// output.
constexpr Argument kArguments[] = {{"b32", 0}, {"b32", 4}, {"b32", 8}, {"b64", 16}, {"b64", 24}};
constexpr unsigned kLevels = 3;

// Declares `result` and `argument0` onwards; with `anonymous`, as a prototype does.
std::string signature(Convention convention, const std::string& name, bool anonymous = false) {
  const char* space = convention == Convention::Registers ? "reg" : "param";
  const auto named = [&](const std::string& given) { return anonymous ? "_" : given; };
  std::string list;
  if (convention == Convention::Structure) {
    list = fmt::format(".param .align 8 .b8 {}[32]", named("argument0"));
  } else {
    for (std::size_t i = 0; i < std::size(kArguments); ++i) {
      list += fmt::format("{}.{} .{} {}", i == 0 ? "" : ", ", space, kArguments[i].type,
                          named(fmt::format("argument{}", i)));
    }
  }
  return fmt::format("(.{} .b32 {}) {}({})", space, named("result"), name, list);
}

std::string receive(Routine& r, Convention convention, std::size_t index) {
  const std::string type = kArguments[index].type;
  const std::string name = fmt::format("argument{}", index);
  if (convention == Convention::Registers) return r.compute("mov." + type, {name});
  return r.compute(
      "ld.param." + type,
      {convention == Convention::Structure ? at("argument0", kArguments[index].offset) : at(name)});
}

// `tail` is an indirect call's prototype or list of targets.
void write_call(Routine& r, const Scope& scope, Convention convention, const std::string& target,
                const std::string& level, const std::string& tail = "") {
  if (r.pointers.empty()) return arithmetic(r, scope);
  const std::string values[] = {r.hash, level, r.compute("mov.b32", {scope.mask}), r.random.pick(r.pointers),
                                r.output};
  const std::string returned = r.new_register("b32");
  if (convention == Convention::Registers) {
    r.line(fmt::format("call ({}), {}, ({}, {}, {}, {}, {});", returned, target, values[0], values[1],
                       values[2], values[3], values[4]));
    return stir(r, returned);
  }
  const bool packed = convention == Convention::Structure;
  r.line(packed ? "{ .param .b32 back; .param .align 8 .b8 sent[32];" : "{ .param .b32 back;");
  for (std::size_t i = 0; i < std::size(kArguments); ++i) {
    const std::string name = fmt::format("sent{}", i);
    if (!packed) r.line(fmt::format(".param .{} {};", kArguments[i].type, name));
    r.emit(fmt::format("st.param.{}", kArguments[i].type),
           {packed ? at("sent", kArguments[i].offset) : at(name), values[i]});
  }
  r.line(fmt::format("call (back), {}, ({}){};", target,
                     packed ? "sent" : "sent0, sent1, sent2, sent3, sent4", tail));
  r.line(fmt::format("ld.param.b32 {}, [back]; }}", returned));
  stir(r, returned);
}

void write_recursion(Routine& r, const Scope& scope, const Callee& self, const std::string& level) {
  const unsigned calls = r.random.between(1, 2);
  const Scope part = scope.share(calls == 1 ? kLevels : 7);
  const std::string bottom = r.new_name("Bottom");
  statement(r, part);
  r.emit_if(r.test("eq.u32", {level, 0}), "bra", {bottom});
  for (unsigned i = 0; i < calls; ++i) {
    write_call(r, scope, self.convention, self.name, r.compute("sub.u32", {level, 1}));
  }
  r.place(bottom);
  statement(r, part);
}

Callee write_function(Program& program, const Scope& caller, Convention convention, bool recursive) {
  const Callee self = {fmt::format("function{}", program.function_count++),
                       caller.team == Team::Warps ? Team::Lanes : caller.team, convention, caller.budget};
  Routine r(program);
  r.hash = receive(r, convention, 0);
  const std::string level = receive(r, convention, 1);
  const std::string end = r.new_name("Return");
  Scope scope = {.team = self.team,
                 .uniform = {r.compute("mov.u32", {"%ctaid.x"}), level},
                 .escapes = {end},
                 .budget = caller.budget,
                 .depth = caller.depth};
  if (self.team == Team::Lanes) scope.mask = receive(r, convention, 2);
  r.pointers = {receive(r, convention, 3)};
  r.output = receive(r, convention, 4);
  r.thread = linear_index(r, "%tid", "%ntid");
  if (r.random.percent(40)) create_frame(r);
  create_values(r);

  if (recursive) {
    write_recursion(r, scope, self, level);
  } else {
    sequence(r, scope);
  }
  r.place(end);
  stir_values(r);
  if (convention == Convention::Registers) {
    r.emit("mov.b32", {"result", r.hash});
  } else {
    r.emit("st.param.b32", {"[result]", r.hash});
  }
  r.emit("ret", {});
  program.definitions += fmt::format(".func {}\n{}\n", signature(convention, self.name), r.body());
  program.callees.push_back(self);
  return self;
}

Callee old_or_new_function(Routine& r, const Scope& scope, Convention convention, bool any_convention) {
  std::vector<Callee> fitting;
  for (const Callee& callee : r.program.callees) {
    if (callee.team <= scope.team && callee.budget <= 2 * scope.budget &&
        (any_convention || callee.convention == convention)) {
      fitting.push_back(callee);
    }
  }
  if (!fitting.empty() && r.random.percent(50)) return r.random.pick(fitting);
  return write_function(r.program, scope, convention, false);
}

std::string pointer_from_table(Routine& r, const std::string& index, const Callee& first,
                               const Callee& second) {
  const std::string space = r.random.pick({"global", "const"});
  const std::string table = fmt::format("calls{}", r.program.function_count++);
  r.program.definitions +=
      fmt::format(".{} .align 8 .u64 {}[2] = {{{}, {}}};\n\n", space, table, first.name, second.name);
  const std::string entry = r.compute_as("u64", "mad.wide.u32", {index, 8, r.compute("mov.u64", {table})});
  return r.compute("ld." + space + ".u64", {at(entry)});
}

}  // namespace

void direct_call(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const auto convention =
      r.random.pick({Convention::Parameters, Convention::Registers, Convention::Structure});
  const Callee callee = old_or_new_function(r, inner, convention, true);
  write_call(r, inner, callee.convention, callee.name, number(r, inner, kLevels));
}

void indirect_call(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const auto convention = r.random.pick({Convention::Parameters, Convention::Structure});
  const Callee first = old_or_new_function(r, inner, convention, false);
  const Callee second = old_or_new_function(r, inner, convention, false);
  const std::string index = number(r, inner, 2);
  const std::string pointer =
      r.random.percent(50)
          ? pointer_from_table(r, index, first, second)
          : r.compute("selp.b64", {r.compute("mov.u64", {first.name}), r.compute("mov.u64", {second.name}),
                                   r.test("eq.u32", {index, 0})});
  const std::string kind = r.new_name("Callees");
  r.line(first.name != second.name && r.random.percent(30)
             ? fmt::format("{}: .calltargets {}, {};", kind, first.name, second.name)
             : fmt::format("{}: .callprototype {};", kind, signature(convention, "_ ", true)));
  write_call(r, inner, convention, pointer, number(r, inner, kLevels), ", " + kind);
}

void recursive_call(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const auto convention = r.random.pick({Convention::Parameters, Convention::Structure});
  const Callee callee = write_function(r.program, inner, convention, true);
  write_call(r, inner, convention, callee.name, number(r, inner, kLevels));
}

}  // namespace longhaul::differential
