#include "driver/entry_points.h"

#include <algorithm>
#include <utility>

#include "driver/entry_point_list.h"

namespace longhaul::driver {
namespace {

#define LONGHAUL_DESCRIBE(symbol, name, version, per_thread, ...) {#symbol, name, version, per_thread},
constexpr EntryPoint kEntryPoints[] = {LONGHAUL_ENTRY_POINTS(LONGHAUL_DESCRIBE)};
#undef LONGHAUL_DESCRIBE

const EntryPoint* first_not_before(std::string_view symbol) {
  return std::ranges::lower_bound(kEntryPoints, symbol, {}, &EntryPoint::symbol);
}

}  // namespace

std::span<const EntryPoint> entry_points() { return kEntryPoints; }

const EntryPoint* find_entry_point(std::string_view symbol) {
  const EntryPoint* entry = first_not_before(symbol);
  return entry != std::end(kEntryPoints) && entry->symbol == symbol ? entry : nullptr;
}

const EntryPoint* select_entry_point(std::string_view name, int version, bool per_thread) {
  const EntryPoint* best = nullptr;
  for (const EntryPoint* entry = first_not_before(name);
       entry != std::end(kEntryPoints) && entry->symbol.starts_with(name); ++entry) {
    if (entry->name != name || entry->version > version || (entry->per_thread && !per_thread)) continue;
    if (!best || std::pair(entry->per_thread, entry->version) > std::pair(best->per_thread, best->version)) {
      best = entry;
    }
  }
  return best;
}

}  // namespace longhaul::driver
