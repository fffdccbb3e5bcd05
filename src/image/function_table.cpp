#include "image/function_table.h"

#include <unordered_map>
#include <vector>

#include "image/bytes.h"
#include "image/elf.h"

namespace longhaul::image {

Result<FunctionTable> read_function_table(std::string_view cubin, std::string_view kernel) {
  const auto elf = read_elf(cubin);
  if (!elf) return tl::unexpected(elf.error());
  const std::string_view bank = elf->contents(fmt::format(".nv.constant2.{}", kernel));
  std::unordered_map<std::uint64_t, std::vector<std::uint64_t>> offsets_of;
  for (std::size_t offset = 0; offset + sizeof(std::uint64_t) <= bank.size();
       offset += sizeof(std::uint64_t)) {
    offsets_of[read_record<std::uint64_t>(bank.substr(offset)).value_or(0)].push_back(offset);
  }

  // Each kernel has its own copy of every function, named $kernel$function.
  const std::string prefix = fmt::format("${}$", kernel);
  FunctionTable table;
  for (const ElfSymbol& symbol : elf->symbols(".symtab")) {
    if (!symbol.is_function || !symbol.name.starts_with(prefix)) continue;
    const std::vector<std::uint64_t>& offsets = offsets_of[symbol.value];
    if (offsets.size() == 1) table.emplace(symbol.name.substr(prefix.size()), offsets[0]);
  }
  return table;
}

}  // namespace longhaul::image
