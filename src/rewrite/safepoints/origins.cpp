#include "rewrite/safepoints/origins.h"

#include <algorithm>
#include <cctype>

namespace longhaul::rewrite {
namespace {

bool is_library_header(std::string path) {
  for (char& letter : path)
    letter = letter == '\\' ? '/' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const std::string_view root = std::string_view(path).substr(0, path.rfind("/include/"));
  return root.size() < path.size() &&
         (root.starts_with("/usr") || root.find("/targets/") != std::string::npos ||
          root.find("nvidia") != std::string::npos || root.ends_with("/bin/.."));
}

}  // namespace

Origins::Origins(const ptx::Module& module) : files_(module.files) {
  for (const Function& function : module.functions) {
    Span& span = spans_.emplace_back(Span{function.name, function.line, function.line});
    for (const ptx::Block& block : function.blocks) {
      if (!block.code.empty()) span.last_line = std::max(span.last_line, block.code.back().line);
    }
  }
}

std::string Origins::path_of(const ptx::SourceLocation& location) const {
  const auto file = std::ranges::find(files_, location.file, &ptx::SourceFile::index);
  return location.line == 0 || file == files_.end() ? "" : file->path;
}

Safepoint Origins::locate(const Site& site) const {
  // Line numbers repeat in a module that was linked from several. The function that began last is then the
  // likeliest.
  const Span* best = nullptr;
  for (const Span& span : spans_) {
    if (span.first_line > site.line || site.line > span.last_line) continue;
    if (best == nullptr || span.first_line >= best->first_line) best = &span;
  }
  const bool blames_caller = site.outer_source.line != 0 && is_library_header(path_of(site.source));
  const ptx::SourceLocation& source = blames_caller ? site.outer_source : site.source;
  const std::string path = path_of(source);
  return {.kind = site.kind,

          .function = (best == nullptr ? spans_.back() : *best).function,
          .ptx_line = site.line,
          .source_file = path,
          .source_line = path.empty() ? 0 : source.line};
}

}  // namespace longhaul::rewrite
