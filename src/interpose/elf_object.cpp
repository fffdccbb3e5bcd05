#include "interpose/elf_object.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "interpose/client.h"

namespace longhaul::interpose {
namespace {

std::uintptr_t page_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) & -static_cast<std::uintptr_t>(getpagesize());
}

// A GNU hash table does not say how many symbols there are. The last one ends the chain that starts last.
std::size_t count_symbols(const std::uint32_t* gnu_hash) {
  const std::uint32_t first_hashed = gnu_hash[1];
  const std::size_t filter_words = std::size_t{2} * gnu_hash[2];
  const std::span buckets(gnu_hash + 4 + filter_words, gnu_hash[0]);
  std::uint32_t last = buckets.empty() ? 0 : std::ranges::max(buckets);
  if (last < first_hashed) return first_hashed;
  const std::uint32_t* chains = buckets.data() + buckets.size();
  while ((chains[last - first_hashed] & 1) == 0) ++last;
  return std::size_t{last} + 1;
}

}  // namespace

const char* ElfObject::name() const {
  if (const std::uintptr_t soname = dynamic_value(DT_SONAME)) return table<char>(DT_STRTAB) + soname;
  const char* file = path_;
  for (const char* letter = path_; *letter != '\0'; ++letter) {
    if (*letter == '/') file = letter + 1;
  }
  return file;
}

bool ElfObject::holds(const void* address) const { return segment_at(address) != nullptr; }

AddressRange ElfObject::code() const {
  AddressRange range;
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0)
      range.include({base_ + segment.p_vaddr, base_ + segment.p_vaddr + segment.p_memsz});
  }
  return range;
}

std::span<Elf64_Sym> ElfObject::symbols() const {
  auto* first = table<Elf64_Sym>(DT_SYMTAB);
  if (const auto* hash = table<std::uint32_t>(DT_GNU_HASH)) return {first, count_symbols(hash)};
  const auto* hash = table<std::uint32_t>(DT_HASH);
  return {first, hash ? hash[1] : 0};
}

int ElfObject::protection_at(const void* address) const {
  const Elf64_Word flags = segment_at(address)->p_flags;
  const bool is_sealed = std::ranges::any_of(segments_, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_GNU_RELRO && page_of(address) >= page_of(at<void>(segment.p_vaddr)) &&
           page_of(address) < page_of(at<void>(segment.p_vaddr + segment.p_memsz));
  });
  return PROT_READ | ((flags & PF_W) != 0 && !is_sealed ? PROT_WRITE : 0) |
         ((flags & PF_X) != 0 ? PROT_EXEC : 0);
}

std::uintptr_t ElfObject::dynamic_value(Elf64_Sxword tag) const {
  const auto dynamic = std::ranges::find(segments_, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (dynamic == segments_.end()) return 0;
  for (const auto* entry = at<Elf64_Dyn>(dynamic->p_vaddr); entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

const Elf64_Phdr* ElfObject::segment_at(const void* address) const {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - base_;
  const auto found = std::ranges::find_if(segments_, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
  });
  return found == segments_.end() ? nullptr : &*found;
}

// The relative relocations come first and name no symbol. A large library has millions.
std::span<const Elf64_Rela> ElfObject::data_relocations() const {
  return std::span(table<Elf64_Rela>(DT_RELA), dynamic_value(DT_RELASZ) / sizeof(Elf64_Rela))
      .subspan(dynamic_value(DT_RELACOUNT));
}

std::span<const Elf64_Rela> ElfObject::call_relocations() const {
  return {table<Elf64_Rela>(DT_JMPREL), dynamic_value(DT_PLTRELSZ) / sizeof(Elf64_Rela)};
}

bool ElfObject::stores_address(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
#ifdef __x86_64__
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#else
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#endif
}

Writable::Writable(const ElfObject& object, std::span<const std::byte> part)
    : part_(part), protection_(object.protection_at(part.data())) {
  protect(protection_ | PROT_WRITE);
}

Writable::~Writable() { protect(protection_); }

void Writable::protect(int protection) const {
  if ((protection_ & PROT_WRITE) != 0) return;
  const std::uintptr_t start = page_of(part_.data());
  const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(part_.data()) + part_.size();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (mprotect(reinterpret_cast<void*>(start), end - start, protection) != 0)
    give_up("cannot hook CUDA, because the system forbids changes to a loaded library", std::strerror(errno));
}

}  // namespace longhaul::interpose
