#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "interpreter/machine.h"
#include "interpreter/program.h"
#include "interpreter/symbols.h"
#include "platform/file.h"
#include "ptx/parser.h"

namespace longhaul::interpreter {
namespace {

TEST(DeviceMemory, FindsOnlyWhatIsAllocatedOrRegistered) {
  Memory memory(1000);
  const Address base = *memory.allocate(600);
  EXPECT_EQ(base % Memory::kAlignment, 0U);
  EXPECT_TRUE(memory.find(base + 592, 8));
  EXPECT_FALSE(memory.find(base + 593, 8));
  EXPECT_FALSE(memory.find(base - 1));
  EXPECT_FALSE(memory.allocate(401));
  EXPECT_FALSE(memory.free(base + 8));
  EXPECT_TRUE(memory.free(base));
  EXPECT_FALSE(memory.find(base));
  EXPECT_EQ(memory.used(), 0U);

  std::array<char, 16> host = {};
  EXPECT_TRUE(memory.register_host(&host[4], 8));
  EXPECT_FALSE(memory.register_host(host.data(), 5));
  EXPECT_FALSE(memory.register_host(&host[11], 2));
  EXPECT_TRUE(memory.register_host(&host[12], 4));
  EXPECT_FALSE(memory.free(address_of(&host[4])));
  EXPECT_TRUE(memory.unregister_host(&host[4]));
}

TEST(Modules, HaveTheirOwnInitialisedVariables) {
  const std::string body =
      "atom.global.add.u32 r, [count], 1; ld.global.u64 d, [pointers]; ld.u32 s, [d]; add.u32 r, r, s;"
      "ld.global.u64 d, [pointers+8]; ld.const.u32 s, [d]; add.u32 r, r, s;";
  const std::string variables =
      ".global .u32 count = 5; .const .u8 pad; .const .u32 c[3] = {100, 20}; .global .u64 pointers[2] = "
      "{generic(c), c+4};";
  Machine machine(body, variables);
  EXPECT_EQ(machine.run(), Words{125});
  EXPECT_EQ(machine.run(), Words{126});
  EXPECT_EQ(machine.module->variable("c")->bytes, 12U);
  *host_pointer(machine.module->variable("c")->address) = std::byte{0};
  EXPECT_EQ(machine.run(), Words{27});

  const std::uint64_t used = machine.device.memory().used();
  machine.module = std::move(*machine.device.load(*ptx::parse(kernel_text(body, variables))));
  EXPECT_EQ(machine.run(), Words{125});
  EXPECT_EQ(machine.device.memory().used(), used);
  EXPECT_FALSE(machine.module->variable("absent"));
  EXPECT_FALSE(
      machine.device.load(*ptx::parse(kernel_text("", ".extern .global .u32 x; .global .u64 y = x;"))));
}

TEST(Modules, ReportKernelFactsAndOccupancy) {
  Device device;
  const auto module = device.load(*ptx::parse(
      ".version 8.0 .target sm_80 .address_size 64 .shared .b8 unused[999]; .shared .align 4 .b8 tile[40000];"
      ".func go() { .local .u32 x[3]; st.local.u32 [x], 0; st.shared.u32 [tile], 0; }"
      ".entry k(.param .u8 a, .param .align 16 .b8 b[20]) .maxntid 16, 16 { .local .u32 y; st.local.u32 [y], "
      "0; call go; }"));
  const Kernel& kernel = *(*module)->kernel("k");
  EXPECT_EQ(kernel.facts().parameters[1].offset, 16U);
  EXPECT_EQ(kernel.facts().parameter_bytes, 36U);
  EXPECT_EQ(kernel.facts().static_shared_bytes, 40000U);
  EXPECT_EQ(kernel.facts().local_bytes, 16U);
  EXPECT_EQ(device.blocks_per_multiprocessor(kernel, 256, 0), 5U);
  EXPECT_EQ(device.resident_blocks(kernel, 256, 100'000), device.limits().multiprocessors);
  EXPECT_EQ(device.resident_blocks(kernel, 257, 0), 0U);
  EXPECT_EQ((*module)->kernel("go"), nullptr);
}

TEST(Addresses, RepeatBetweenLaunchesExceptForParameters) {
  for (const char* address :
       {".local .u32 v; cvta.local.u64 d, v;", ".shared .u32 v; cvta.shared.u64 d, v;"}) {
    Machine machine(std::string(address) + "cvt.u32.u64 r, d;", {}, seeded(1));
    EXPECT_EQ(machine.run(2, 2), Words(4, machine.run()[0]));
  }
  Machine machine(
      "ld.u64 d, [spare]; cvta.param.u64 e, k_out; st.u64 [spare], e; setp.ne.u64 p, d, 0; @p ld.u32 r, "
      "[d];");
  machine.run();
  EXPECT_EQ(machine.fault().kind, FaultKind::OutOfBounds);
}

TEST(Addresses, ExternSharedArraysAliasDynamicMemory) {
  Machine machine(
      ".shared .u8 v; st.shared.u8 [v], 1; mov.u32 s, %dynamic_smem_size; st.shared.u32 [a+60], s; "
      "ld.shared.u32 r, [b+60];",
      ".extern .shared .align 16 .b8 a[]; .extern .shared .u32 b[];");
  EXPECT_TRUE(machine.launch({.dynamic_shared_bytes = 64}));
  EXPECT_EQ(machine.results()[0], 64U);
  EXPECT_EQ(machine.launch({.dynamic_shared_bytes = 60}).error().kind, FaultKind::OutOfBounds);
}

TEST(Addresses, ReservedSharedMemoryStartsZeroedInEachBlock) {
  EXPECT_EQ(Machine("mov.u32 s, %reserved_smem_offset_1; atom.shared.add.u32 r, [s+284], 1;", {},
                    {.max_resident_blocks = 1})
                .run(2, 2),
            (Words{0, 1, 0, 1}));
  EXPECT_EQ(Machine("ld.shared.u32 r, [tid];").fault().kind, FaultKind::OutOfBounds);
}

TEST(SpecialRegisters, DescribeTheLastThread) {
  const std::vector<std::pair<std::string, std::uint32_t>> registers = {{"%tid.y", 2},
                                                                        {"%tid.z", 4},
                                                                        {"%ntid.z", 5},
                                                                        {"%ctaid.y", 1},
                                                                        {"%nctaid.z", 3},
                                                                        {"%laneid", 27},
                                                                        {"%warpid", 1},
                                                                        {"%lanemask_eq", 0x08000000},
                                                                        {"%lanemask_lt", 0x07FFFFFF},
                                                                        {"%lanemask_le", 0x0FFFFFFF},
                                                                        {"%lanemask_ge", 0xF8000000},
                                                                        {"%lanemask_gt", 0xF0000000},
                                                                        {"%envreg2", 77},
                                                                        {"%nsmid", 4},
                                                                        {"%cluster_nctarank", 1}};
  for (const auto& [name, value] : registers) {
    Machine machine("mov.u32 r, " + name + ";", {}, {.max_resident_blocks = 1});
    EXPECT_TRUE(machine.launch({.grid = {1, 2, 3}, .block = {4, 3, 5}, .environment = {0, 0, 77}}));
    EXPECT_EQ(machine.results()[3], value) << name;
  }
}

TEST(Calls, RecurseWithTheirOwnRegistersAndFrames) {
  const std::string fibonacci =
      ".func (.param .b32 y) fib(.param .b32 x) { .reg .b32 n, a; .reg .pred p; .local .u32 kept;"
      " ld.param.b32 n, [x]; setp.lt.u32 p, n, 2; @p bra DONE;"
      " { .param .b32 i; .param .b32 o; sub.u32 a, n, 1; st.param.b32 [i], a; call (o), fib, (i); "
      "ld.param.b32 a, [o]; }"
      " st.local.u32 [kept], a;"
      " { .param .b32 i; .param .b32 o; sub.u32 a, n, 2; st.param.b32 [i], a; call (o), fib, (i); "
      "ld.param.b32 a, [o]; }"
      " ld.local.u32 n, [kept]; add.u32 n, n, a; DONE: st.param.b32 [y], n; ret; }"
      ".func (.reg .b32 y) gcd(.reg .b32 a, .reg .b32 b) { .reg .pred p; mov.b32 y, a; setp.eq.u32 p, b, 0; "
      "@p ret;"
      " rem.u32 a, a, b; call (y), gcd, (b, a); }";
  for (const DeviceOptions& options : every_schedule()) {
    EXPECT_EQ(
        Machine(
            ".param .b32 i; .param .b32 o; st.param.b32 [i], tid; call (o), fib, (i); ld.param.b32 r, [o];",
            fibonacci, options)
            .run(10),
        (Words{0, 1, 1, 2, 3, 5, 8, 13, 21, 34}));
    EXPECT_EQ(Machine("call (r), gcd, (tid, 12);", fibonacci, options).run(10),
              (Words{12, 1, 2, 3, 4, 1, 6, 1, 4, 3}));
  }
}

TEST(Calls, PointersCountFirstMentions) {
  Machine machine(
      "call (r), direct; mov.u64 d, late; ld.global.u64 e, [table+8]; setp.eq.u32 p, tid, 0; selp.b64 d, d, "
      "e, p;"
      "P: .callprototype (.reg .b32 _) _ (); call (r), d, P;",
      ".func (.reg .b32 y) direct() { mov.b32 y, 0; } .func (.reg .b32 y) late() { mov.b32 y, 1; }"
      ".func (.reg .b32 y) second() { mov.b32 y, 2; } .func (.reg .b32 y) first() { mov.b32 y, 3; }"
      ".global .u64 table[3] = {first, second, first};");
  EXPECT_EQ(machine.run(2), (Words{1, 2}));
  const Symbols& symbols = machine.module->symbols();
  EXPECT_EQ(symbols.pointer_to(symbols.function("first")), 8U);
  EXPECT_EQ(symbols.pointer_to(symbols.function("second")), 16U);
  EXPECT_EQ(symbols.pointer_to(symbols.function("late")), 24U);
  EXPECT_FALSE(symbols.pointer_to(symbols.function("direct")));
}

TEST(Calls, IndexedBranchesAndAlloca) {
  EXPECT_EQ(Machine("T: .branchtargets B, A, B; brx.idx tid, T; A: mov.u32 r, 1; bra D; B: mov.u32 r, 2; D:")
                .run(3),
            (Words{2, 1, 2}));
  EXPECT_EQ(Machine("mov.u32 r, 0; L: stacksave.u64 e; alloca.u64 d, 4096, 16; st.local.u32 [d+4092], r; "
                    "ld.local.u32 r, [d+4092];"
                    "stackrestore.u64 e; add.u32 r, r, 1; setp.lt.u32 p, r, 100; @p bra L;")
                .run(),
            Words{100});
}

TEST(Calls, MallocGivesNullWhenTheHeapIsFull) {
  Machine machine("call (d), malloc, (600); setp.ne.u64 p, d, 0; @p st.u32 [d+596], 1; selp.u32 r, 1, 0, p;",
                  ".extern .func (.reg .b64 y) malloc(.reg .b64 x);");
  machine.device.memory().set_heap_limit(1500);
  EXPECT_EQ(machine.run(3), (Words{1, 1, 0}));
}

TEST(Calls, Printf) {
  Machine machine("add.u64 d, spare, 256; call (r), vprintf, (d, spare);",
                  ".extern .func (.reg .b32 n) vprintf(.reg .b64 a, .reg .b64 b);");
  const struct {
    int negative = -5;
    double real = 2.5;
    const char* text = "hello";
    int width = 4, letter = 'x';
    long long big = 1LL << 40;
  } arguments;
  ASSERT_TRUE(machine.device.memory().register_host(host_pointer(address_of(arguments.text)), 6));
  std::memcpy(machine.spare(), &arguments, sizeof arguments);
  const std::string format = "%04d|%-6.2f|%.3s|%*c|%#llx|100%%|%n%\n";
  std::memcpy(machine.spare() + 64, format.c_str(), format.size() + 1);
  EXPECT_EQ(machine.run(), Words{6});
  EXPECT_EQ(machine.printed, "-005|2.50  |hel|   x|0x10000000000|100%|%n%\n");
}

TEST(AsyncCopies, LandOnlyAtTheirWait) {
  const auto seen = [](const std::string& wait) {
    return Machine(
               ".shared .align 16 .u32 v[8]; st.shared.u32 [v], 0; st.shared.u32 [v+16], 0; st.u32 [spare], "
               "0x01010101;"
               "cp.async.cg.shared.global [v], [spare], 16; cp.async.commit_group;"
               "cp.async.ca.shared.global [v+16], [spare], 4, 1;" +
               wait + "ld.shared.u32 r, [v]; ld.shared.u32 s, [v+16]; add.u32 r, r, s;")
        .run()[0];
  };
  EXPECT_EQ(seen(""), 0U);
  EXPECT_EQ(seen("cp.async.wait_group 1;"), 0U);
  EXPECT_EQ(seen("cp.async.wait_group 0;"), 0x01010101U);
  EXPECT_EQ(seen("cp.async.commit_group; cp.async.wait_group 1;"), 0x01010101U);
  EXPECT_EQ(seen("cp.async.wait_all;"), 0x01010102U);
}

TEST(Textures, FetchAndFilter) {
  const auto fetch = [](const std::string& code, Texture texture) {
    Machine machine("ld.u64 d, [spare];" + code);
    const std::array<float, 8> texels = {1, 2, 4, 8, 10, 20, 40, 80};
    std::memcpy(machine.spare() + 128, texels.data(), sizeof texels);
    texture.data = address_of(machine.spare() + 128);
    texture.channel = Texture::Channel::Float;
    machine.spare()[0] = static_cast<std::uint32_t>(*machine.device.create_texture(texture));
    return std::bit_cast<float>(machine.run()[0]);
  };
  const auto at = [](const std::string& form, const std::string& where) {
    return "tex." + form + " {r, s, t, u}, [d, {" + where + "}];";
  };
  using enum Texture::Edge;
  EXPECT_EQ(fetch(at("1d.v4.f32.s32", "5"), {.width = 8, .linear_memory = true}), 20);
  EXPECT_EQ(fetch(at("1d.v4.f32.s32", "8"), {.width = 8, .linear_memory = true}), 0);
  EXPECT_EQ(fetch(at("1d.v4.f32.s32", "1") + "mov.b32 r, t;", {.width = 2, .channels = 4}), 40);
  EXPECT_EQ(fetch(at("2d.v4.f32.f32", "9.0, 1.5"), {.width = 3, .height = 2, .pitch = 16}), 40);
  EXPECT_EQ(
      fetch(at("2d.v4.f32.f32", "1.0, 1.0"), {.width = 4, .height = 2, .pitch = 16, .linear_filter = true}),
      8.25);
  EXPECT_EQ(fetch(at("1d.v4.f32.f32", "1.3"), {.width = 4, .normalized_coordinates = true, .edges = {Wrap}}),
            2);
  EXPECT_EQ(
      fetch(at("1d.v4.f32.f32", "1.3"), {.width = 4, .normalized_coordinates = true, .edges = {Mirror}}), 4);
  EXPECT_EQ(fetch(at("1d.v4.f32.f32", "-0.5"), {.width = 4, .edges = {Border}, .border = {7}}), 7);
  EXPECT_FALSE(Device().create_texture({.data = 512, .width = 4}));
}

#ifdef LONGHAUL_WORKLOADS_DIR
TEST(Workloads, UseOnlySupportedInstructions) {
  const std::vector<std::string> names = platform::list_folder(LONGHAUL_WORKLOADS_DIR).value();
  std::size_t modules = 0;
  for (const std::string& name : names) {
    if (!name.ends_with(".ptx")) continue;
    ++modules;
    Device device;
    const auto module = device.load(
        ptx::parse(platform::read_file(LONGHAUL_WORKLOADS_DIR "/" + name, 1 << 24).value()).value());
    for (const auto& kernel : module.value()->kernels()) {
      EXPECT_EQ(kernel->program().messages, std::vector<std::string>{}) << kernel->name();
    }
  }
  EXPECT_GE(modules, 20U);
}
#endif

}  // namespace
}  // namespace longhaul::interpreter
