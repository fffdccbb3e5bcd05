#pragma once

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <map>
#include <optional>
#include <string>

#include "platform/environment.h"
#include "platform/file.h"
#include "platform/set_environment.h"
#include "platform/temporary_folder.h"

namespace longhaul::platform {

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

// A folder for each test, and environment changes that end with the test.
class FolderTest : public testing::Test {
 protected:
  ~FolderTest() override {
    for (const auto& [name, value] : original_environment_) set_environment(name, value);
  }

  const std::string& folder() const { return folder_.path(); }
  std::string path(std::string_view name) const { return folder_.path_of(name); }

  std::string create(std::string_view name, std::string_view bytes, mode_t mode = 0644) const {
    EXPECT_EQ(error_of(write_file_atomically(path(name), bytes, {.durable = false})), "no error");
    chmod(path(name).c_str(), mode);
    return path(name);
  }

  void change_environment(const std::string& name, const std::optional<std::string>& value) {
    original_environment_.try_emplace(name, get_environment(name));
    set_environment(name, value);
  }

  static std::string contents(const std::string& file) {
    return read_file(file, 1 << 24).value_or("unreadable");
  }

  static mode_t permissions(const std::string& file) {
    struct stat status{};
    EXPECT_EQ(stat(file.c_str(), &status), 0) << file;
    return status.st_mode & 0777;
  }

 private:
  TemporaryFolder folder_ = TemporaryFolder::create().value();
  std::map<std::string, std::optional<std::string>> original_environment_;
};

}  // namespace longhaul::platform
