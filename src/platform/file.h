// Files and folders. Paths are UTF-8 strings, and every error names the path and the cause.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::platform {

// Reads pipes too. A regular file over the limit is refused before any of it is read.
Result<std::string> read_file(const std::string& path, uint64_t max_bytes);

struct WriteOptions {
  // Whether the contents must survive a power cut. Only a cache should go without.
  bool durable = true;
  bool owner_only = false;
};

// Readers see the old contents or the new, never a part. A symbolic link is followed, and a file that is
// replaced keeps its permissions. A device or pipe, such as /dev/stdout, is written in place.
Result<void> write_file_atomically(const std::string& path, std::string_view bytes,
                                   WriteOptions options = {});

// Creates the file, for its owner alone, when missing. Concurrent appends do not overwrite each other.
Result<void> append_to_file(const std::string& path, std::string_view bytes);

enum class FileKind { kRegular, kFolder, kOther };

struct FileInfo {
  FileKind kind = FileKind::kOther;
  uint64_t size = 0;
  std::chrono::system_clock::time_point modified;
};

// Follows symbolic links. Empty when nothing can be reached at the path.
std::optional<FileInfo> file_info(const std::string& path);

Result<void> set_modified_time(const std::string& path, std::chrono::system_clock::time_point time);

// Succeeds when the file was already gone.
Result<void> remove_file(const std::string& path);

// The names inside, sorted, without "." and "..".
Result<std::vector<std::string>> list_folder(const std::string& path);

// Creates the folder and any missing parents for their owner alone. Fails if it is another user's or
// everyone may write to it, since they would choose what we read. Lesser rights of others are taken away.
Result<void> make_private_folder(const std::string& path);

}  // namespace longhaul::platform
