#include "rewrite/rewrite.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/demangle.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/system_command.h"
#include "image/entry.h"
#include "platform/file.h"
#include "ptx/limits.h"
#include "ptx/link.h"
#include "ptx/parser.h"
#include "ptx/printer.h"

namespace longhaul::cli {
namespace {

struct RewriteInput {
  ptx::Module module;
  rewrite::Options options;
  std::vector<std::string> kernels;
};

Result<void> check_pass_name(const std::string& name) {
  const std::vector<std::string> passes = rewrite::pass_names();
  if (std::ranges::count(passes, name) != 0) return {};
  return fail("--print-after: {} is not a pass; name one of {}", quote(name), fmt::join(passes, ", "));
}

Result<RewriteInput> parse_rewrite_input(std::string_view text, const RewriteArguments& arguments) {
  const auto code = image::image_in(text);
  if (!code || code->format != image::Format::Ptx) {
    return fail("it is a binary file, not PTX; get its PTX with `nvcc -ptx` or `cuobjdump -xptx all`");
  }
  const auto entries = image::entries_of(*code);
  if (!entries) return tl::unexpected(entries.error());
  auto module = ptx::parse(text);
  if (!module) return tl::unexpected(module.error());
  RewriteInput input = {.module = std::move(*module)};
  input.options = {.stress = arguments.stress,
                   .fuse_multiply_add = entries->front().options.fuse_multiply_add,
                   .lockstep = input.module.sm() < rewrite::kVolta};
  for (const ptx::Function& function : input.module.functions) {
    if (function.is_kernel && function.is_defined() &&
        arguments.kernel.value_or(function.name) == function.name)
      input.kernels.push_back(function.name);
  }
  if (arguments.kernel && input.kernels.empty())
    return fail("it defines no kernel {}; give --kernel the name that follows `.entry`",
                quote(*arguments.kernel));
  return input;
}

// Each companion has its own binding table and its own copies of device functions, under the same names as
// the others. The linker renames them apart once they are internal. Mirrored constants become weak instead,
// since a copy for each kernel could overflow the constant bank.
void prepare_for_linking(ptx::Module& companion) {
  for (ptx::Variable& variable : companion.variables) {
    if (variable.linkage == ptx::Linkage::Extern || variable.linkage == ptx::Linkage::Internal) continue;
    const bool is_mirror = variable.space == ptx::Space::Const && variable.name != slicing::kBindingTable;
    variable.linkage = is_mirror ? ptx::Linkage::Weak : ptx::Linkage::Internal;
  }
  for (ptx::Function& function : companion.functions) {
    if (!function.is_kernel && function.is_defined()) function.linkage = ptx::Linkage::Internal;
  }
}

using RefusedKernels = std::map<std::string, slicing::Refusal>;

// Returns one module with the companions, and with the refused kernels as they were.
Result<ptx::Module> join_companions(std::vector<ptx::Module> companions, ptx::Module original,
                                    const RefusedKernels& refused) {
  if (companions.size() == 1 && refused.empty()) return std::move(companions.front());
  std::erase_if(original.functions, [&](const ptx::Function& function) {
    return std::ranges::any_of(companions, [&](const ptx::Module& companion) {
      return companion.functions.back().name == function.name;
    });
  });
  if (companions.empty()) return original;
  std::ranges::for_each(companions, prepare_for_linking);
  if (!refused.empty()) companions.push_back(std::move(original));
  return ptx::link(std::move(companions)).map([](ptx::LinkedModule&& linked) {
    return std::move(linked.module);
  });
}

}  // namespace

Result<int> rewrite_command(const RewriteArguments& arguments) {
  if (arguments.print_after) {
    if (const auto known = check_pass_name(*arguments.print_after); !known)
      return tl::unexpected(known.error());
  }
  const auto text = platform::read_file(arguments.input, ptx::kMaxTextBytes);
  if (!text) return tl::unexpected(text.error());
  auto input = parse_rewrite_input(*text, arguments);
  if (!input) return fail("{}: {}", quote(arguments.input), input.error().message);

  std::string listing;
  std::vector<ptx::Module> companions;
  RefusedKernels refused;
  for (const std::string& kernel : input->kernels) {
    auto rewritten = rewrite::rewrite_kernel(
        input->module, kernel, input->options, [&](const rewrite::PassOutput& output) {
          if (output.pass == arguments.print_after)
            listing += fmt::format("// {} after {}\n{}", kernel, output.pass, ptx::print(output.module));
        });
    if (rewritten) {
      companions.push_back(std::move(rewritten->module));
    } else {
      refused.emplace(kernel, rewritten.error());
    }
  }
  if (const auto printed = print_report(listing); !printed) return printed;
  if (arguments.output) {
    const auto written = join_companions(std::move(companions), std::move(input->module), refused)
                             .and_then([&](const ptx::Module& joined) {
                               return platform::write_file_atomically(*arguments.output, ptx::print(joined));
                             });
    if (!written) return tl::unexpected(written.error());
  }
  for (const std::string& kernel : input->kernels) {
    if (const auto found = refused.find(kernel); found != refused.end())
      log_warning("{} is left as it was: {}; {}", short_name(kernel), found->second.reason,
                  found->second.cure);
  }
  return 0;
}

}  // namespace longhaul::cli
