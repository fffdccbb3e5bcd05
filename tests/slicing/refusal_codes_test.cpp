#include <gtest/gtest.h>

#include <regex>
#include <set>
#include <string>

#include "platform/file.h"

namespace longhaul::slicing {
namespace {

std::string project_file(const std::string& path) {
  return platform::read_file(LONGHAUL_SOURCE_DIR "/" + path, 1 << 20).value();
}

TEST(RefusalCodes, AreDistinctAndTheManualExplainsEach) {
  const std::string table = project_file("src/slicing/refusal_codes.h");
  const std::string manual =
      project_file("docs/compatibility.md") + project_file("docs/inspect.md") + project_file("docs/run.md");
  const std::regex definition("= \"(.*)\";");
  std::set<std::string> codes;
  for (std::sregex_iterator each(table.begin(), table.end(), definition), end; each != end; ++each) {
    const std::string code = (*each)[1];
    EXPECT_TRUE(codes.insert(code).second) << code;
    EXPECT_NE(manual.find('`' + code + '`'), std::string::npos) << code;
  }
  EXPECT_GT(codes.size(), 40);
}

}  // namespace
}  // namespace longhaul::slicing
