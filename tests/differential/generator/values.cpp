// Registers of every type, and statements that keep values alive across other statements.
#include <fmt/core.h>

#include "differential/generator/statements.h"

namespace longhaul::differential {
namespace {

// In each pattern {0} is the value and {1} a 32-bit register. Floating-point steps stay finite, since
// executors need not agree on the bits of a NaN.
struct ValueKind {
  const char* type;
  const char* set;
  const char* step;
  const char* get;
};

constexpr ValueKind kValueKinds[] = {
    {"pred", "setp.lt.s32 {0}, {1}, 0;", "setp.lt.xor.s32 {0}, {1}, 0, {0};", "selp.u32 {1}, 77, 1234, {0};"},
    {"u8", "cvt.u8.u32 {0}, {1};",
     "{{ .reg .b32 t; cvt.u32.u8 t, {0}; add.u32 t, t, {1}; cvt.u8.u32 {0}, t; }}", "cvt.u32.u8 {1}, {0};"},
    {"s8", "cvt.s8.s32 {0}, {1};",
     "{{ .reg .b32 t; cvt.s32.s8 t, {0}; sub.s32 t, t, {1}; cvt.s8.s32 {0}, t; }}", "cvt.s32.s8 {1}, {0};"},
    {"s16", "cvt.u16.u32 {0}, {1};", "{{ .reg .b16 t; cvt.u16.u32 t, {1}; mad.lo.s16 {0}, {0}, 25173, t; }}",
     "cvt.s32.s16 {1}, {0};"},
    {"b32", "not.b32 {0}, {1};", "mad.lo.u32 {0}, {0}, 69069, {1};", "brev.b32 {1}, {0};"},
    {"u64", "mul.wide.u32 {0}, {1}, 2654435761;", "mad.wide.u32 {0}, {1}, 4000000007, {0};",
     "{{ .reg .b32 l, h; mov.b64 {{l, h}}, {0}; sub.u32 {1}, l, h; }}"},
    {"b128",
     "{{ .reg .b64 l, h; mul.wide.u32 l, {1}, 2654435761; mul.lo.u64 h, l, l; mov.b128 {0}, {{l, h}}; }}",
     "{{ .reg .b64 l, h; mov.b128 {{l, h}}, {0}; mad.wide.u32 l, {1}, 4000000007, l; mov.b128 {0}, {{h, l}}; "
     "}}",
     "{{ .reg .b64 l, h; .reg .b32 a, b; mov.b128 {{l, h}}, {0}; mad.lo.u64 l, l, 3, h; mov.b64 {{a, b}}, l; "
     "xor.b32 {1}, a, b; }}"},
    {"f16", "{{ .reg .b32 t; shr.u32 t, {1}, 22; cvt.rn.f16.u32 {0}, t; }}",
     "{{ .reg .b32 t; .reg .f16 a, h; shr.u32 t, {1}, 22; cvt.rn.f16.u32 a, t; mov.b16 h, 0x3801; "
     "fma.rn.f16 {0}, {0}, h, a; }}",
     "{{ .reg .b16 t; mov.b16 t, {0}; cvt.u32.u16 {1}, t; }}"},
    {"f16x2", "{{ .reg .b32 t; and.b32 t, {1}, 0xBFFFBFFF; mov.b32 {0}, t; }}",
     "{{ .reg .b32 t, h; and.b32 t, {1}, 0xBFFFBFFF; mov.b32 h, 0x3801B7FF; fma.rn.f16x2 {0}, {0}, h, t; }}",
     "mov.b32 {1}, {0};"},
    {"f32", "cvt.rn.f32.s32 {0}, {1};",
     "{{ .reg .f32 t; cvt.rz.f32.s32 t, {1}; mul.rn.f32 {0}, {0}, 0f3F400001; add.rn.f32 {0}, {0}, t; }}",
     "mov.b32 {1}, {0};"},
    {"f64", "cvt.rn.f64.s32 {0}, {1};",
     "{{ .reg .f64 t; cvt.rn.f64.s32 t, {1}; fma.rn.f64 {0}, {0}, 0d3FE5555555555555, t; }}",
     "{{ .reg .b32 l, h; mov.b64 {{l, h}}, {0}; xor.b32 {1}, l, h; }}"},
    {"v2 .b32", "mov.v2.b32 {0}, {{{1}, {1}}};",
     "{{ .reg .b32 t; add.u32 t, {0}.x, {1}; mov.v2.b32 {0}, {{{0}.y, t}}; }}",
     "mad.lo.u32 {1}, {0}.x, 5, {0}.y;"},
};

void expand(Routine& r, const char* pattern, const std::string& value, const std::string& word) {
  r.line(fmt::format(fmt::runtime(pattern), value, word));
}

Value new_value(Routine& r) {
  const std::size_t kind = r.random.below(std::size(kValueKinds));
  return {r.new_register(kValueKinds[kind].type), kind};
}

std::string bits_of(Routine& r, const Value& value) {
  std::string word = r.new_register("b32");
  expand(r, kValueKinds[value.kind].get, value.name, word);
  return word;
}

std::string launch_register(Routine& r) {
  if (r.random.percent(20)) return r.random.pick({"%laneid", "%lanemask_lt"});
  const std::string name = r.random.pick({"%ctaid", "%ctaid", "%nctaid", "%tid", "%ntid"});
  return name + r.random.pick({".x", ".y", ".z"});
}

}  // namespace

void stir(Routine& r, const Term& word) {
  r.emit("mad.lo.u32", {r.hash, r.hash, r.random.word() | 1, word});
  r.emit("shf.l.wrap.b32", {r.hash, r.hash, r.hash, 13});
}

std::string linear_index(Routine& r, const std::string& index, const std::string& extent) {
  const auto read = [&](const std::string& name) { return r.compute("mov.u32", {name}); };
  const std::string row =
      r.compute("mad.lo.u32", {read(index + ".z"), read(extent + ".y"), read(index + ".y")});
  return r.compute("mad.lo.u32", {row, read(extent + ".x"), read(index + ".x")});
}

void create_values(Routine& r) {
  for (unsigned left = r.random.between(1, r.is_kernel ? 5 : 2); left > 0; --left) {
    r.values.push_back(new_value(r));
    expand(r, kValueKinds[r.values.back().kind].set, r.values.back().name, r.hash);
  }
}

void stir_values(Routine& r) {
  for (const Value& value : r.values) stir(r, bits_of(r, value));
}

std::string number(Routine& r, const Scope& scope, unsigned limit) {
  const std::string source =
      scope.team == Team::Thread && r.random.percent(80)
          ? r.hash
          : r.compute("mad.lo.u32", {r.random.pick(scope.uniform), 31, scope.uniform.back()});
  return r.compute("mul.hi.u32",
                   {r.compute("mad.lo.u32", {source, r.random.word() | 1, r.random.word()}), limit});
}

std::string condition(Routine& r, const Scope& scope, unsigned odds) {
  const std::string drawn = number(r, scope, odds);
  return r.random.percent(70) ? r.test("eq.u32", {drawn, 0}) : negated(r.test("ne.u32", {drawn, 0}));
}

std::string negated(const std::string& guard) {
  return guard.starts_with('!') ? guard.substr(1) : "!" + guard;
}

void arithmetic(Routine& r, const Scope& /*scope*/) {
  const Value target = r.random.pick(r.values);
  expand(r, kValueKinds[target.kind].step, target.name, r.hash);
  stir(r, bits_of(r, r.random.pick(r.values)));
}

void carry_chain(Routine& r, const Scope& /*scope*/) {
  const bool subtracts = r.random.percent(50);
  const std::string low = r.compute(subtracts ? "sub.cc.u32" : "add.cc.u32", {r.hash, r.random.word()});
  stir(r, r.compute(subtracts ? "subc.u32" : "addc.u32", {low, r.thread}));
}

void special_register(Routine& r, const Scope& /*scope*/) {
  stir(r, r.compute("mov.u32", {launch_register(r)}));
}

// Some of these can be recomputed on resuming. Others only look so: they are assigned once in the text, but
// from a register that changes afterwards.
void held_value(Routine& r, const Scope& scope) {
  const std::string source =
      r.random.percent(30) ? r.compute("mov.u32", {launch_register(r)})
                           : r.random.pick({r.hash, r.thread, scope.uniform.back(), scope.uniform.front()});
  const Value held = new_value(r);
  expand(r, kValueKinds[held.kind].set, held.name, r.compute("mul.lo.u32", {source, r.random.word()}));
  sequence(r, scope);
  stir(r, bits_of(r, held));
}

// A guarded write does not end the life of the value before it, and may be the only write there is.
void guarded_value(Routine& r, const Scope& scope) {
  const std::string guard = condition(r, scope.alone());
  const std::string held = r.new_register("b32");
  if (r.random.percent(50)) {
    r.emit("not.b32", {held, r.hash});
    sequence(r, scope);
    r.emit_if(guard, "mov.u32", {held, r.thread});
    stir(r, held);
  } else {
    r.emit_if(guard, "add.u32", {held, r.random.pick({r.hash, r.thread}), 9});
    sequence(r, scope);
    r.emit_if(guard, "xor.b32", {r.hash, r.hash, held});
  }
}

}  // namespace longhaul::differential
