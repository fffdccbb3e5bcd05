#include "runtime/modules/tool_run.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "image/cubin.h"
#include "platform/file.h"
#include "ptx/lexer.h"
#include "store/origins.h"

namespace longhaul::runtime {
namespace {

struct ToolOption {
  std::string_view name;
  std::string_view short_name;
  bool has_value = false;
  // The companion is compiled with this option too. Any other known option cannot change a result.
  bool is_recorded = false;
};

constexpr std::array<ToolOption, 9> kOptionsOfBothTools = {{
    {"--output-file", "-o", true},
    {"--machine", "-m", true},
    {"--verbose", "-v"},
    {"--disable-warnings", "-w"},
    {"--warning-as-error", "-Werror"},
    {"--split-compile", "-split-compile", true},
    {"--suppress-debug-info", "-suppress-debug-info"},
    {"--suppress-stack-size-warning", "-suppress-stack-size-warning"},
    {"--preserve-relocs", "-preserve-relocs"},
}};

// --Ofast-compile is left out, because the driver cannot repeat it.
constexpr std::array<ToolOption, 15> kOptionsOfPtxas = {{
    {"--fmad", "-fmad", true, true},
    {"--opt-level", "-O", true, true},
    {"--maxrregcount", "-maxrregcount", true, true},
    {"--def-load-cache", "-dlcm", true, true},
    {"--device-debug", "-g", false, true},
    {"--gpu-name", "-arch", true},
    {"--compile-only", "-c"},
    {"--generate-line-info", "-lineinfo"},
    {"--dont-merge-basicblocks", "-no-bb-merge"},
    {"--return-at-end", "-ret-end"},
    {"--register-usage-level", "-regUsageLevel", true},
    {"--regAllocOptLevel", "-regAllocOptLevel", true},
    {"--warn-on-spills", "-warn-spills"},
    {"--warn-on-local-memory-usage", "-warn-lmem-usage"},
    {"--warn-on-double-precision-use", "-warn-double-usage"},
}};

constexpr std::array<ToolOption, 9> kOptionsOfNvlink = {{
    {"--arch", "-arch", true},
    {"--cpu-arch", "-cpu-arch", true},
    {"--library", "-l", true},
    {"--library-path", "-L", true},
    {"--debug", "-g"},
    {"--extra-warnings", "-extrawarn"},
    {"--disable-infos", "-disable-infos"},
    {"--report-arch", "-report-arch"},
    {"--suppress-arch-warning", "-suppress-arch-warning"},
}};

const ToolOption* find_tool_option(Tool tool, std::string_view name) {
  using Table = std::span<const ToolOption>;
  const Table own = tool == Tool::Ptxas ? Table(kOptionsOfPtxas) : Table(kOptionsOfNvlink);
  for (const Table table : {own, Table(kOptionsOfBothTools)}) {
    for (const ToolOption& option : table) {
      if (name == option.name || name == option.short_name) return &option;
    }
  }
  return nullptr;
}

struct ToolCommand {
  std::vector<std::string> inputs;
  // These are keyed by their long names. As in the tools, the last of a repeated option counts.
  std::map<std::string_view, std::string> values;
};

// Only these letters are read with a value joined to them, as in -O0. An unknown word such as
// -opt-fp-atomics or -lto must not pass for -o or -l.
bool has_joined_value(std::string_view word) {
  return word == "-m64" || word == "-lcudadevrt" || (word.starts_with("-L") && word.size() > 2) ||
         (word.starts_with("-O") && word.size() == 3);
}

Result<ToolCommand> parse_tool_command(Tool tool, std::span<const std::string> words) {
  ToolCommand command;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!word.starts_with('-')) {
      command.inputs.push_back(word);
      continue;
    }
    const bool is_joined = has_joined_value(word);
    const std::size_t name_end = is_joined ? 2 : word.find('=');
    const bool holds_value = name_end != std::string::npos;
    const ToolOption* option = find_tool_option(tool, word.substr(0, name_end));
    if (!option || (holds_value && !option->has_value)) return fail("the option {} is unknown", quote(word));
    std::string& value = command.values[option->name];
    if (holds_value) {
      value = word.substr(is_joined ? name_end : name_end + 1);
    } else if (option->has_value) {
      if (++i == words.size()) return fail("the option {} has no value", quote(word));
      value = words[i];
    }
    // A library's PTX is not known, and a program's own library could override a weak function.
    if (option->name == "--library" && value != "cudadevrt") return fail("it links {}", quote(value));
    // For a virtual target, such as compute_90, ptxas only checks the PTX.
    if ((option->name == "--gpu-name" || option->name == "--arch") && !value.starts_with("sm_"))
      return fail("{} is not a real GPU", quote(value));
  }
  return command;
}

