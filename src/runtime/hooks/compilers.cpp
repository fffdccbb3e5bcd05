// The hooks of NVRTC and nvJitLink. They only record which PTX each cubin came from, so they change nothing
// that the program sees, and need no driver. The calls' signatures are written out here, because a toolkit
// may lack either header.
#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/portable.h"
#include "image/cubin.h"
#include "platform/file.h"
#include "platform/shared_library.h"
#include "runtime/hooks/hooks.h"
#include "runtime/hooks/warp.h"
#include "runtime/interface.h"
#include "runtime/modules/compiler_options.h"
#include "runtime/modules/link_records.h"
#include "store/origins.h"

namespace longhaul::runtime::hooks {
namespace {

constexpr int kCompilerSuccess = 0;

// Stands for one loaded library, with the prefix and suffix that its symbols have. For example,
// nvJitLinkCreate may be spelt __nvJitLinkCreate_13_0.
struct Compiler {
  platform::SharedLibrary library;
  std::string prefix;
  std::string suffix;

  void* find(std::string_view name) const {
    return library.symbol((prefix + std::string(name) + suffix).c_str());
  }

  template <class... Args>
  int call(std::string_view name, Args... args) const {
    void* function = find(name);
    return function ? reinterpret_cast<int (*)(Args...)>(function)(args...) : -1;
  }

