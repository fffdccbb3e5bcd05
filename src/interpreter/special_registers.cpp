#include "interpreter/special_registers.h"

#include <algorithm>
#include <charconv>

#include "interpreter/context.h"

namespace longhaul::interpreter {
namespace {

struct SpecialRegister {
  std::string_view name;
  decltype(SpecialRow::value) value;
};

using Word = std::uint64_t;

Word thread_index(const Context& c, unsigned lane, unsigned axis) {
  const Dim3& shape = c.grid->launch->block;
  const std::uint32_t flat = c.warp->index * kWarpSize + lane;
  return flat / ((axis > 0 ? shape[0] : 1) * (axis > 1 ? shape[1] : 1)) % shape[axis];
}
Word block_index(const Context& c, unsigned /*lane*/, unsigned axis) {
  return unflatten(c.block->index, c.grid->launch->grid)[axis];
}
Word grid_size(const Context& c, unsigned /*lane*/, unsigned axis) { return c.grid->launch->grid[axis]; }
Word environment_register(const Context& c, unsigned /*lane*/, unsigned index) {
  return c.grid->launch->environment[index];
}
Word multiprocessor_count(const Context& c, unsigned /*lane*/, unsigned /*index*/) {
  return std::max(c.device().limits().multiprocessors, 1U);
}
template <Word kValue>
Word always(const Context& /*context*/, unsigned /*lane*/, unsigned /*index*/) {
  return kValue;
}

// Without clusters, each block is a cluster of its own.
constexpr std::array<SpecialRegister, 8> kVectorRegisters = {{
    {"%tid", thread_index},
    {"%ntid", [](const Context& c, unsigned, unsigned axis) -> Word { return c.grid->launch->block[axis]; }},
    {"%ctaid", block_index},
    {"%nctaid", grid_size},
    {"%clusterid", block_index},
    {"%nclusterid", grid_size},
    {"%cluster_ctaid", always<0>},
    {"%cluster_nctaid", always<1>},
}};

constexpr std::array<SpecialRegister, 23> kScalarRegisters = {{
    {"%laneid", [](const Context&, unsigned lane, unsigned) -> Word { return lane; }},
    {"%lanemask_eq", [](const Context&, unsigned lane, unsigned) -> Word { return lane_bit(lane); }},
    {"%lanemask_lt", [](const Context&, unsigned lane, unsigned) -> Word { return lane_bit(lane) - 1; }},
    {"%lanemask_le", [](const Context&, unsigned lane, unsigned) -> Word { return 2 * lane_bit(lane) - 1; }},
    {"%lanemask_ge", [](const Context&, unsigned lane, unsigned) -> Word { return ~(lane_bit(lane) - 1); }},
    {"%lanemask_gt",
     [](const Context&, unsigned lane, unsigned) -> Word { return ~(2 * lane_bit(lane) - 1); }},
    {"%warpid", [](const Context& c, unsigned, unsigned) -> Word { return c.warp->index; }},
    {"%nwarpid",
     [](const Context& c, unsigned, unsigned) -> Word {
       return c.device().limits().threads_per_multiprocessor / kWarpSize;
     }},
    {"%smid",
     [](const Context& c, unsigned, unsigned) -> Word {
       return c.block->index % multiprocessor_count(c, 0, 0);
     }},
    {"%nsmid", multiprocessor_count},
    {"%gridid", [](const Context& c, unsigned, unsigned) -> Word { return c.grid->number + 1; }},
    {"%dynamic_smem_size",
     [](const Context& c, unsigned, unsigned) -> Word { return c.grid->launch->dynamic_shared_bytes; }},
    {"%total_smem_size",
     [](const Context& c, unsigned, unsigned) -> Word { return align_up(c.block->shared.size(), 128); }},
    {"%aggr_smem_size",
     [](const Context& c, unsigned, unsigned) -> Word {
       return kSharedBase + align_up(c.block->shared.size(), 128);
     }},
    {"%reserved_smem_offset_begin", always<0>},
    {"%reserved_smem_offset_0", always<0>},
    {"%reserved_smem_offset_1", always<kSharedBase / 2>},
    {"%reserved_smem_offset_end", always<kSharedBase>},
    {"%reserved_smem_offset_cap", always<kSharedBase>},
    {"%cluster_ctarank", always<0>},
    {"%cluster_nctarank", always<1>},
    {"%is_explicit_cluster", always<0>},
    {"%current_graph_exec", always<0>},
}};

// 7 for "%envreg7".
std::optional<unsigned> number_after(std::string_view prefix, std::string_view name, unsigned count) {
  if (!name.starts_with(prefix)) return std::nullopt;
  unsigned number = count;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  return number < count ? std::optional(number) : std::nullopt;
}

template <unsigned kShift>
void read_clock(Context& context, const Op& op, LaneMask lanes) {
  const std::uint64_t time = context.now() >> kShift;
  for (const unsigned lane : Lanes{lanes}) context.cell(op.d, lane) = time;
}

}  // namespace

std::optional<SpecialRow> find_special_register(std::string_view name) {
  for (const SpecialRegister& each : kScalarRegisters) {
    if (name == each.name) return SpecialRow{0, each.value, 0};
  }
  for (const SpecialRegister& each : kVectorRegisters) {
    if (name.substr(0, name.find('.')) != each.name || name.size() != each.name.size() + 2) continue;
    const std::size_t axis = std::string_view("xyz").find(name.back());
    return axis < 3 ? SpecialRow{0, each.value, static_cast<unsigned>(axis)} : SpecialRow{0, always<0>, 0};
  }
  if (const auto index = number_after("%envreg", name, 32))
    return SpecialRow{0, environment_register, *index};
  if (number_after("%pm", name, 8)) return SpecialRow{0, always<0>, 0};
  return std::nullopt;
}

Handler find_clock_register(std::string_view name) {
  if (name == "%globaltimer" || name == "%globaltimer_lo" || name == "%clock" || name == "%clock64")
    return read_clock<0>;
  return name == "%globaltimer_hi" || name == "%clock_hi" ? read_clock<32> : nullptr;
}

}  // namespace longhaul::interpreter
