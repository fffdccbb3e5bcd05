// Tensor-core instructions: mma, wmma, ldmatrix, stmatrix and movmatrix.
//
// All fragments follow one scheme, the one that PTX documents for `mma`. A matrix is cut into tiles of eight
// rows, taken column by column. Lane L holds some adjacent elements of row L / 4 of each tile, in the (L %
// 4)th quarter of that row. B is held as its transpose. A `wmma` fragment with registers to spare repeats its
// tiles.
//
// Products are summed in double precision and rounded once, so the last bits may differ from a GPU's.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "interpreter/ops/lanewise.h"
#include "interpreter/ops/memory_access.h"
#include "interpreter/ops/waiting.h"

namespace longhaul::interpreter {
namespace {

using ptx::Type;

constexpr LaneMask kWholeWarp = ~LaneMask{0};

struct Position {
  unsigned row, column;
};

// Where element `index` of a lane lies in the matrix, and in that lane's registers.
Position position_of(const Fragment& fragment, unsigned lane, unsigned index) {
  const unsigned tile = index % fragment.lane_elements() / fragment.adjacent;
  const unsigned tile_rows = fragment.rows / 8;
  return {tile % tile_rows * 8 + lane / 4,
          (tile / tile_rows * 4 + lane % 4) * fragment.adjacent + index % fragment.adjacent};
}

std::uint64_t read_element(const Context& context, const Fragment& fragment, unsigned lane, unsigned index) {
  const unsigned per_register = fragment.register_elements();
  return context.cell(fragment.registers[index / per_register], lane) >>
         (index % per_register * fragment.bits);
}

// Fills every register with `value(lane, position)`.
template <class Source>
void fill_fragment(const Context& context, const Fragment& fragment, const Source& value) {
  const unsigned per_register = fragment.register_elements();
  for (const unsigned lane : Lanes{kWholeWarp}) {
    unsigned index = 0;
    for (const Row row : fragment.registers) {
      std::uint64_t cell = 0;
      for (unsigned i = 0; i < per_register; ++i) {
        cell |= (value(lane, position_of(fragment, lane, index++)) & low_mask(fragment.bits))
                << (i * fragment.bits);
      }
      context.cell(row, lane) = cell;
    }
  }
}

double element_value(const Fragment& fragment, std::uint64_t bits) {
  if (fragment.is_tensor_float)
    return widen(kTensorFloat, bits >> (kSingle.fraction_bits - kTensorFloat.fraction_bits));
  if (ptx::is_float(fragment.type)) return widen(format_of(fragment.type), bits);
  return static_cast<double>(
      static_cast<std::int64_t>(extend(bits, fragment.bits, ptx::is_signed(fragment.type))));
}

// Row by row.
std::vector<double> read_matrix(const Context& context, const Fragment& fragment) {
  std::vector<double> matrix(std::size_t{fragment.rows} * fragment.columns);
  for (const unsigned lane : Lanes{kWholeWarp}) {
    for (unsigned index = 0; index < fragment.lane_elements(); ++index) {
      const auto [row, column] = position_of(fragment, lane, index);
      matrix[row * fragment.columns + column] =
          element_value(fragment, read_element(context, fragment, lane, index));
    }
  }
  return matrix;
}

void require_whole_warp(const Context& context, LaneMask lanes) {
  if (lanes == kWholeWarp) return;
  context.fault(FaultKind::BadSynchronisation, first_lane(lanes),
                fmt::format("a matrix instruction needs all 32 lanes, but only {:#010x} are left", lanes));
}

// The Op's `mode` is the first of its fragments in Program::fragments: D, A, B and C.
void multiply_matrices(Context& context, const Op& op, LaneMask lanes) {
  require_whole_warp(context, lanes);
  const Fragment* fragments = &context.program().fragments[op.mode];
  const Fragment& result = fragments[0];
  const std::vector<double> a = read_matrix(context, fragments[1]);
  const std::vector<double> b = read_matrix(context, fragments[2]);
  const std::vector<double> c = read_matrix(context, fragments[3]);
  const unsigned depth = fragments[1].columns;
  fill_fragment(context, result, [&](unsigned /*lane*/, Position at) {
    double sum = c[at.row * result.columns + at.column];
    for (unsigned k = 0; k < depth; ++k) sum = std::fma(a[at.row * depth + k], b[at.column * depth + k], sum);
    if (ptx::is_float(result.type)) return narrow(format_of(result.type), sum);
    using Range = std::numeric_limits<std::int32_t>;
    return static_cast<std::uint64_t>(
        static_cast<std::int64_t>(op.saturate ? std::clamp<double>(sum, Range::min(), Range::max()) : sum));
  });
}

// Row `b` is the stride, in elements.
std::byte* locate_element(Context& context, const Op& op, unsigned lane, Position at, Access access) {
  const Fragment& fragment = context.program().fragments[op.mode];
  const std::uint64_t stride = static_cast<std::uint32_t>(context.cell(op.b, lane));
  const std::uint64_t index =
      fragment.rows_are_contiguous ? at.row * stride + at.column : at.column * stride + at.row;
  const std::uint32_t bytes = fragment.bits / 8;
  return context.locate(op.space, context.cell(op.a, lane) + op.offset + index * bytes, bytes, lane, access);
}

void load_fragment(Context& context, const Op& op, LaneMask lanes) {
  require_whole_warp(context, lanes);
  const Fragment& fragment = context.program().fragments[op.mode];
  fill_fragment(context, fragment, [&](unsigned lane, Position at) {
    return load_bits(locate_element(context, op, lane, at, Access::Read), fragment.bits / 8);
  });
}

void store_fragment(Context& context, const Op& op, LaneMask lanes) {
  require_whole_warp(context, lanes);
  const Fragment& fragment = context.program().fragments[op.mode];
  for (const unsigned lane : Lanes{lanes}) {
    for (unsigned index = 0; index < fragment.lane_elements(); ++index) {
      std::byte* place = locate_element(context, op, lane, position_of(fragment, lane, index), Access::Write);
      store_bits(place, fragment.bits / 8, read_element(context, fragment, lane, index));
    }
  }
}

// For ldmatrix and stmatrix: lane N holds the address of row N, counting through the 8x8 matrices.
class MatrixRows {
 public:
  MatrixRows(Context& context, const Op& op, LaneMask lanes, Access access)
      : fragment_(&context.program().fragments[op.mode]) {
    require_whole_warp(context, lanes);
    for (unsigned row = 0; row < fragment_->rows; ++row)
      starts_.at(row) = context.locate(op, 16, row, access);
  }

