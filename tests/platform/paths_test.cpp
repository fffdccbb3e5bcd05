#include "platform/paths.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "platform/fixture.h"
#include "platform/shared_library.h"

namespace longhaul::platform {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using Paths = FolderTest;

TEST_F(Paths, JoinAndParent) {
  EXPECT_EQ(join_path("a", "b"), "a/b");
  EXPECT_EQ(join_path("/", "b"), "/b");
  EXPECT_EQ(join_path("a", "/b"), "/b");
  const std::vector<std::pair<std::string, std::string>> parents = {
      {"a", "."}, {"a/", "."}, {"", "."}, {"/", "/"}, {"/a", "/"}, {"a/b", "a"}, {"/a//b/", "/a"}};
  for (const auto& [child, parent] : parents) EXPECT_EQ(parent_path(child), parent) << child;
}

TEST_F(Paths, TheCacheFolderFollowsTheEnvironment) {
  change_environment("HOME", "/home/a b");
  change_environment("XDG_CACHE_HOME", "relative");
  change_environment("LONGHAUL_CACHE_DIR", "");
  EXPECT_EQ(user_cache_folder().value(), "/home/a b/.cache/longhaul");
  change_environment("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(user_cache_folder().value(), "/xdg/longhaul");
  change_environment("LONGHAUL_CACHE_DIR", "mine");
  EXPECT_THAT(user_cache_folder().value(), testing::AllOf(testing::StartsWith("/"), EndsWith("/mine")));
}

TEST_F(Paths, AnExecutableFindsItselfAndItsLibraries) {
  EXPECT_THAT(executable_path().value(), EndsWith("/tests/platform_test"));
  EXPECT_EQ(own_module_path().value(), executable_path().value());
  EXPECT_EQ(library_folder().value(), parent_path(parent_path(*executable_path())) + "/lib/longhaul");
}

TEST_F(Paths, ALibraryFindsItselfAfterTheWorkingFolderChanges) {
  const std::string working_folder = absolute_path(".").value();
  ASSERT_EQ(chdir(parent_path(LONGHAUL_SELF_LOCATING_LIBRARY).c_str()), 0);
  const Result<SharedLibrary> library = SharedLibrary::load("./libself_locating.so");
  ASSERT_EQ(chdir(working_folder.c_str()), 0);
  ASSERT_EQ(error_of(library), "no error");
  EXPECT_EQ(library->symbol("missing"), nullptr);
  std::string found;
  library->function<void(std::string*)>("locate_self")(&found);
  EXPECT_THAT(found, EndsWith("/tests/platform/libself_locating.so"));
}

TEST_F(Paths, ALibraryThatCannotLoadSaysWhy) {
  EXPECT_THAT(error_of(SharedLibrary::load("libnot-there.so.1")),
              testing::StartsWith("cannot load 'libnot-there.so.1': cannot open"));
  EXPECT_THAT(error_of(SharedLibrary::load(create("text.so", "text"))), HasSubstr("too short"));
  EXPECT_FALSE(SharedLibrary::load(""));
}

TEST_F(Paths, TheSearchForAProgramSkipsWhatCannotRun) {
  for (const char* name : {"folder/tool", "plain", "good"}) ASSERT_TRUE(make_private_folder(path(name)));
  create("plain/tool", "");
  create("good/tool", "", 0755);
  change_environment("PATH", path("none") + ":" + path("folder") + ":" + path("plain") + ":" + path("good"));
  EXPECT_EQ(find_program("tool").value(), path("good/tool"));
  change_environment("PATH", path("plain"));
  EXPECT_THAT(error_of(find_program("tool")), HasSubstr("plain/tool': it is not executable"));
}

TEST_F(Paths, AProgramInTheWorkingFolderGetsAHint) {
  create("app", "", 0755);
  const std::string working_folder = absolute_path(".").value();
  ASSERT_EQ(chdir(folder().c_str()), 0);
  change_environment("PATH", path("none"));
  EXPECT_THAT(error_of(find_program("app")), HasSubstr("write './app'"));
  change_environment("PATH", path("none") + ":");
  EXPECT_EQ(find_program("app").value_or(""), "./app");
  ASSERT_EQ(chdir(working_folder.c_str()), 0);
}

}  // namespace
}  // namespace longhaul::platform
