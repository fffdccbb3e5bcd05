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

Result<Image> linked_image(const AddressSpace& space, std::uint64_t wrapper, std::size_t& files_left) {
  const auto fatbin =
      leading_fatbin(space.bytes_at(space.pointer_at(wrapper + offsetof(FatbinWrapper, fatbin))));
  if (!fatbin) return tl::unexpected(fatbin.error());
  Image image{.format = Format::Fatbin, .bytes = *fatbin};
  const std::uint64_t list = space.pointer_at(wrapper + offsetof(FatbinWrapper, prelink));
  if (list == 0) return image;
  while (const std::uint64_t address = space.pointer_at(list + image.prelink.size() * sizeof list)) {
    if (files_left-- == 0) return fail("it links more than the limit of {} CUDA files", kMaxPrelinkFatbins);
    const auto part = leading_fatbin(space.bytes_at(address));
    if (!part) return tl::unexpected(part.error());
    image.prelink.push_back(*part);
  }
  return image;
}

// Only the wrappers say which pre-link fatbins went into which linked one.
Result<Images> linked_images(const ElfFile& elf) {
  Images images;
  const ElfSection* wrappers = elf.section(kWrapperSection);
  if (elf.is_object || wrappers == nullptr) return images;
  const AddressSpace space(elf);
  std::size_t files_left = kMaxPrelinkFatbins;
  for (std::size_t offset = 0; const auto wrapper = read_record<FatbinWrapper>(wrappers->bytes, offset);
       offset += alignof(FatbinWrapper)) {
    if (wrapper->version != FatbinWrapper::kLinkedVersion ||
        !wrappers->bytes.substr(offset).starts_with(kWrapperMagic)) {
      continue;
    }
    auto image = linked_image(space, wrappers->address + offset, files_left);
    if (!image) return tl::unexpected(image.error());
    images.push_back(std::move(*image));
  }
  return images;
}

Result<Images> images_in_elf(std::string_view file) {
  const auto elf = read_elf(file);
  if (!elf) return tl::unexpected(elf.error());
  if (elf->machine == ElfFile::kCudaMachine) return Images{{Format::Cubin, file}};

  Result<Images> images = linked_images(*elf);
  if (!images) return images;
  std::unordered_set<const char*> seen;
  for (const Image& image : *images) {
    seen.insert(image.bytes.data());
    for (const std::string_view part : image.prelink) seen.insert(part.data());
  }
  for (const ElfSection& section : elf->sections) {
    if (section.name != ".nv_fatbin" && section.name != "__nv_relfatbin") continue;
    const auto fatbins = split_fatbins(section.bytes);
    if (!fatbins) return tl::unexpected(fatbins.error());
    for (const std::string_view fatbin : *fatbins) {
      if (seen.insert(fatbin.data()).second) images->push_back({Format::Fatbin, fatbin});
    }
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
