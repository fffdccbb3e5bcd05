#include "image/host_file.h"

#include <algorithm>
#include <cstddef>
#include <unordered_set>
#include <utility>

#include "image/address_space.h"
#include "image/archive.h"
#include "image/bytes.h"
#include "image/elf.h"
#include "image/fatbin.h"

namespace longhaul::image {
namespace {

using Images = std::vector<Image>;

constexpr std::string_view kWrapperSection = ".nvFatBinSegment";

// Where the results of device linking (-rdc) start. Only their wrappers tell them from other fatbins.
std::unordered_set<const char*> linked_fatbins(const ElfFile& elf) {
  std::unordered_set<const char*> starts;
  const ElfSection* wrappers = elf.section(kWrapperSection);
  if (elf.is_object || wrappers == nullptr) return starts;
  const AddressSpace space(elf);
  for (std::size_t offset = 0; const auto wrapper = read_record<FatbinWrapper>(wrappers->bytes, offset);
       offset += alignof(FatbinWrapper)) {
    if (wrapper->version == FatbinWrapper::kLinkedVersion &&
        wrappers->bytes.substr(offset).starts_with(kWrapperMagic)) {
      const std::uint64_t field = wrappers->address + offset + offsetof(FatbinWrapper, fatbin);
      starts.insert(space.bytes_at(space.pointer_at(field)).data());
    }
  }
  return starts;
}

Result<Images> images_in_elf(std::string_view file) {
  const auto elf = read_elf(file);
  if (!elf) return tl::unexpected(elf.error());
  if (elf->machine == ElfFile::kCudaMachine) return Images{{Format::Cubin, file}};
  const auto fatbins = split_fatbins(elf->contents(".nv_fatbin"));
  if (!fatbins) return tl::unexpected(fatbins.error());
  const auto prelink = split_fatbins(elf->contents("__nv_relfatbin"));
  if (!prelink) return tl::unexpected(prelink.error());

  // A wrapper's list of pre-link fatbins is filled in only as the program starts. So each linked fatbin, and
  // there is rarely more than one, is given all of them.
  const auto linked = linked_fatbins(*elf);
  if (linked.size() * prelink->size() > kMaxPrelinkFatbins) {
    return fail("it links more than the limit of {} CUDA files", kMaxPrelinkFatbins);
  }
  Images images;
  for (const std::string_view fatbin : *fatbins) {
    images.push_back({Format::Fatbin, fatbin});
    if (linked.contains(fatbin.data())) images.back().prelink = *prelink;
  }
  if (linked.empty()) {
    for (const std::string_view fatbin : *prelink) images.push_back({Format::Fatbin, fatbin});
  }
  return images;
}

Result<Images> images_in_archive(std::string_view file) {
  const auto members = archive_members(file);
  if (!members) return tl::unexpected(members.error());
  Images images;
  for (const std::string_view member : *members) {
    if (!member.starts_with(kElfMagic)) continue;
    Result<Images> found = images_in_elf(member);
    if (!found) return found;
    images.insert(images.end(), found->begin(), found->end());
  }
  return images;
}

Result<Images> images_in_fatbins(std::string_view file) {
  return split_fatbins(file).map([](const std::vector<std::string_view>& fatbins) {
    Images images;
    for (const std::string_view fatbin : fatbins) images.push_back({Format::Fatbin, fatbin});
    return images;
  });
}

// Broken PTX counts, and so does UTF-16 text, so that the parser can say what is wrong with it.
bool is_meant_as_ptx(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return true;
  const std::string_view before_nul = text_at(text, 0);
  for (const std::string_view directive : {".version", ".target", ".entry"}) {
    for (std::size_t at = before_nul.find(directive); at != std::string_view::npos;
         at = before_nul.find(directive, at + 1)) {
      // In "sys.version" it is part of a name.
      if (at == 0 || text[at - 1] == '\xBF' || static_cast<unsigned char>(text[at - 1]) <= ' ') return true;
    }
  }
  return false;
}

}  // namespace

Result<std::vector<Image>> find_images(std::string_view file) {
  if (file.starts_with(kElfMagic)) return images_in_elf(file);
  if (file.starts_with(kArchiveMagic)) return images_in_archive(file);
  if (file.starts_with(kFatbinMagic)) return images_in_fatbins(file);
  if (file.starts_with("MZ"))
    return fail("Windows programs cannot be read; extract the PTX with `cuobjdump -xptx all`");
  if (!is_meant_as_ptx(file)) return Images{};
  return image_in(file).map([](const Image& text) { return Images{text}; });
}

RuntimeLinkage runtime_linkage(std::string_view file) {
  const auto elf = read_elf(file);
  if (!elf || elf->is_object) return RuntimeLinkage::None;
  const auto mentions_runtime = [&](std::string_view table, bool defined) {
    const std::vector<ElfSymbol> symbols = elf->symbols(table);
    return std::any_of(symbols.begin(), symbols.end(), [&](const ElfSymbol& symbol) {
      return symbol.defined == defined && symbol.name == "__cudaRegisterFatBinary";
    });
  };
  if (mentions_runtime(".dynsym", false)) return RuntimeLinkage::Shared;
  // Whoever has wrappers registers them, so without the import the runtime is inside, even if stripped.
  if (elf->section(kWrapperSection) != nullptr || mentions_runtime(".symtab", true))
    return RuntimeLinkage::Static;
  const auto libraries = elf->needed_libraries();
  const auto is_runtime = [](std::string_view library) { return library.starts_with("libcudart"); };
  return std::any_of(libraries.begin(), libraries.end(), is_runtime) ? RuntimeLinkage::Shared
                                                                     : RuntimeLinkage::None;
}

}  // namespace longhaul::image
