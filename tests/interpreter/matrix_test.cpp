#include <gtest/gtest.h>

#include <bit>
#include <cstring>

#include "interpreter/float_format.h"
#include "interpreter/machine.h"

namespace longhaul::interpreter {
namespace {

// Small integers, so that every sum is exact.
int a_at(unsigned row, unsigned k) { return static_cast<int>((row * 7 + k * k) % 11) - 5; }
int b_at(unsigned k, unsigned column) { return static_cast<int>((k * 5 + column * column * 3) % 13) - 6; }

float product_at(unsigned row, unsigned column) {
  int sum = 0;
  for (unsigned k = 0; k < 16; ++k) sum += a_at(row, k) * b_at(k, column);
  return static_cast<float>(sum);
}

template <class Source>
void put_halves(std::uint32_t* place, unsigned outer, unsigned inner, const Source& value) {
  std::vector<std::uint16_t> halves(outer * inner);
  for (unsigned i = 0; i < outer * inner; ++i)
    halves[i] = static_cast<std::uint16_t>(narrow(kHalf, value(i / inner, i % inner)));
  std::memcpy(place, halves.data(), 2 * halves.size());
}

TEST(Matrices, WmmaMultipliesInEveryShape) {
  for (const auto& [m, n] : {std::pair(16U, 16U), std::pair(32U, 8U), std::pair(8U, 32U)}) {
    Machine machine(fmt::format(".reg .b32 a<8>, b<8>, c<8>;"
                                "wmma.load.a.sync.aligned.row.{0}.global.f16 {1}, [spare], 16;"
                                "wmma.load.b.sync.aligned.row.{0}.f16 {2}, [spare+1024];"
                                "wmma.load.c.sync.aligned.row.{0}.f32 {3}, [out];"
                                "wmma.mma.sync.aligned.row.row.{0}.f32.f32 {3}, {1}, {2}, {3};"
                                "wmma.mma.sync.aligned.row.row.{0}.f32.f32 {3}, {1}, {2}, {3};"
                                "wmma.store.d.sync.aligned.col.{0}.f32 [out], {3}, 40; exit;",
                                fmt::format("m{}n{}k16", m, n), "{a0, a1, a2, a3, a4, a5, a6, a7}",
                                "{b0, b1, b2, b3, b4, b5, b6, b7}", "{c0, c1, c2, c3, c4, c5, c6, c7}"),
                    {}, seeded(m));
    put_halves(machine.spare(), m, 16, a_at);
    put_halves(machine.spare() + 256, 16, n, b_at);
    machine.run(32);
    for (unsigned i = 0; i < m * n; ++i) {
      ASSERT_EQ(std::bit_cast<float>(machine.results()[i % n * 40 + i / n]), 2 * product_at(i / n, i % n))
          << m << " " << i;
    }
  }
}

TEST(Matrices, LdmatrixFeedsMmaInTheDocumentedLayout) {
  Machine machine(
      ".shared .align 16 .b8 v[1024]; .reg .b32 a<4>, b<2>, c<4>; mov.u32 u, v;"
      "mad.wide.u32 d, lane, 16, spare; mad.lo.u32 s, lane, 16, u;"
      "cp.async.cg.shared.global [s], [d], 16; cp.async.cg.shared.global [s+512], [d+512], 16;"
      "cp.async.wait_all; bar.warp.sync -1;"
      "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {b0, b1}, [s+512];"
      "and.b32 s, lane, 15; and.b32 t, lane, 16; mad.lo.u32 s, s, 32, t; add.u32 s, s, u;"
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, a1, a2, a3}, [s]; mov.b32 t, 0;"
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {c0, c1, c2, c3}, {a0, a1, a2, a3}, {b0, b1}, {t, "
      "t, t, t};"
      "mad.wide.u32 d, lane, 16, out; st.v4.b32 [d], {c0, c1, c2, c3}; exit;",
      {}, seeded(1));
  put_halves(machine.spare(), 16, 16, a_at);
  put_halves(machine.spare() + 128, 16, 8, b_at);
  machine.run(32);
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned i = 0; i < 4; ++i) {
      ASSERT_EQ(std::bit_cast<float>(machine.results()[4 * lane + i]),
                product_at(lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2));
    }
  }
}

TEST(Matrices, MovmatrixAndStmatrixTranspose) {
  const std::string numbered = "mad.lo.u32 s, lane, 0x20002, 0x10000;";
  Words transposed;
  for (unsigned lane = 0; lane < 32; ++lane)
    transposed.push_back((lane % 4 * 16 + lane / 4) * 0x10001 + 0x80000);
  EXPECT_EQ(Machine(numbered + "movmatrix.sync.aligned.m8n8.trans.b16 r, s;").run(32), transposed);
  EXPECT_EQ(Machine(numbered + ".shared .align 16 .b8 v[128]; mov.u32 u, v; mad.lo.u32 t, lane, 16, u;"
                               "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [t], {s}; mad.lo.u32 t, lane, "
                               "4, u; ld.shared.u32 r, [t];")
                .run(32),
            transposed);
}

TEST(Matrices, IntegerMmaIsSignedAndNeedsAWholeWarp) {
  Machine machine(
      "mov.b32 s, 0xFF010203; mov.b32 t, 0xFF010101; mov.b32 u, 7;"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.u8.s32 {r, u}, {s}, {t}, {u, u};");
  EXPECT_EQ(machine.run(32), Words(32, static_cast<std::uint32_t>(4 * (6 - 255) + 7)));
  EXPECT_EQ(machine.fault(31).kind, FaultKind::BadSynchronisation);
}

}  // namespace
}  // namespace longhaul::interpreter
