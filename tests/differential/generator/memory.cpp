// Private arrays in local and shared memory, read-only data, and atomics whose order does not matter.
#include <fmt/core.h>

#include "differential/generator/statements.h"

namespace longhaul::differential {
namespace {

void fill_private(Routine& r, const std::string& space, const std::string& address) {
  r.emit("st." + space + ".v4.u32", {at(address), fmt::format("{{{0}, {1}, {1}, {0}}}", r.hash, r.thread)});
}

std::string any_pointer(Routine& r) {
  if (r.pointers.size() == 1 || r.random.percent(50)) return r.random.pick(r.pointers);
  return r.compute("selp.b64",
                   {r.random.pick(r.pointers), r.random.pick(r.pointers), r.test("lt.s32", {r.hash, 0})});
}

// The address of an element that the hash chooses.
std::string element_of(Routine& r, const std::string& base, unsigned bytes, unsigned element_bytes) {
  return r.compute_as("u64", "mad.wide.u32",
                      {r.compute("and.b32", {r.hash, bytes / element_bytes - 1}), element_bytes, base});
}

void read_and_write(Routine& r, const std::string& space, const std::string& base) {
  const unsigned bytes = r.random.pick({1, 2, 4, 4});
  const std::string type = fmt::format("{}.u{}", space, 8 * bytes);
  stir(r, r.compute_as("u32", "ld" + type, {at(element_of(r, base, kPrivateBytes, bytes))}));
  r.emit("st" + type, {at(element_of(r, base, kPrivateBytes, bytes)), r.hash});
}

std::string load_parameter(Routine& r) {
  switch (r.random.below(4)) {
    case 0:
      return r.compute("ld.param.u32", {at(element_of(r, r.compute("mov.u64", {"blob"}), kBlobBytes, 4))});
    case 1: {
      const std::string generic = r.compute("cvta.param.u64", {r.compute("mov.u64", {"blob"})});
      return r.compute("ld.u32", {at(element_of(r, generic, kBlobBytes, 4))});
    }
    case 2:
      return r.compute("ld.global.nc.u32", {at(element_of(r, r.compute("ld.param.u64", {"[in]"}), 1024, 4))});
    default:
      return r.compute("ld.param.u32", {at("blob", 4 * r.random.below(kBlobBytes / 4))});
  }
}

}  // namespace

std::string tile_word(Routine& r, Tile tile, const Term& index) {
  const std::string base = r.compute("mov.u32", {r.program.tiles.at(static_cast<std::size_t>(tile))});
  return r.compute("mad.lo.u32", {index, tile == Tile::Private ? kPrivateBytes : 4, base});
}

void create_frame(Routine& r) {
  r.frame = r.new_name("frame");
  r.declare(
      fmt::format(".local .align 16 .b8 {}[{}];", r.frame, kPrivateBytes + r.random.pick({0, 0, 3, 24})));
  fill_private(r, "local", r.frame);
  if (r.pointers.empty() || r.random.percent(80)) {
    r.pointers.push_back(r.compute("cvta.local.u64", {r.compute("mov.u64", {r.frame})}));
  }
}

void create_private_tile(Routine& r) {
  const std::string address = tile_word(r, Tile::Private, r.thread);
  fill_private(r, "shared", address);
  r.pointers.push_back(r.compute("cvta.shared.u64", {r.compute_as("u64", "cvt.u64.u32", {address})}));
}

void stir_private_memory(Routine& r) {
  for (const std::string& pointer : r.pointers) {
    const std::string sum = r.compute(
        "mad.lo.u64", {r.compute("ld.u64", {at(pointer)}), 3, r.compute("ld.u64", {at(pointer, 8)})});
    stir(r,
         r.compute_as("u32", "cvt.u32.u64", {r.compute("xor.b64", {sum, r.compute("shr.u64", {sum, 32})})}));
  }
}

void private_access(Routine& r, const Scope& scope) {
  if (!r.frame.empty() && r.random.percent(40)) {
    read_and_write(r, ".local", r.compute("mov.u64", {r.frame}));
  } else if (!r.pointers.empty()) {
    read_and_write(r, "", any_pointer(r));
  } else {
    arithmetic(r, scope);
  }
}

// The address never changes but the word does, so loading it again on resuming would be wrong.
void held_load(Routine& r, const Scope& scope) {
  if (r.pointers.empty()) return held_value(r, scope);
  const std::string address = at(r.random.pick(r.pointers), 4 * r.random.below(kPrivateBytes / 4));
  const std::string held = r.compute("ld.u32", {address});
  r.emit("st.u32", {address, r.hash});
  sequence(r, scope);
  stir(r, held);
}

void stored_pointer(Routine& r, const Scope& scope) {
  if (r.pointers.empty()) return held_value(r, scope);
  const std::string cell = r.new_name("cell");
  r.declare(fmt::format(".local .align 8 .b8 {}[16];", cell));
  r.emit("st.local.u64", {at(cell), any_pointer(r)});
  r.emit("st.local.u64", {at(cell, 8), any_pointer(r)});
  sequence(r, scope);
  read_and_write(r, "", r.compute("ld.local.u64", {at(element_of(r, r.compute("mov.u64", {cell}), 16, 8))}));
}

void read_only_load(Routine& r, const Scope& /*scope*/) {
  if (r.is_kernel && r.random.percent(60)) return stir(r, load_parameter(r));
  const std::string space = r.random.pick({"const", "global"});
  const std::string table = r.compute("mov.u64", {space + "_table"});
  if (r.random.percent(30)) {
    const std::string generic = r.compute("cvta." + space + ".u64", {table});
    stir(r, r.compute("ld.u32", {at(element_of(r, generic, 4 * kTableWords, 4))}));
  } else {
    stir(r, r.compute("ld." + space + ".u32", {at(element_of(r, table, 4 * kTableWords, 4))}));
  }
}

// Unlike a store, an addition shows when it is done twice.
void global_atomic(Routine& r, const Scope& /*scope*/) {
  switch (r.random.below(4)) {
    case 0:
      return r.emit("red.global.xor.b32", {at("totals"), r.hash});
    case 1:
      return r.emit("atom.global.max.u32", {r.new_register("u32"), at("totals", 4), r.hash});
    default:
      return r.emit("red.global.add.u32", {at(r.output, 4), r.hash});
  }
}

void shared_atomics(Routine& r, const Scope& scope) {
  const std::string counter = r.new_name("counter");
  r.declare(fmt::format(".shared .u32 {};", counter));
  r.emit_if(r.test("eq.u32", {r.thread, 0}), "st.shared.u32", {at(counter), 0});
  r.emit("bar.sync", {0});
  r.emit("red.shared.add.u32", {at(counter), r.hash});
  Scope between = scope;
  between.escapes.clear();
  statement(r, between);
  r.emit("atom.shared.add.u32", {r.new_register("u32"), at(counter), r.hash});
  r.emit("bar.sync", {0});
  stir(r, r.compute("ld.shared.u32", {at(counter)}));
  r.emit("bar.sync", {0});
}

}  // namespace longhaul::differential
