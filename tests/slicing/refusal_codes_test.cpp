#include <gtest/gtest.h>

#include <filesystem>
#include <regex>
#include <set>
#include <string>
#include <vector>

#include "platform/file.h"

namespace longhaul::slicing {
namespace {

std::string project_file(const std::string& path) {
  return platform::read_file(LONGHAUL_SOURCE_DIR "/" + path, 1 << 20).value();
}

std::vector<std::string> all_codes() {
  const std::string table = project_file("src/slicing/refusal_codes.h");
  const std::regex definition("= \"(.*)\";");
  std::vector<std::string> codes;
  for (std::sregex_iterator each(table.begin(), table.end(), definition), end; each != end; ++each) {
    codes.push_back((*each)[1]);
  }
  return codes;
}

// Returns the text of the suites that provoke refusals. Others use some of the same words for other things.
std::string refusal_tests() {
  std::string text;
  for (const char* suite : {"api", "calls", "cli", "compat", "differential/fixtures", "faults", "image",
                            "ordering", "machine_code", "python", "rewrite", "runtime"}) {
    for (const auto& entry :
         std::filesystem::directory_iterator(std::filesystem::path(LONGHAUL_SOURCE_DIR "/tests") / suite)) {
      if (entry.is_regular_file()) text += platform::read_file(entry.path().string(), 1 << 24).value();
    }
  }
  return text;
}

TEST(RefusalCodes, AreDistinctAndTheManualExplainsEach) {
  const std::string manual =
      project_file("docs/compatibility.md") + project_file("docs/inspect.md") + project_file("docs/run.md");
  std::set<std::string> codes;
  for (const std::string& code : all_codes()) {
    EXPECT_TRUE(codes.insert(code).second) << code;
    EXPECT_NE(manual.find('`' + code + '`'), std::string::npos) << code;
  }
  EXPECT_GT(codes.size(), 40);
}

TEST(RefusalCodes, EachIsExpectedByATest) {
  const std::string tests = refusal_tests();
  for (const std::string& code : all_codes()) {
    EXPECT_TRUE(tests.find('"' + code + '"') != std::string::npos ||
                tests.find("refusal=" + code) != std::string::npos)
        << "no test expects the refusal " << code << "; provoke it, and compare its code as a string";
  }
}

}  // namespace
}  // namespace longhaul::slicing