// Spells the options in the one way that their readers are sure to know.
Result<std::string> recorded_options(Tool tool, const ToolCommand& command) {
  std::string text;
  for (const auto& [name, value] : command.values) {
    const ToolOption& option = *find_tool_option(tool, name);
    if (!option.is_recorded) continue;
    const bool is_known = name == "--fmad"             ? value == "true" || value == "false"
                          : name == "--def-load-cache" ? value == "ca" || value == "cg"
                          : name == "--opt-level"      ? value.size() == 1
                                                       : true;
    if (!is_known) return fail("the driver cannot repeat {} {}", name, quote(value));
    text += fmt::format(" {}{}{}", name, option.has_value ? "=" : "", value);
  }
  return text.empty() ? text : text.substr(1);
}

// Reading a pipe would take its bytes from the tool.
Result<std::string> read_regular_file(const std::string& path) {
  const auto info = platform::file_info(path);
  if (!info || info->kind != platform::FileKind::kRegular) return fail("{} is not a file", quote(path));
  return platform::read_file(path, image::kMaxImageBytes);
}

// Returns the names of the kernels that the PTX defines. It is only scanned, so it may be newer than the
// parser.
Result<std::set<std::string>> kernels_defined_in(std::string_view ptx) try {
  std::set<std::string> names;
  ptx::syntax::Lexer lexer(ptx);
  lexer.set_loose(true);
  while (!lexer.at(ptx::syntax::Token::Kind::End)) {
    if (lexer.take().text != ".entry") continue;
    const std::string_view name = lexer.take().text;
    while (!lexer.at("{") && !lexer.at(";") && !lexer.at(".entry") && !lexer.at(".func") &&
           !lexer.at(ptx::syntax::Token::Kind::End)) {
      // A kernel's header may hold a pragma, whose semicolon does not end it.
      if (lexer.take().is(ptx::syntax::Token::Kind::String)) lexer.accept(";");
    }
    if (lexer.at("{")) names.emplace(name);
  }
  return names;
} catch (const ptx::syntax::SyntaxError& error) {
  return fail("its PTX cannot be read: {}", error.message);
}

}  // namespace

Result<ToolRun> ToolRun::begin(Tool tool, std::span<const std::string> arguments) {
  const auto command = parse_tool_command(tool, arguments);
  if (!command) return tl::unexpected(command.error());
  if (command->inputs.empty() || (tool == Tool::Ptxas && command->inputs.size() > 1))
    return fail("it has {} inputs", command->inputs.size());
  auto options = recorded_options(tool, *command);
  if (!options) return tl::unexpected(options.error());

  ToolRun run(tool);
  run.assembler_options_ = std::move(*options);
  const auto output = command->values.find("--output-file");
  if (output == command->values.end() && tool == Tool::Nvlink) return fail("it names no output");
  run.output_ = output == command->values.end() ? "elf.o" : output->second;
  run.earlier_output_ = platform::file_info(run.output_);
  for (const std::string& path : command->inputs) {
    auto bytes = read_regular_file(path);
    if (!bytes) return tl::unexpected(bytes.error());
    // nvlink would compile PTX with options of its own.
    if (tool == Tool::Nvlink && !image::read_cubin(*bytes)) return fail("{} is not a cubin", quote(path));
    run.inputs_.push_back({.name = path, .bytes = std::move(bytes)});
  }
  return run;
}

Result<image::Origin> ToolRun::origin_of(std::string_view cubin) const {
  const auto facts = image::read_cubin(cubin);
  if (!facts) return tl::unexpected(facts.error());
  if (tool_ == Tool::Nvlink) {
    image::Origin origin = origin_of_inputs({.inputs = inputs_}, cubin);
    if (origin.obstacle) return fail("of one of its inputs, {}", origin.obstacle->reason);
    return origin;
  }
  std::string ptx = *inputs_.front().bytes;
  ptx.resize(ptx.find_last_not_of('\0') + 1);
  if (ptx.find('\0') != std::string::npos) return fail("its PTX holds a zero byte");
  const auto kernels = kernels_defined_in(ptx);
  if (!kernels) return tl::unexpected(kernels.error());
  if (*kernels != std::set(facts->kernels.begin(), facts->kernels.end()))
    return fail("{} has other kernels than its PTX", quote(output_));
  return image::Origin{{{std::move(ptx), assembler_options_}}, facts->relocatable};
}

Result<void> ToolRun::record() const {
  const auto output = platform::file_info(output_);
  if (output && earlier_output_ && output->modified == earlier_output_->modified &&
      output->size == earlier_output_->size)
    return fail("it did not write {}", quote(output_));
  for (const LinkInput& input : inputs_) {
    const auto now = read_regular_file(input.name);
    if (!now || *now != *input.bytes) return fail("{} changed while it ran", quote(input.name));
  }
  return read_regular_file(output_).and_then([&](const std::string& cubin) {
    return origin_of(cubin).map([&](const image::Origin& origin) { store::record_origin(cubin, origin); });
  });
}

}  // namespace longhaul::runtime
