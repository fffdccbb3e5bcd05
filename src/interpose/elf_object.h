// The executable and the shared libraries, as the loader has mapped them.
#pragma once

#include <link.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace longhaul::interpose {

struct AddressRange {
  std::uintptr_t start = UINTPTR_MAX;
  std::uintptr_t end = 0;

  bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) >= start &&
           reinterpret_cast<std::uintptr_t>(address) < end;
  }
  void include(AddressRange other) { *this = {std::min(start, other.start), std::max(end, other.end)}; }
};

// A view, which is valid while the object stays loaded.
class ElfObject {
 public:
  explicit ElfObject(const dl_phdr_info& info)
      : base_(info.dlpi_addr), path_(info.dlpi_name), segments_(info.dlpi_phdr, info.dlpi_phnum) {}

  const char* path() const { return path_; }
  // Returns the object's soname, or the name of its file if it has none.
  const char* name() const;
  bool holds(const void* address) const;
  AddressRange code() const;

  // Calls `visit(name, symbol)` for each function that the object exports.
  template <class Visit>
  void visit_exports(const Visit& visit) const {
    const char* names = table<char>(DT_STRTAB);
    for (Elf64_Sym& symbol : symbols()) {
      const int type = ELF64_ST_TYPE(symbol.st_info);
      const bool is_defined = symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS;
      if (is_defined && (type == STT_FUNC || type == STT_NOTYPE)) visit(names + symbol.st_name, symbol);
    }
  }

  // Calls `visit(name, slot)` for each place where the loader stores the address of a symbol.
  template <class Visit>
  void visit_imports(const Visit& visit) const {
    const char* names = table<char>(DT_STRTAB);
    const Elf64_Sym* all = table<Elf64_Sym>(DT_SYMTAB);
    for (const auto list : {data_relocations(), call_relocations()}) {
      for (const Elf64_Rela& relocation : list) {
        if (stores_address(relocation))
          visit(names + all[ELF64_R_SYM(relocation.r_info)].st_name, at<void*>(relocation.r_offset));
      }
    }
  }

  std::span<Elf64_Sym> symbols() const;
  void* address_of(const Elf64_Sym& symbol) const { return at<void>(symbol.st_value); }
  // Makes the loader find `address` for the symbol, which must be writable.
  void redirect(Elf64_Sym& symbol, const void* address) const {
    symbol.st_value = reinterpret_cast<std::uintptr_t>(address) - base_;
  }

  // Returns the PROT_ flags that the loader gave to the page of `address`.
  int protection_at(const void* address) const;

 private:
  template <class Type>
  Type* at(std::uintptr_t offset) const {
    return reinterpret_cast<Type*>(base_ + offset);  // NOLINT(performance-no-int-to-ptr)
  }

  // The loader adds the base to the addresses in a dynamic section only if that section is writable.
  template <class Type>
  Type* table(Elf64_Sxword tag) const {
    const std::uintptr_t value = dynamic_value(tag);
    if (value == 0) return nullptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return at<Type>(holds(reinterpret_cast<const void*>(value)) ? value - base_ : value);
  }

  std::uintptr_t dynamic_value(Elf64_Sxword tag) const;
  const Elf64_Phdr* segment_at(const void* address) const;
  std::span<const Elf64_Rela> data_relocations() const;
  std::span<const Elf64_Rela> call_relocations() const;
  static bool stores_address(const Elf64_Rela& relocation);

  std::uintptr_t base_;
  const char* path_;
  std::span<const Elf64_Phdr> segments_;
};

// While this exists, a part of one segment of an object can be written.
class Writable {
 public:
  Writable(const ElfObject& object, std::span<const std::byte> part);
  Writable(const Writable&) = delete;
  Writable& operator=(const Writable&) = delete;
  ~Writable();

 private:
  void protect(int protection) const;

  std::span<const std::byte> part_;
  int protection_;
};

// Calls `visit(info)` for each object in the order of loading, until it returns true. It holds the lock of
// the loader's list, which is recursive, so `visit` must not load a library or look up a symbol.
template <class Visit>
bool find_loaded(Visit visit) {
  const auto call = [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
    return static_cast<int>((*static_cast<Visit*>(data))(*info));
  };
  return dl_iterate_phdr(call, &visit) != 0;
}

template <class Visit>
void visit_objects(const Visit& visit) {
  find_loaded([&](const dl_phdr_info& info) {
    visit(ElfObject(info));
    return false;
  });
}

// Calls `visit` for the object that holds `address`, if there is one.
template <class Visit>
void visit_object_at(const void* address, const Visit& visit) {
  find_loaded([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    if (!object.holds(address)) return false;
    visit(object);
    return true;
  });
}

}  // namespace longhaul::interpose
