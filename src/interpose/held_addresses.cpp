#include "interpose/held_addresses.h"

#include <algorithm>
#include <array>
#include <span>

#include "driver/cuda_api.h"
#include "interpose/client.h"
#include "interpose/loader.h"
#include "interpose/memory_search.h"
#include "interpose/stubs.h"

namespace longhaul::interpose {
namespace {

struct HeldAddress {
  void** place;
  void* value;
};
std::array<HeldAddress, 1 << 14> held_addresses;
std::size_t held_count;  // This goes on counting when the array is full.

// The names are arrays, because the loader would relocate pointers in every process.
struct Procedure {
  std::array<char, 80> name;
  int version;
  bool per_thread;
};
#define LONGHAUL_PROCEDURE(symbol, name, version, per_thread, ...) {{name}, version, per_thread},
constexpr Procedure kProcedures[] = {LONGHAUL_ENTRY_POINTS(LONGHAUL_PROCEDURE)};
#undef LONGHAUL_PROCEDURE

std::span<const HeldAddress> held() { return std::span(held_addresses).first(held_count); }

bool is_in_driver(const void* address) {
  bool found = false;
  visit_object_at(address, [&](const ElfObject& object) { found = is_driver(object); });
  return found;
}

void note_if_held_by_program(void** place, void* value) {
  bool is_programs = true;
  visit_object_at(static_cast<void*>(place), [&](const ElfObject& object) {
    is_programs = !gets_unhooked_driver(object) && !object.holds(&held_count);
  });
  if (is_programs && is_in_driver(value) && held_count++ < held_addresses.size())
    held_addresses[held_count - 1] = {place, value};
}

bool is_exported(const void* address) {
  bool found = false;
  visit_object_at(address, [&](const ElfObject& object) {
    object.visit_exports([&](const char* /*name*/, const Elf64_Sym& symbol) {
      found |= object.address_of(symbol) == address;
    });
  });
  return found;
}

// cuGetProcAddress may answer with a function that the driver does not export, and which so has no stub.
bool holds_unexported_call() {
  const auto get = reinterpret_cast<PFN_cuGetProcAddress_v11030>(driver_symbol("cuGetProcAddress"));
  return get && std::ranges::any_of(kProcedures, [&](const Procedure& procedure) {
           void* answer = nullptr;
           const cuuint64_t flags = procedure.per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
           return get(procedure.name.data(), &answer, procedure.version, flags) == CUDA_SUCCESS &&
                  std::ranges::count(held(), answer, &HeldAddress::value) > 0 && !is_exported(answer);
         });
}

}  // namespace

bool find_held_addresses() {
  AddressRange code;
  visit_objects([&](const ElfObject& object) {
    if (is_driver(object)) code.include(object.code());
  });
  if (code.end == 0) return true;
  return search_memory(code, note_if_held_by_program) && held_count <= held_addresses.size() &&
         (held_count == 0 || !holds_unexported_call());
}

void replace_held_addresses() {
  for (HeldAddress address : held()) {
    if (const HookedCall* call = call_of_function(address.value))
      __atomic_compare_exchange_n(address.place, &address.value, call->stub, false, __ATOMIC_SEQ_CST,
                                  __ATOMIC_SEQ_CST);
  }
}

}  // namespace longhaul::interpose
