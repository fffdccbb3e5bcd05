#include "doctor/sent_files.h"

#include "base/text.h"
#include "doctor/lines.h"
#include "doctor/log_file.h"
#include "doctor/registry_file.h"
#include "doctor/xorg_file.h"
#include "platform/file.h"

namespace longhaul::doctor {
namespace {

Result<std::vector<XorgSection>> read_sent_xorg(const std::string& path) {
  const auto info = platform::file_info(path);
  if (!info || info->kind != platform::FileKind::kFolder) return read_xorg_files({path});
  if (const auto names = platform::list_folder(path); !names) return tl::unexpected(names.error());
  return read_xorg_files(xorg_files_in(path));
}

}  // namespace

Result<Facts> read_sent_files(const SentFiles& files) {
  if (files.registry && files.xorg) {
    return fail(
        "--registry describes Windows and --xorg describes Linux; give one machine's files at a time");
  }
  if (files.log == kStdinPath && (files.registry == kStdinPath || files.xorg == kStdinPath))
    return fail("stdin can be read only once; give - to one option, and a file to the other");
  Facts facts;
  if (files.log) {
    const auto text = read_text(*files.log, kMaxLogBytes);
    if (!text) return tl::unexpected(text.error());
    facts = scan_log(*text, input_name(*files.log));
    if (trimmed(*text).empty())
      facts.unread.push_back(quote(input_name(*files.log)) +
                             " is empty; the command that made it may have failed");
  }
  if (files.registry) {
    const auto text = read_text(*files.registry, kMaxLogBytes);
    if (!text) return tl::unexpected(text.error());
    auto values = parse_registry(*text, input_name(*files.registry));
    if (!values) return tl::unexpected(values.error());
    facts.registry = std::move(*values);
    facts.platform = {Platform::Windows, input_name(*files.registry)};
  }
  if (files.xorg) {
    auto sections = read_sent_xorg(*files.xorg);
    if (!sections) return tl::unexpected(sections.error());
    if (sections->empty())
      facts.unread.push_back(
          fmt::format("{} holds no section that X would read", quote(input_name(*files.xorg))));
    facts.xorg = std::move(*sections);
    if (facts.platform.value != Platform::Jetson) facts.platform = {Platform::X11, input_name(*files.xorg)};
  }
  return facts;
}

}  // namespace longhaul::doctor
