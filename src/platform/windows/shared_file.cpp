// Locks and mappings of files. A handle has 32 significant bits, so it fits where POSIX keeps a descriptor.
#include "platform/shared_file.h"

#include "platform/file.h"
#include "platform/file_lock.h"
#include "platform/mapped_file.h"
#include "platform/paths.h"
#include "platform/windows/win32.h"

namespace longhaul::platform {
namespace {

constexpr std::string_view kUniquePart = "XXXXXX";

// A lock forbids others to read what it covers, so ours are on a byte far past the end.
OVERLAPPED locked_byte() {
  OVERLAPPED place{};
  place.OffsetHigh = 1 << 16;
  return place;
}

bool lock_file(HANDLE file, DWORD flags) {
  OVERLAPPED place = locked_byte();
  return ::LockFileEx(file, flags, 0, 1, 0, &place);
}

void unlock_file(HANDLE file) {
  OVERLAPPED place = locked_byte();
  ::UnlockFileEx(file, 0, 1, 0, &place);
}

// The handle is empty when the lock is taken and `flags` say not to wait.
Result<Handle> open_locked(const std::string& path, DWORD flags) {
  Handle file = open_file(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, /*owner_only=*/true);
  if (file && lock_file(file.get(), LOCKFILE_EXCLUSIVE_LOCK | flags)) return file;
  if (::GetLastError() == ERROR_LOCK_VIOLATION) return Handle();
  return os_failure("lock", path);
}

void* map_file(HANDLE file) {
  const Handle mapping(::CreateFileMappingW(file, nullptr, PAGE_READWRITE, 0, 0, nullptr));
  return mapping ? ::MapViewOfFile(mapping.get(), FILE_MAP_WRITE, 0, 0, 0) : nullptr;
}

// A lock does not tell who holds it, so a SharedFile ends with its maker's id. Those who look take a shared
// lock, and so do not see each other.
std::optional<int> lock_holder(HANDLE file) {
  if (lock_file(file, LOCKFILE_FAIL_IMMEDIATELY)) {
    unlock_file(file);
    return std::nullopt;
  }
  int id = 0;
  DWORD count = 0;
  ::SetFilePointer(file, -static_cast<LONG>(sizeof id), nullptr, FILE_END);
  return ::ReadFile(file, &id, sizeof id, &count, nullptr) ? std::optional(id) : std::nullopt;
}

}  // namespace

Result<FileLock> FileLock::acquire(const std::string& path) {
  Result<Handle> file = open_locked(path, 0);
  if (!file) return tl::unexpected(file.error());
  return FileLock(HandleToLong(file->release()));
}

Result<std::optional<FileLock>> FileLock::try_acquire(const std::string& path) {
  Result<Handle> file = open_locked(path, LOCKFILE_FAIL_IMMEDIATELY);
  if (!file) return tl::unexpected(file.error());
  if (!*file) return std::optional<FileLock>();
  return std::optional(FileLock(HandleToLong(file->release())));
}

FileLock::~FileLock() {
  if (const Handle file(LongToHandle(descriptor_)); file) unlock_file(file.get());
}

Result<void*> create_mapped_file(const std::string& folder, std::string_view contents) {
  const std::string path = join_path(folder, random_name());
  const Handle file = open_file(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, /*owner_only=*/true);
  if (!file) return os_failure("create a file in", folder);
  if (void* view = write_whole(file.get(), contents) ? map_file(file.get()) : nullptr) return view;
  const DWORD cause = ::GetLastError();
  (void)remove_file(path);
  return os_failure("write", path, cause);
}

Result<SharedFile> SharedFile::create(const std::string& path, std::string_view contents) {
  const std::string unique = random_name();
  const std::string draft = join_path(parent_path(path), "." + unique);
  const std::string name =
      path.ends_with(kUniquePart) ? path.substr(0, path.size() - kUniquePart.size()) + unique : path;
  Handle handle = open_file(draft, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, /*owner_only=*/true);
  if (!handle) return os_failure("create", path);
  const DWORD id = ::GetCurrentProcessId();
  const bool made = write_whole(handle.get(), contents) &&
                    write_whole(handle.get(), {reinterpret_cast<const char*>(&id), sizeof id}) &&
                    lock_file(handle.get(), LOCKFILE_EXCLUSIVE_LOCK) &&
                    move_file(draft, name, /*durable=*/false);
  SharedFile file;
  file.descriptor_ = HandleToLong(handle.release());
  if (made && file.map(contents.size())) return file;
  const DWORD cause = ::GetLastError();
  (void)remove_file(made ? name : draft);
  return os_failure("write", name, cause);
}

Result<SharedFile> SharedFile::create_unnamed(std::string_view /*contents*/) {
  return fail("on Windows, shared memory needs a folder");
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
std::string SharedFile::alias() const { return {}; }

Result<SharedFile> SharedFile::open(const std::string& path, std::size_t bytes,
                                    const std::string& /*alias*/) {
  Handle handle = open_file(path, GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING);
  LARGE_INTEGER size{};
  if (!handle || !::GetFileSizeEx(handle.get(), &size)) return os_failure("open", path);
  if (std::cmp_not_equal(size.QuadPart, bytes + sizeof(DWORD)))
    return fail("cannot use {}: it has {} bytes, not {}", quote(path), size.QuadPart, bytes + sizeof(DWORD));
  SharedFile file;
  file.descriptor_ = HandleToLong(handle.release());
  if (!file.map(bytes)) return os_failure("map", path);
  return file;
}

bool SharedFile::map(std::size_t bytes) {
  data_ = map_file(LongToHandle(descriptor_));
  bytes_ = bytes;
  return data_ != nullptr;
}

std::optional<int> SharedFile::holder_of(const std::string& path) {
  const Handle file = open_file(path, GENERIC_READ, OPEN_EXISTING);
  return file ? lock_holder(file.get()) : std::nullopt;
}

std::optional<int> SharedFile::holder() const { return lock_holder(LongToHandle(descriptor_)); }

SharedFile::~SharedFile() {
  if (data_) ::UnmapViewOfFile(data_);
  const Handle file(LongToHandle(descriptor_));
}

}  // namespace longhaul::platform
