#include "runtime/hooks/warp.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <tuple>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/text.h"
#include "image/cubin.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/temporary_folder.h"
#include "store/origins.h"

namespace longhaul::runtime::hooks {
namespace {

// The function's parameters change between releases, but each is an integer or a pointer, and so takes one
// register or one word of the stack. The hook passes on more words than the function reads.
using WarpWord = std::uintptr_t;
using WarpArguments = std::array<WarpWord, 32>;

struct WarpCompiler {
  void* function = nullptr;
  // These are the places of the parameters that have these names.
  std::size_t output_path = 0, lineinfo = 0, precompiled_headers = 0;

  template <class... Words>
  std::size_t operator()(Words... words) const {
    return reinterpret_cast<std::size_t (*)(Words...)>(function)(words...);
  }
};
std::atomic<const WarpCompiler*> warp_compiler;

// Returns the name in a declaration such as "const char* path", unless its type may take more than a word.
Result<std::string_view> name_of_word_parameter(std::string_view declaration) {
  constexpr std::string_view kSpace = " \t\r\n";
  declaration.remove_prefix(std::min(declaration.find_first_not_of(kSpace), declaration.size()));
  declaration = declaration.substr(0, declaration.find_last_not_of(kSpace) + 1);
  const std::size_t name = declaration.find_last_of(" *") + 1;
  const std::string_view type = declaration.substr(0, name);
  if (!type.ends_with('*') && !type.ends_with("* ") && type != "int " && type != "bool " && type != "size_t ")
    return fail("it has the parameter {}", quote(declaration));
  return declaration.substr(name);
}

// Warp needs its headers to compile a kernel, so they are always beside the folder of its library.
Result<WarpCompiler> read_warp_declaration(const std::string& library) {
  const auto header =
      platform::read_file(platform::join_path(platform::parent_path(library), "../native/warp.h"), 1 << 22);
  if (!header) return tl::unexpected(header.error());
  const std::string opening = fmt::format("size_t {}(", kWarpCompiler);
  const std::size_t start = header->find(opening);
  if (start == std::string::npos) return fail("its header does not declare it");
  std::string_view list = std::string_view(*header).substr(start + opening.size());
  list = list.substr(0, list.find(')'));

  std::vector<std::string_view> names;
  while (!list.empty()) {
    const std::string_view declaration = list.substr(0, list.find(','));
    list.remove_prefix(std::min(declaration.size() + 1, list.size()));
    const auto name = name_of_word_parameter(declaration);
    if (!name) return tl::unexpected(name.error());
    names.push_back(*name);
  }
  const auto place = [&](std::string_view name) {
    return static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  };
  const WarpCompiler found = {nullptr, place("output_path"), place("lineinfo"), place("precompiled_headers")};
  // A release without precompiled headers gets an unused place for them.
  if (names.size() >= std::tuple_size_v<WarpArguments> ||
      std::max(found.output_path, found.lineinfo) == names.size())
    return fail("its parameters are not the known ones");
  return found;
}

Result<void> record_warp_origin(const WarpCompiler& compiler, WarpArguments arguments) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::string path = reinterpret_cast<const char*>(arguments.at(compiler.output_path));
  if (!path.ends_with(".cubin")) return {};
  const auto cubin = platform::read_file(path, image::kMaxImageBytes);
  if (!cubin) return tl::unexpected(cubin.error());
  const auto facts = image::read_cubin(*cubin);
  if (!facts) return tl::unexpected(facts.error());
  if (!facts->ptx.empty() || store::find_origin(*cubin)) return {};
  if (facts->assembler_options.empty()) return fail("the cubin does not give the options of ptxas");

  const auto folder = platform::TemporaryFolder::create();
  if (!folder) return tl::unexpected(folder.error());
  const std::string twin_path = folder->path_of("twin.cubin");
  arguments.at(compiler.output_path) = reinterpret_cast<WarpWord>(twin_path.c_str());
  arguments.at(compiler.lineinfo) = 1;
  // Warp's later compilations must find its precompiled headers as it left them.
  arguments.at(compiler.precompiled_headers) = 0;
  if (std::apply(compiler, arguments) != 0) return fail("compiling it again failed");
  const auto twin = platform::read_file(twin_path, image::kMaxImageBytes);
  if (!twin) return tl::unexpected(twin.error());
  if (!image::has_same_code(*cubin, *twin)) return fail("compiling it again gave other code");
  image::EmbeddedPtx embedded = image::embedded_ptx(*twin);
  if (embedded.linked || embedded.files.size() != 1) return fail("compiling it again gave no whole PTX");
  store::record_origin(*cubin, {{{std::move(embedded.files.front()), facts->assembler_options}}});
  return {};
}

template <std::size_t>
using WarpWordAt = WarpWord;

template <std::size_t... Places>
std::size_t compile_warp_module(WarpWordAt<Places>... words) {
  const WarpCompiler& compiler = *warp_compiler.load();
  const WarpArguments arguments = {words...};
  const std::size_t result = std::apply(compiler, arguments);
  if (result != 0) return result;
  try {
    if (const auto recorded = record_warp_origin(compiler, arguments); !recorded)
      log_debug("a module of Warp has no origin: {}", recorded.error().message);
  } catch (const std::exception& error) {
    log_debug("a module of Warp has no origin: {}", error.what());
  }
  return result;
}

template <std::size_t... Places>
void* warp_hook(std::index_sequence<Places...> /*places*/) {
  return reinterpret_cast<void*>(&compile_warp_module<Places...>);
}

}  // namespace

void* find_warp_hook(const std::string& library, void* real) {
  auto declared = read_warp_declaration(library);
  if (!declared) {
    log_debug("cannot follow {}: {}", kWarpCompiler, declared.error().message);
    return real;
  }
  declared->function = real;
  // Only the first copy of Warp in a process is followed.
  static const WarpCompiler first = *declared;
  warp_compiler = &first;
  return first.function == real ? warp_hook(std::make_index_sequence<std::tuple_size_v<WarpArguments>>())
                                : real;
}

}  // namespace longhaul::runtime::hooks