  // Reads an output through a pair of calls such as nvrtcGetPTXSize and nvrtcGetPTX. The result is empty if
  // there is no such output.
  std::string output(const std::string& name, void* handle) const {
    std::size_t size = 0;
    if (call(name + "Size", handle, &size) != kCompilerSuccess || size == 0) return {};
    std::string bytes(size, '\0');
    return call(name, handle, bytes.data()) == kCompilerSuccess ? bytes : std::string();
  }
};

// A hook is a plain function with no state, so each slot of `compilers` has its own set of hooks. A slot
// never changes once it is filled.
constexpr std::size_t kMostCompilers = 16;
std::array<const Compiler*, kMostCompilers> compilers;
std::mutex compilers_mutex;

// Makes the program's call, and then calls `note` if it succeeded. If `note` throws, the record of the link
// `handle` would be incomplete, so it is discarded.
template <class Note, class... Args>
int call_and_note(const Compiler& compiler, std::string_view name, const void* handle, const Note& note,
                  Args... args) {
  const Inside inside;
  int result = -1;
  try {
    result = compiler.call(name, args...);
    if (result == kCompilerSuccess && !inside.is_nested()) note();
  } catch (const std::exception& error) {
    log_debug("cannot follow {}: {}", name, error.what());
    LinkRecords::instance().take(handle);
  }
  return result;
}

std::vector<std::string> copy_options(const char* const* options, std::size_t count) {
  std::vector<std::string> copies;
  for (std::size_t i = 0; options && i < count; ++i) copies.emplace_back(options[i] ? options[i] : "");
  return copies;
}

// NVRTC keeps the PTX that it gave to ptxas, whether or not the program asks for it.
int compile_program(const Compiler& nvrtc, void* program, int count, const char* const* options) {
  const auto note = [&] {
    const std::string cubin = nvrtc.output("nvrtcGetCUBIN", program);
    const auto facts = image::read_cubin(cubin);
    if (!facts) return;
    std::string ptx = nvrtc.output("nvrtcGetPTX", program);
    ptx.resize(std::min(ptx.find('\0'), ptx.size()));
    if (ptx.empty()) return log_debug("NVRTC gave a cubin but no PTX");
    std::string used = facts->assembler_options;
    if (used.empty()) used = assembler_options_for(copy_options(options, static_cast<std::size_t>(count)));
    store::record_origin(cubin, {{{std::move(ptx), std::move(used)}}, facts->relocatable});
  };
  return call_and_note(nvrtc, "nvrtcCompileProgram", program, note, program, count, options);
}

int create_jit_link(const Compiler& linker, void** link, std::uint32_t count, const char* const* options) {
  const auto note = [&] { LinkRecords::instance().begin(*link, copy_options(options, count)); };
  return call_and_note(linker, "nvJitLinkCreate", nullptr, note, link, count, options);
}

int add_jit_data(const Compiler& linker, void* link, int type, const char* data, std::size_t size,
                 const char* name) {
  const auto note = [&] {
    LinkRecords::instance().add(link, {type, name ? name : "", std::string(data, size)});
  };
  return call_and_note(linker, "nvJitLinkAddData", link, note, link, type, data, size, name);
}

int add_jit_file(const Compiler& linker, void* link, int type, const char* path) {
  const auto note = [&] {
    LinkRecords::instance().add(link, {type, path, platform::read_file(path, image::kMaxImageBytes)});
  };
  return call_and_note(linker, "nvJitLinkAddFile", link, note, link, type, path);
}

// Links the same inputs again with line info, which makes ptxas embed the PTX in the cubin. Only ptxas gets
// the option, so the optimiser writes the same PTX as before. The linker's own -ptx option would not do,
// because it accepts only LTO-IR inputs.
Result<std::string> link_with_line_info(const Compiler& linker, const LinkRecord& link) {
  std::vector<const char*> options = {"-Xptxas=-lineinfo"};
  for (const std::string& option : link.options) options.push_back(option.c_str());
  void* twin = nullptr;
  int result =
      linker.call("nvJitLinkCreate", &twin, static_cast<std::uint32_t>(options.size()), options.data());
  for (const LinkInput& input : link.inputs) {
    if (result != kCompilerSuccess || !input.bytes) continue;
    result = linker.call("nvJitLinkAddData", twin, input.type, input.bytes->data(), input.bytes->size(),
                         input.name.c_str());
  }
  if (result == kCompilerSuccess) result = linker.call("nvJitLinkComplete", twin);
  Result<std::string> cubin = fail("linking it again to get its PTX failed with error {}", result);
  if (result == kCompilerSuccess) cubin = linker.output("nvJitLinkGetLinkedCubin", twin);
  if (twin) linker.call("nvJitLinkDestroy", &twin);
  return cubin;
}

int complete_jit_link(const Compiler& linker, void* handle) {
  const auto note = [&] {
    const std::optional<LinkRecord> link = LinkRecords::instance().take(handle);
    if (!link || has_option(link->options, "ptx")) return;
    const std::string cubin = linker.output("nvJitLinkGetLinkedCubin", handle);
    if (cubin.empty()) return;
    if (!has_option(link->options, "lto") && !has_option(link->options, "dlto")) {
      return store::record_origin(cubin, origin_of_inputs(*link, cubin));
    }
    if (const auto known = store::find_origin(cubin); known && !known->obstacle) return;
    store::record_origin(cubin, origin_of_optimised(*link, cubin, link_with_line_info(linker, *link)));
  };
  return call_and_note(linker, "nvJitLinkComplete", handle, note, handle);
}

int destroy_jit_link(const Compiler& linker, void** link) {
  // The record goes first, because another thread may get the same handle as soon as the link is destroyed.
  if (link) LinkRecords::instance().take(*link);
  return call_and_note(linker, "nvJitLinkDestroy", nullptr, [] {}, link);
}

template <std::size_t Slot, auto Hook, class... Args>
int with_compiler(Args... args) {
  return Hook(*compilers[Slot], args...);
}

template <auto Hook, class... Args, std::size_t... Slots>
void* bind_compiler(int (* /*hook*/)(const Compiler&, Args...), std::size_t slot,
                    std::index_sequence<Slots...> /*slots*/) {
  static constexpr std::array<int (*)(Args...), kMostCompilers> kBound = {
      with_compiler<Slots, Hook, Args...>...};
  return reinterpret_cast<void*>(kBound.at(slot));
}

template <auto Hook>
void* hook_in_slot(std::size_t slot) {
  return bind_compiler<Hook>(Hook, slot, std::make_index_sequence<kMostCompilers>());
}

std::optional<std::size_t> slot_for(const Compiler& wanted) {
  const std::lock_guard lock(compilers_mutex);
  for (std::size_t slot = 0; slot < kMostCompilers; ++slot) {
    if (!compilers[slot]) compilers[slot] = new Compiler(wanted);
    const Compiler& known = *compilers[slot];
    if (known.library.native_handle() == wanted.library.native_handle() && known.prefix == wanted.prefix &&
        known.suffix == wanted.suffix) {
      return slot;
    }
  }
  return std::nullopt;
}

void* find_compiler_hook(std::string_view symbol, const char* library, void* real) {
  static constexpr std::array<std::pair<std::string_view, void* (*)(std::size_t)>, 6> kHooks = {{
      {"nvrtcCompileProgram", hook_in_slot<compile_program>},
      {"nvJitLinkCreate", hook_in_slot<create_jit_link>},
      {"nvJitLinkAddData", hook_in_slot<add_jit_data>},
      {"nvJitLinkAddFile", hook_in_slot<add_jit_file>},
      {"nvJitLinkComplete", hook_in_slot<complete_jit_link>},
      {"nvJitLinkDestroy", hook_in_slot<destroy_jit_link>},
  }};
  if (symbol == kWarpCompiler) return find_warp_hook(library, real);
  const std::string_view prefix = symbol.starts_with("__") ? "__" : "";
  symbol.remove_prefix(prefix.size());
  const std::string_view name = symbol.substr(0, symbol.find('_'));
  // A span is used because std::array's iterator is a pointer in some standard libraries and a class in
  // others.
  const std::span hooks = kHooks;
  const auto hook = std::ranges::find(hooks, name, [](const auto& each) { return each.first; });
  if (hook == hooks.end()) return real;
  const auto loaded = platform::SharedLibrary::load(library);
  if (!loaded) return real;
  const Compiler compiler = {*loaded, std::string(prefix), std::string(symbol.substr(name.size()))};
  const auto slot = compiler.find(name) == real ? slot_for(compiler) : std::nullopt;
  return slot ? hook->second(*slot) : real;
}

}  // namespace
}  // namespace longhaul::runtime::hooks

LONGHAUL_EXPORTED void* longhaul_hook_compiler(const char* symbol, const char* library, void* real) {
  try {
    return longhaul::runtime::hooks::find_compiler_hook(symbol, library, real);
  } catch (const std::exception&) {
    return real;
  }
}
