#include "platform/source_files.h"

#include "base/text.h"
#include "platform/file.h"

namespace longhaul::platform {

std::string explain_source_file(const std::string& path, std::string_view otherwise) {
  const bool is_file = file_info(path).value_or(FileInfo{}).kind == FileKind::kRegular;
  if (is_file && path.ends_with(".cu"))
    return "it is source code; compile it with nvcc, and name the program";
  if (is_file && path.ends_with(".py"))
    return "it is a Python script; name its interpreter first, as in " + quote("python " + path);
  return std::string(otherwise);
}

}  // namespace longhaul::platform
