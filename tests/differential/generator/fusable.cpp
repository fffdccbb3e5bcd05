// Products and sums with no rounding suffix, apart from each other. Each sum cancels most of its product, so
// its bits show whether the product was rounded first.
#include "differential/generator/statements.h"

namespace longhaul::differential {
namespace {

// Between 1 and 2. Where it comes from decides how far ptxas will go to fuse.
std::string scale_factor(Routine& r, const std::string& type) {
  switch (r.random.below(7)) {
    case 0:
      return r.random.pick({"1.1", "1.3"});
    case 1:
      return r.compute("mov." + type, {"1.3"});
    case 2:
      return r.compute("ld.const." + type, {at("scale_" + type)});
    case 3:
    case 4:
      return r.is_kernel ? r.compute("ld.param." + type, {at("blob", type == "f32" ? 0 : 8)}) : "1.1";
    default:
      return r.compute("fma.rn." + type,
                       {r.compute_as(type, "cvt.rn." + type + ".u32", {r.hash}), "2.1e-10", "1.0"});
  }
}

struct Product {
  std::string type, opcode, factor, scale, result;
  bool scale_first = false;
};

void write_product(Routine& r, const Product& product, const std::string& source) {
  r.emit("cvt.rn." + product.type + ".s32", {product.factor, source});
  r.emit(product.opcode, {product.result, product.scale_first ? product.scale : product.factor,
                          product.scale_first ? product.factor : product.scale});
}

Product new_product(Routine& r, const std::string& source) {
  const std::string type = r.random.pick({"f32", "f32", "f64"});
  const bool divides = type == "f32" && r.random.percent(20);
  Product product = {
      .type = type,
      .opcode = divides ? r.random.pick({"div.approx.f32", "div.approx.f32", "div.full.f32"}) : "mul." + type,
      .factor = r.new_register(type),
      .scale = scale_factor(r, type),
      .result = r.new_register(type),
      .scale_first = !divides && r.random.percent(30)};
  write_product(r, product, source);
  return product;
}

std::string any_use(Routine& r, const Product& product) {
  const std::string& type = product.type;
  switch (r.random.below(9)) {
    case 0:
      return product.result;
    case 1:
      return r.compute("add." + type, {r.compute("neg." + type, {product.result}), product.factor});
    case 2:
      return r.compute("add." + type, {r.compute("neg." + type, {product.factor}), product.result});
    case 3:
      return r.compute("sub." + type, {r.compute("mov." + type, {product.result}), product.factor});
    case 4:
    case 5:
      return r.compute("sub." + type, {product.factor, product.result});
    default:
      return r.compute("sub." + type, {product.result, product.factor});
  }
}

void use_product(Routine& r, const Product& product, unsigned percent) {
  if (!r.random.percent(percent)) return;
  const std::string value = any_use(r, product);
  stir(r, product.type == "f32" ? r.compute("mov.b32", {value})
                                : r.compute_as("u32", "cvt.u32.u64", {r.compute("mov.b64", {value})}));
}

}  // namespace

void fusable_pair(Routine& r, const Scope& scope) {
  const Product product =
      new_product(r, r.random.percent(70) ? r.hash : r.compute("mad.lo.u32", {r.thread, 40503, 77777777}));
  use_product(r, product, 30);
  if (r.random.percent(80)) statement(r, scope);
  use_product(r, product, 100);
  use_product(r, product, 20);
}

// One product enters the loop from outside. The other is made in it, and may cross the back edge or leave.
void fusable_loop(Routine& r, const Scope& scope) {
  const Scope inner = narrow(r, scope);
  const std::string trips = r.random.percent(50) ? r.compute("mov.u32", {r.random.between(1, 6)})
                                                 : r.compute("add.u32", {number(r, inner, 6), 1});
  const Product outside = new_product(r, r.hash);
  const Product inside = new_product(r, r.compute("not.b32", {r.hash}));
  const std::string head = r.new_name("Fusable");
  Scope body = inner.share(4);
  body.uniform.push_back(trips);
  r.place(head);
  use_product(r, inside, 40);
  // A sum that the loop does not change is refused.
  if (r.random.percent(85)) r.emit("add.rn." + outside.type, {outside.factor, outside.factor, "1.0"});
  use_product(r, outside, 70);
  statement(r, body);
  write_product(r, inside, r.hash);
  use_product(r, inside, 40);
  r.emit("sub.u32", {trips, trips, 1});
  r.emit_if(r.test("ne.u32", {trips, 0}), "bra", {head});
  use_product(r, inside, 60);
  use_product(r, outside, 40);
}

}  // namespace longhaul::differential