  const Fragment& fragment() const { return *fragment_; }
  std::byte* element(Position at) const {
    if (!fragment_->rows_are_contiguous) at = {at.row / 8 * 8 + at.column, at.row % 8};
    return starts_.at(at.row) + std::size_t{2} * at.column;
  }

 private:
  const Fragment* fragment_;
  std::array<std::byte*, kWarpSize> starts_ = {};
};

void load_rows(Context& context, const Op& op, LaneMask lanes) {
  const MatrixRows rows(context, op, lanes, Access::Read);
  fill_fragment(context, rows.fragment(),
                [&](unsigned /*lane*/, Position at) { return load_bits(rows.element(at), 2); });
}

void store_rows(Context& context, const Op& op, LaneMask lanes) {
  const MatrixRows rows(context, op, lanes, Access::Write);
  for (const unsigned lane : Lanes{lanes}) {
    for (unsigned index = 0; index < rows.fragment().lane_elements(); ++index) {
      store_bits(rows.element(position_of(rows.fragment(), lane, index)), 2,
                 read_element(context, rows.fragment(), lane, index));
    }
  }
}

void transpose_tile(Context& context, const Op& op, LaneMask lanes) {
  require_whole_warp(context, lanes);
  const Fragment* fragments = &context.program().fragments[op.mode];
  const std::vector<double> tile = read_matrix(context, fragments[1]);
  fill_fragment(context, fragments[0], [&](unsigned /*lane*/, Position at) {
    return static_cast<std::uint64_t>(tile[at.column * 8 + at.row]);
  });
}

enum class Role : std::uint8_t { A, B, Accumulator };

struct Shape {
  unsigned m, n, k;
};

Shape take_shape(Decoder& decoder) {
  constexpr std::array<Shape, 10> kShapes = {{{16, 16, 16},
                                              {32, 8, 16},
                                              {8, 32, 16},
                                              {16, 16, 8},
                                              {16, 8, 4},
                                              {16, 8, 8},
                                              {16, 8, 16},
                                              {16, 8, 32},
                                              {8, 8, 16},
                                              {8, 8, 4}}};
  return kShapes.at(decoder.require_one_of({"m16n16k16", "m32n8k16", "m8n32k16", "m16n16k8", "m16n8k4",
                                            "m16n8k8", "m16n8k16", "m16n8k32", "m8n8k16", "m8n8k4"}));
}

Fragment fragment_of(Type type, Role role, Shape shape) {
  Fragment fragment = {.type = type, .bits = 8 * ptx::size_of(type)};
  fragment.rows = role == Role::B ? shape.n : shape.m;
  fragment.columns = role == Role::Accumulator ? shape.n : shape.k;
  fragment.adjacent = role == Role::Accumulator ? 2 : fragment.register_elements();
  if (fragment.columns % (4 * fragment.adjacent) != 0)
    Decoder::reject("its shape is not supported with this type");
  return fragment;
}

Fragment take_fragment(Decoder& decoder, Role role, Shape shape) {
  constexpr std::array<Type, 8> kTypes = {Type::F32, Type::F16, Type::BF16, Type::F32,
                                          Type::F64, Type::S8,  Type::U8,   Type::S32};
  const unsigned choice = decoder.require_one_of({"tf32", "f16", "bf16", "f32", "f64", "s8", "u8", "s32"});
  Fragment fragment = fragment_of(kTypes.at(choice), role, shape);
  fragment.is_tensor_float = choice == 0;
  return fragment;
}

// Returns its place in Program::fragments.
std::uint32_t add_fragment(Decoder& decoder, Fragment fragment, std::size_t operand, bool written) {
  const ptx::Operand& registers = decoder.operand(operand);
  fragment.registers = written ? decoder.destinations(registers, Type::B32)
                               : decoder.sources(registers, fragment.bits == 64 ? Type::B64 : Type::B32);
  if (fragment.registers.size() * fragment.register_elements() < fragment.lane_elements())
    Decoder::reject("a fragment has too few registers");
  decoder.program().fragments.push_back(std::move(fragment));
  return static_cast<std::uint32_t>(decoder.program().fragments.size() - 1);
}

void decode_product(Decoder& decoder) {
  const Shape shape = take_shape(decoder);
  const bool is_wmma = decoder.opcode() == "wmma";
  const unsigned a_layout = decoder.require_one_of({"row", "col"});
  const unsigned b_layout = decoder.require_one_of({"row", "col"});
  if (!is_wmma && (a_layout != 0 || b_layout != 1)) Decoder::reject();
  decoder.take("rn");
  const Fragment d = take_fragment(decoder, Role::Accumulator, shape);
  // With half-precision inputs, wmma names only the types of D and C.
  const bool implied = is_wmma && (d.type == Type::F16 || d.type == Type::F32) &&
                       !decoder.instruction().has("bf16") && !decoder.instruction().has("tf32");
  const Fragment a =
      implied ? fragment_of(Type::F16, Role::A, shape) : take_fragment(decoder, Role::A, shape);
  const Fragment b =
      implied ? fragment_of(Type::F16, Role::B, shape) : take_fragment(decoder, Role::B, shape);
  Op op = {.saturate = d.type == Type::S32 && decoder.take("satfinite"),
           .mode = add_fragment(decoder, d, 0, true)};
  add_fragment(decoder, a, 1, false);
  add_fragment(decoder, b, 2, false);
  add_fragment(decoder, take_fragment(decoder, Role::Accumulator, shape), 3, false);
  emit_aligned(decoder, std::move(op), multiply_matrices);
}

// A fragment's registers may be the ones that hold its address and stride.
Row copy_of(Decoder& decoder, Row row) {
  const Row copy = decoder.scratch();
  decoder.emit({.run = lanewise<copy_bits>, .d = copy, .a = row});
  return copy;
}

void decode_wmma(Decoder& decoder) {
  const unsigned action = decoder.require_one_of({"load", "store", "mma"});
  if (action == 2) {
    decode_product(decoder);
    return;
  }
  const bool loads = action == 0;
  const auto role = static_cast<Role>(std::min(decoder.require_one_of({"a", "b", "c", "d"}), 2U));
  Fragment fragment = take_fragment(decoder, role, take_shape(decoder));
  fragment.rows_are_contiguous = (decoder.require_one_of({"row", "col"}) == 0) != (role == Role::B);
  Op op = {.space = decoder.take_space(), .mode = add_fragment(decoder, fragment, loads ? 0 : 1, loads)};
  decoder.set_address(op, decoder.operand(loads ? 1 : 0));
  op.a = copy_of(decoder, op.a);
  op.b = decoder.operand_count() > 2
             ? copy_of(decoder, decoder.source(2, Type::U32))
             : decoder.constant(fragment.rows_are_contiguous ? fragment.columns : fragment.rows);
  emit_aligned(decoder, std::move(op), loads ? load_fragment : store_fragment);
}

Fragment take_tiles(Decoder& decoder, unsigned count) {
  decoder.require_one_of({"m8n8"});
  decoder.require_one_of({"b16"});
  Fragment fragment = fragment_of(Type::B16, Role::A, {8 * count, 8, 8});
  fragment.rows_are_contiguous = !decoder.take("trans");
  return fragment;
}

void decode_matrix_rows(Decoder& decoder) {
  const bool loads = decoder.opcode() == "ldmatrix";
  const Fragment fragment = take_tiles(decoder, 1U << decoder.require_one_of({"x1", "x2", "x4"}));
  Op op = {.space = decoder.take_space(), .mode = add_fragment(decoder, fragment, loads ? 0 : 1, loads)};
  decoder.set_address(op, decoder.operand(loads ? 1 : 0));
  emit_aligned(decoder, std::move(op), loads ? load_rows : store_rows);
}

void decode_transpose(Decoder& decoder) {
  const Fragment tile = take_tiles(decoder, 1);
  Op op = {.mode = add_fragment(decoder, tile, 0, true)};
  add_fragment(decoder, tile, 1, false);
  emit_aligned(decoder, std::move(op), transpose_tile);
}

}  // namespace

Opcodes matrix_opcodes() {
  return {{"mma", decode_product},
          {"wmma", decode_wmma},
          {"ldmatrix", decode_matrix_rows},
          {"stmatrix", decode_matrix_rows},
          {"movmatrix", decode_transpose}};
}

}  // namespace longhaul::interpreter
