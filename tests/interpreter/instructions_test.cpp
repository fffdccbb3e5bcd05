#include <gtest/gtest.h>

#include <bit>
#include <cfenv>
#include <cmath>
#include <initializer_list>

#include "interpreter/float_format.h"
#include "interpreter/machine.h"
#include "interpreter/random.h"

namespace longhaul::interpreter {
namespace {

// The first operand of the last instruction is the result: one of p, h, r and d.
struct Known {
  std::string code;
  std::uint64_t value;
};

std::string store_result(const std::string& code) {
  const std::size_t last = code.rfind("; ");
  switch (code[code.find(' ', last == std::string::npos ? 0 : last + 2) + 1]) {
    case 'p':
      return "; selp.b32 r, 1, 0, p;";
    case 'h':
      return "; cvt.u32.u16 r, h;";
    case 'd':
      return "; st.global.u64 [out], d; exit;";
    default:
      return ";";
  }
}

void expect_values(std::initializer_list<Known> cases) {
  for (const Known& known : cases) {
    SCOPED_TRACE(known.code);
    Machine machine(known.code + store_result(known.code));
    machine.run();
    const std::uint64_t value = machine.results()[0] | std::uint64_t{machine.results()[1]} << 32;
    EXPECT_EQ(value, known.value) << fmt::format("{:#x}, not {:#x}", value, known.value);
  }
}

// clang-format off
TEST(Instructions, IntegerArithmetic) {
  expect_values({
      {"add.u32 r, 0xFFFFFFFF, 2", 1},
      {"add.s16 h, 0x7FFF, 1", 0x8000},
      {"add.sat.s32 r, 0x7FFFFFFF, 1", 0x7FFFFFFF},
      {"sub.sat.s32 r, 0x80000000, 1", 0x80000000},
      {"mov.b32 s, 0x0001FFFF; mov.b32 t, 0x00010001; add.u16x2 r, s, t", 0x00020000},
      {"sub.s64 d, 0, 1", 0xFFFFFFFFFFFFFFFF},
      {"mul.lo.s32 r, -3, 7", 0xFFFFFFEB},
      {"mul.hi.s32 r, -3, 7", 0xFFFFFFFF},
      {"mul.hi.u32 r, -3, 7", 6},
      {"mul.hi.u64 d, -1, -1", 0xFFFFFFFFFFFFFFFE},
      {"mul.hi.s64 d, 0x8000000000000000, 0x8000000000000000", 0x4000000000000000},
      {"mul.wide.s16 r, -2, 3", 0xFFFFFFFA},
      {"mul.wide.u32 d, -1, -1", 0xFFFFFFFE00000001},
      {"mad.wide.s32 d, -1, 2, 0x100000000", 0xFFFFFFFE},
      {"mad.hi.sat.s32 r, 0x7FFFFFFF, 0x7FFFFFFF, 0x7FFFFFFF", 0x7FFFFFFF},
      {"mul24.lo.s32 r, 0xFFFFFF, 5", 0xFFFFFFFB},
      {"mul24.hi.u32 r, 0xFFFFFF, 0xFFFFFF", 0xFFFFFE00},
      {"mad24.lo.u32 r, 0x1000002, 3, 1", 7},
      {"div.s32 r, -7, 2", 0xFFFFFFFD},
      {"rem.s32 r, -7, 2", 0xFFFFFFFF},
      {"div.u64 d, -1, 3", 0x5555555555555555},
      {"div.s64 d, 0x8000000000000000, -1", 0x8000000000000000},
      {"rem.s64 d, 0x8000000000000000, -1", 0},
      {"div.u32 r, 5, tid", 0xFFFFFFFF},
      {"abs.s32 r, -5", 5},
      {"neg.s16 h, 1", 0xFFFF},
      {"min.s32 r, -1, 1", 0xFFFFFFFF},
      {"min.u32 r, -1, 1", 1},
      {"max.relu.s32 r, -4, -2", 0},
      {"mov.b32 s, 0x0005FFFF; mov.b32 t, 0x00010002; max.s16x2 r, s, t", 0x00050002},
      {"sad.s32 r, -3, 4, 10", 17},
      {"mov.b32 s, 0xFF000105; mov.b32 t, 0x01000501; vabsdiff4.u32.u32.u32 r, s, t, s", 0xFE000404},
      {"mov.b32 s, 0xFF000105; mov.b32 t, 0x01000501; vabsdiff4.s32.s32.s32.add r, s, t, tid", 10},
      {"dp4a.s32.u32 r, 0xFF020304, 0xFF010101, 1", 0xFFFFFF0B},
      {"dp2a.hi.u32.s32 r, 0x00020003, 0xFF050000, 0", 13},
      {"add.cc.u32 s, 0xFFFFFFFF, 1; addc.u32 r, 5, 0", 6},
      {"add.cc.u64 e, -1, 1; addc.cc.u64 e, -1, 0; addc.u64 d, 0, 0", 1},
      {"sub.cc.u32 s, 0, 1; subc.u32 r, 5, 0", 4},
      {"sub.cc.u32 s, 1, 1; subc.u32 r, 5, 0", 5},
      {"mad.lo.cc.u32 s, -1, -1, -1; madc.hi.u32 r, -1, -1, 0", 0xFFFFFFFF},
  });
}

TEST(Instructions, Bits) {
  expect_values({
      {"cnot.b32 r, 0", 1},
      {"lop3.b32 r, 0xF0, 0xCC, 0xAA, 0x1A", 0x1A},
      {"shl.b32 r, 1, 32", 0},
      {"shl.b64 d, 1, 63", 0x8000000000000000},
      {"shr.s32 r, 0x80000000, 100", 0xFFFFFFFF},
      {"add.u32 s, 0xFFFFFFFF, 0xFFFFFFFF; shr.u32 r, s, 4", 0x0FFFFFFF},
      {"shr.s16 h, 0x8000, 1", 0xC000},
      {"shf.l.wrap.b32 r, 0x80000000, 1, 33", 3},
      {"shf.r.clamp.b32 r, 1, 7, 40", 7},
      {"popc.b64 r, 0xFF00000000000001", 9},
      {"clz.b32 r, 0", 32},
      {"clz.b64 r, 0x100", 55},
      {"brev.b32 r, 0x13", 0xC8000000},
      {"clmad.lo.u64 d, 7, 3, 0x10", 0x19},
      {"clmad.hi.u64 d, 0xC000000000000000, 6, 0x10", 0x12},
      {"bfind.u32 r, 0", 0xFFFFFFFF},
      {"bfind.s32 r, -5", 2},
      {"bfind.shiftamt.u64 r, 0x10", 59},
      {"fns.b32 r, 0xAAAAAAAA, 3, 1", 3},
      {"fns.b32 r, 0xAAAAAAAA, 2, -1", 1},
      {"fns.b32 r, 0xAAAAAAAA, 2, 0", 0xFFFFFFFF},
      {"bfe.u32 r, 0x12345678, 8, 12", 0x456},
      {"bfe.s32 r, 0x0000F000, 12, 4", 0xFFFFFFFF},
      {"bfe.s32 r, 0x80000000, 28, 8", 0xFFFFFFF8},
      {"bfe.u32 r, 0x80000000, 28, 8", 8},
      {"bfe.s32 r, -1, 4, 0", 0},
      {"bfi.b32 r, 0xFF, 0x12345678, 28, 8", 0xF2345678},
      {"bfi.b64 d, 0xAB, 1, 32, 32", 0xAB00000001},
      {"prmt.b32 r, 0x33221180, 0x77665544, 0x7418", 0x774411FF},
      {"prmt.b32.f4e r, 0x33221100, 0x77665544, 1", 0x44332211},
      {"prmt.b32.b4e r, 0x33221100, 0x77665544, 1", 0x66770011},
      {"prmt.b32.ecl r, 0x33221100, 0x77665544, 1", 0x33221111},
      {"prmt.b32.ecr r, 0x33221100, 0x77665544, 2", 0x22221100},
      {"prmt.b32.rc16 r, 0x33221100, 0x77665544, 1", 0x33223322},
      {"bmsk.wrap.b32 r, 1, 2", 6},
      {"bmsk.clamp.b32 r, 4, 40", 0xFFFFFFF0},
      {"bmsk.clamp.b32 r, 32, 1", 0},
      {"szext.wrap.s32 r, 0x80, 8", 0xFFFFFF80},
      {"szext.clamp.u32 r, -1, 40", 0xFFFFFFFF},
  });
}

TEST(Instructions, FloatArithmetic) {
  expect_values({
      {"add.f32 r, 0f3F800000, 0f33800000", 0x3F800000},
      {"add.rp.f32 r, 0f3F800000, 0f33800000", 0x3F800001},
      {"sub.rz.f32 r, 0f3F800000, 0f00000001", 0x3F7FFFFF},
      {"sub.rm.f32 r, 1.0, 1.0", 0x80000000},
      {"mul.rz.f32 r, 0f7F7FFFFF, 2.0", 0x7F7FFFFF},
      {"mul.f32 r, 0f00800000, 0.5", 0x00400000},
      {"mul.ftz.f32 r, 0f80800000, 0.5", 0x80000000},
      {"mul.ftz.f32 r, 0f00400000, 4.0", 0},
      {"add.sat.f32 r, 0.75, 0.75", 0x3F800000},
      {"add.sat.f32 r, 0f7FC00000, 0.75", 0},
      {"add.f32 r, 0fFFC00001, 1.0", 0x7FFFFFFF},
      {"mul.f32 s, 0f3F800001, 0f3F800001; add.f32 r, s, 0fBF800002", 0},
      {"fma.rn.f32 r, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      {"fma.rp.f32 r, 0f3F800001, 0f3F800001, 0.0", 0x3F800003},
      {"fma.rm.f64 d, 0d3FF0000000000001, 0dBFF0000000000001, 0.0", 0xBFF0000000000003},
      {"add.f64 d, 0d7FF8000000000123, 1.0", 0x7FF8000000000123},
      {"div.rn.f64 d, 0.0, 0.0", 0xFFF8000000000000},
      {"sqrt.rn.f64 d, -1.0", 0xFFF8000000000000},
      {"rsqrt.approx.f64 d, -1.0", 0xFFF8000000000000},
      {"div.rn.f32 r, 1.0, 3.0", 0x3EAAAAAB},
      {"div.rz.f32 r, 1.0, 3.0", 0x3EAAAAAA},
      {"div.rp.f64 d, 1.0, 3.0", 0x3FD5555555555556},
      {"div.approx.f32 r, 1.0, 0f7F000000", 0},
      {"rcp.rn.f32 r, 0f80000000", 0xFF800000},
      {"sqrt.rn.f64 d, 2.0", 0x3FF6A09E667F3BCD},
      {"sqrt.rm.f64 d, 2.0", 0x3FF6A09E667F3BCC},
      {"sqrt.rn.f32 r, -1.0", 0x7FFFFFFF},
      {"rsqrt.approx.f32 r, 4.0", 0x3F000000},
      {"ex2.approx.ftz.f32 r, -130.0", 0},
      {"lg2.approx.f32 r, 8.0", 0x40400000},
      {"cos.approx.f32 r, 0.0", 0x3F800000},
      {"neg.f32 r, 0.0", 0x80000000},
      {"abs.f64 d, -2.0", 0x4000000000000000},
      {"copysign.f32 r, -1.0, 2.0", 0xC0000000},
      {"min.f32 r, 0f7FC00000, 1.0", 0x3F800000},
      {"min.NaN.f32 r, 0f7FC00000, 1.0", 0x7FFFFFFF},
      {"min.f32 r, 0.0, 0f80000000", 0x80000000},
      {"max.f32 r, 0f80000000, 0.0", 0},
      {"max.f64 d, -1.0, -2.0", 0xBFF0000000000000},
      {"max.xorsign.abs.f32 r, -1.0, 2.0", 0xC0000000},
      {"testp.subnormal.f32 p, 0f00000001", 1},
      {"testp.finite.f64 p, 0d7FF0000000000000", 0},
      {"testp.notanumber.f32 p, 0fFFC00000", 1},
  });
}

TEST(Instructions, HalfPrecision) {
  expect_values({
      {"mov.b16 h, 0x3C00; mov.b16 g, 0x1000; add.f16 h, h, g", 0x3C00},
      {"mov.b16 h, 0x3C01; mov.b16 g, 0x1000; add.f16 h, h, g", 0x3C02},
      {"mov.b16 h, 0x7BFF; add.f16 h, h, h", 0x7C00},
      {"mov.b16 h, 0x7C00; sub.f16 h, h, h", 0x7FFF},
      {"mov.b32 s, 0x04004000; mov.b32 t, 0x38004200; mul.f16x2 r, s, t", 0x02004600},
      {"mov.b32 s, 0x04004000; mov.b32 t, 0x38004200; mul.ftz.f16x2 r, s, t", 0x00004600},
      {"mov.b32 s, 0xC0004000; mov.b32 t, 0x3C003C00; fma.rn.relu.f16x2 r, s, t, t", 0x00004200},
      {"mov.b32 s, 0x3F88; mov.b32 t, 0x8001; fma.rn.bf16x2 r, s, s, t", 0x3F90},
      {"mov.b32 s, 0x3F88; mov.b32 t, 0x0001; fma.rn.bf16x2 r, s, s, t", 0x3F91},
      {"mov.b32 s, 0x7FFF3C00; mov.b32 t, 0x40004000; max.f16x2 r, s, t", 0x40004000},
      {"mov.b32 s, 0x3F80BF80; neg.bf16x2 r, s", 0xBF803F80},
      {"mov.b32 s, 0x3C004200; mov.b32 t, 0x40004000; setp.lt.f16x2 q|p, s, t; not.pred p, p", 0},
      {"mov.b32 s, 0x3C004200; mov.b32 t, 0x40004000; set.gt.f16x2.f16x2 r, s, t", 0x00003C00},
      {"mov.b32 s, 0x3C004200; mov.b32 t, 0x40004000; set.lt.u32.f16x2 r, s, t", 0xFFFF0000},
  });
}

TEST(Instructions, Conversions) {
  expect_values({
      {"mov.b32 s, 0x180; cvt.s32.s8 r, s", 0xFFFFFF80},
      {"mov.b32 s, 0x180; cvt.s8.s32 r, s", 0xFFFFFF80},
      {"cvt.u64.s32 d, -1", 0xFFFFFFFFFFFFFFFF},
      {"cvt.s64.u32 d, 0xFFFFFFFF", 0xFFFFFFFF},
      {"cvt.sat.u8.s32 r, -5", 0},
      {"cvt.sat.s16.u32 h, 0x80000000", 0x7FFF},
      {"cvt.sat.s32.s64 r, 0x8000000000000000", 0x80000000},
      {"cvt.pack.sat.s16.s32 r, 70000, -70000", 0x7FFF8000},
      {"cvt.pack.sat.u8.s32.b32 r, 300, 5, 0x1234", 0x1234FF05},
      {"cvt.rn.f32.u32 r, 0x01000001", 0x4B800000},
      {"cvt.rp.f32.u32 r, 0x01000001", 0x4B800001},
      {"cvt.rm.f32.s32 r, -16777217", 0xCB800001},
      {"cvt.rz.f64.u64 d, 0xFFFFFFFFFFFFFFFF", 0x43EFFFFFFFFFFFFF},
      {"cvt.rn.f16.s32 h, 65520", 0x7C00},
      {"cvt.rni.s32.f32 r, 2.5", 2},
      {"cvt.rmi.s32.f32 r, -0.25", 0xFFFFFFFF},
      {"cvt.rpi.ftz.s32.f32 r, 0f00000001", 0},
      {"cvt.rzi.u32.f32 r, -3.0", 0},
      {"cvt.rzi.s32.f32 r, 1e20", 0x7FFFFFFF},
      {"cvt.rzi.u64.f64 d, 1e30", 0xFFFFFFFFFFFFFFFF},
      {"cvt.rzi.s32.f32 r, 0f7FC00000", 0},
      {"cvt.rzi.s32.f64 r, 0d7FF8000000000000", 0x80000000},
      {"cvt.rzi.s64.f32 d, 0f7FC00000", 0x8000000000000000},
      {"cvt.rni.f32.f32 r, -0.5", 0x80000000},
      {"cvt.sat.f32.f32 r, 7.0", 0x3F800000},
      {"cvt.f64.f32 d, 0f00000001", 0x36A0000000000000},
      {"cvt.rz.f32.f64 r, 1e300", 0x7F7FFFFF},
      {"cvt.rn.f32.f64 r, 0.1", 0x3DCCCCCD},
      {"cvt.rn.f16.f32 h, 0f33000000", 0},
      {"cvt.rn.f16.f32 h, 0f33000001", 1},
      {"cvt.rn.satfinite.f16.f32 h, 1e9", 0x7BFF},
      {"cvt.rn.f16x2.f32 r, 1.0, -2.0", 0x3C00C000},
      {"cvt.rn.relu.bf16x2.f32 r, 0f3F818000, -2.0", 0x3F820000},
      {"mov.b16 h, 0x0001; cvt.f32.f16 r, h", 0x33800000},
      {"cvt.rna.tf32.f32 r, 0f3F801000", 0x3F802000},
  });
}

TEST(Instructions, Comparisons) {
  expect_values({
      {"setp.lt.s32 p, -1, 0", 1},
      {"setp.lt.u32 p, -1, 0", 0},
      {"setp.hs.u64 p, -1, 0", 1},
      {"setp.le.s16 p, 5, 5", 1},
      {"add.u32 s, 0xFFFFFFFF, 1; setp.eq.b32 p, s, 0", 1},
      {"setp.ne.f32 p, 0f7FC00000, 1.0", 0},
      {"setp.neu.f32 p, 0f7FC00000, 1.0", 1},
      {"setp.gtu.f64 p, 1.0, 2.0", 0},
      {"setp.num.f64 p, 1.0, 2.0", 1},
      {"setp.eq.ftz.f32 p, 0f00000001, 0f80000000", 1},
      {"setp.eq.u32 q, 0, 1; setp.lt.and.s32 p, 1, 2, !q", 1},
      {"setp.eq.u32 q, 0, 0; setp.lt.xor.s32 q|p, 1, 2, q; mov.pred p, p", 1},
      {"set.gt.u32.f32 r, 2.0, 1.0", 0xFFFFFFFF},
      {"set.gt.f32.s32 r, 2, 1", 0x3F800000},
      {"setp.eq.u32 q, 0, 1; selp.f64 d, 1.0, 2.0, q", 0x4000000000000000},
      {"slct.u32.s32 r, 1, 2, -1", 2},
      {"slct.u32.f32 r, 1, 2, 0f80000000", 1},
  });
}

TEST(Instructions, MovesAndMemory) {
  expect_values({
      {"mov.b32 s, 1; mov.b32 t, -2; mov.b64 d, {t, s}", 0x1FFFFFFFE},
      {"mov.b64 e, 0x1111222233334444; mov.b64 {_, h, _, g}, e; mov.b32 r, {h, g}", 0x11113333},
      {".reg .b128 w; mov.b64 e, 1; mov.b64 f, 2; mov.b128 w, {e, f}; st.b128 [spare], w; ld.u64 d, [spare+8]", 2},
      {".reg .b128 w; st.u64 [spare+8], 9; ld.b128 w, [spare]; mov.b128 {e, f}, w; mov.b64 d, f", 9},
      {"st.u32 [spare], 0x1280; ld.global.s8 d, [spare]", 0xFFFFFFFFFFFFFF80},
      {"st.u32 [spare], 0x1280; ld.global.u8 r, [spare+1]", 0x12},
      {"mov.b16 h, 0x101; mov.b16 g, 2; st.v4.u8 [spare], {h, g, g, h}; ld.u32 r, [spare]", 0x01020201},
      {"st.u32 [spare], 0xFFFE0001; ld.v2.s16 {s, t}, [spare]; add.s32 r, s, t", 0xFFFFFFFF},
      {".local .u32 v; st.local.u32 [v], 7; cvta.local.u64 e, v; ld.u32 r, [e]", 7},
      {".shared .u32 v; cvta.shared.u64 e, v; st.u32 [e], 8; cvta.to.shared.u64 e, e; ld.shared.u32 r, [e]", 8},
      {".shared .u32 v[2]; st.shared.u32 [v], 3; mov.u32 s, v; add.u32 s, s, 4; ld.shared.u32 r, [s+-4]", 3},
      {".shared .u32 v; cvta.shared.u64 e, v; isspacep.shared p, e", 1},
      {".local .u32 v; cvta.local.u64 e, v; isspacep.global p, e", 0},
      {"cvta.param.u64 e, k_out; ld.u64 e, [e]; setp.eq.u64 p, e, out", 1},
  });
}

TEST(Instructions, Atomics) {
  expect_values({
      {"st.u32 [spare], 5; atom.add.u32 r, [spare], 2", 5},
      {"st.u32 [spare], 5; atom.global.inc.u32 s, [spare], 5; ld.u32 r, [spare]", 0},
      {"atom.dec.u32 s, [spare], 9; ld.u32 r, [spare]", 9},
      {"red.min.s32 [spare], -3; red.min.u32 [spare], 7; ld.u32 r, [spare]", 7},
      {"red.max.s64 [spare], -3; red.xor.b64 [spare], 6; red.and.b64 [spare], 3; ld.u64 d, [spare]", 2},
      {"atom.cas.b32 s, [spare], 1, 2; atom.cas.b32 s, [spare], 0, 3; atom.exch.b32 r, [spare], 4", 3},
      {"atom.cas.b16 h, [spare+2], 0, 3; ld.u32 r, [spare]", 0x30000},
      {"red.add.f64 [spare], 1.5; red.add.f64 [spare], 1.5; ld.f64 d, [spare]", 0x4008000000000000},
      {"red.global.add.f32 [spare], 0f00000001; ld.u32 r, [spare]", 0},
      {".shared .u32 v; st.shared.u32 [v], 0; red.shared.add.f32 [v], 0f00000001; ld.shared.u32 r, [v]", 1},
      {"mov.b32 s, 0x3C004000; red.add.noftz.f16x2 [spare], s; red.add.noftz.f16x2 [spare], s; ld.u32 r, [spare]", 0x40004400},
      {"mov.f32 s, 1.0; mov.f32 t, 2.0; red.global.add.v2.f32 [spare], {s, t}; ld.u64 d, [spare]", 0x400000003F800000},
      {".reg .b128 w, x; ld.b128 w, [spare]; mov.b128 x, {out, out}; atom.cas.b128 w, [spare], w, x; ld.u64 e, [spare+8]; setp.eq.u64 p, e, out", 1},
  });
}
// clang-format on

TEST(Instructions, IgnoreAndKeepTheHostsRoundingMode) {
  std::fesetround(FE_UPWARD);
  expect_values({{"add.rm.f32 s, 1.0, 1.0; add.f32 r, 0f3F800000, 0f33800000", 0x3F800000}});
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST(FloatFormat, NarrowsAsTheHostDoesInEveryMode) {
  Random random(1);
  for (const auto& [rounding, mode] :
       {std::pair(Rounding::NearestEven, FE_TONEAREST), std::pair(Rounding::Zero, FE_TOWARDZERO),
        std::pair(Rounding::Down, FE_DOWNWARD), std::pair(Rounding::Up, FE_UPWARD)}) {
    for (int i = 0; i < 20000; ++i) {
      // Short significands make ties, and the exponents span overflow and underflow.
      const unsigned zeros = random.below(64);
      const volatile std::uint64_t integer = random.next() >> zeros << random.below(zeros + 1);
      const volatile double real =
          std::ldexp(static_cast<double>(integer), static_cast<int>(random.below(340)) - 250) *
          (i % 2 * 2 - 1);
      std::fesetround(mode);
      const volatile auto from_integer = static_cast<float>(integer);
      const volatile auto from_real = static_cast<float>(real);
      std::fesetround(FE_TONEAREST);
      ASSERT_EQ(narrow_integer(kSingle, false, integer, rounding),
                std::bit_cast<std::uint32_t>(+from_integer));
      ASSERT_EQ(narrow(kSingle, real, rounding), std::bit_cast<std::uint32_t>(+from_real));
    }
  }
}

TEST(FloatFormat, EveryHalfSurvivesARoundTrip) {
  for (const FloatFormat format : {kHalf, kBrainHalf}) {
    for (std::uint64_t bits = 0; bits <= 0xFFFF; ++bits) {
      ASSERT_EQ(narrow(format, widen(format, bits)),
                format.magnitude(bits) > format.infinity() ? format.nan() : bits);
    }
  }
}

}  // namespace
}  // namespace longhaul::interpreter
