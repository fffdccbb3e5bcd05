#include "control/runs.h"

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/process.h"
#include "platform/runtime_folder.h"

namespace longhaul::control {
namespace {

using platform::join_path;
using platform::SharedFile;

constexpr const char* kRunPrefix = "run-";
// A folder with no RunPage may be in the making for this long.
constexpr std::chrono::minutes kTimeToMakeARun{1};
// Nothing can be made under this path, so a run with no folder is like one whose folder has been removed.
constexpr const char* kNoFolder = "/dev/null";

// Names that start with a dot are drafts.
std::vector<std::string> paths_in(const std::string& folder, std::string_view prefix = "") {
  std::vector<std::string> paths;
  for (const std::string& name : platform::list_folder(folder).value_or(std::vector<std::string>())) {
    if (name.starts_with(prefix) && !name.starts_with('.')) paths.push_back(join_path(folder, name));
  }
  return paths;
}

std::vector<std::string> page_paths(const std::string& folder) {
  return paths_in(join_path(folder, run_folder::kStatusFolder));
}

template <class Contents>
std::optional<SharedFile> open_page(const std::string& path) {
  auto file = SharedFile::open(path, sizeof(Contents));
  if (!file || static_cast<Contents*>(file->data())->version != run_folder::kPageVersion) return std::nullopt;
  return std::move(*file);
}

// The process that keeps the run alive. Without one, the folder is removed.
std::optional<int> keeper_or_sweep(const std::string& folder) {
  const std::string page = join_path(folder, run_folder::kRunPageFile);
  // In this order, because a status page is held from the moment that it appears.
  const bool was_made = platform::file_info(page).has_value();
  if (const auto holder = SharedFile::holder_of(page)) return holder;
  for (const std::string& path : page_paths(folder)) {
    if (const auto holder = SharedFile::holder_of(path)) return holder;
  }
  const auto info = platform::file_info(folder);
  if (was_made || (info && std::chrono::system_clock::now() - info->modified > kTimeToMakeARun))
    platform::remove_folder(folder);
  return std::nullopt;
}

Result<platform::TemporaryFolder> make_run_folder(const std::string& root) {
  return platform::make_runtime_folder(root).and_then([&] {
    for (const std::string& folder : paths_in(root, kRunPrefix)) keeper_or_sweep(folder);
    return platform::TemporaryFolder::create_in(root, kRunPrefix);
  });
}

}  // namespace

std::vector<LongKernel> long_kernels(int process, const run_folder::StatusPage& page) {
  std::vector<LongKernel> kernels;
  for (const run_folder::JobStatus& status : page.statuses())
    kernels.push_back({process, status.elapsed(std::chrono::steady_clock::now()), status});
  return kernels;
}

std::vector<LongKernel> long_kernels(const std::vector<Process>& processes) {
  std::vector<LongKernel> kernels;
  for (const Process& process : processes)
    std::ranges::copy(long_kernels(process.id, process.page()), std::back_inserter(kernels));
  std::ranges::sort(kernels, {}, [](const LongKernel& kernel) { return kernel.status.id; });
  return kernels;
}

bool may_be_queued(const LongKernel& kernel, const std::vector<LongKernel>& all) {
  return kernel.status.state == run_folder::JobStatus::State::Starting &&
         std::ranges::any_of(all, [&](const LongKernel& other) {
           return !other.status.method && other.process == kernel.process;
         });
}

std::vector<Process> Run::processes() const {
  std::vector<Process> living;
  for (const std::string& path : page_paths(folder)) {
    auto opened = open_page<run_folder::StatusPage>(path);
    if (!opened) continue;
    const auto holder = opened->holder();
    Process process = {holder.value_or(0), std::move(*opened)};
    if (holder) {
      living.push_back(std::move(process));
    } else if (process.page().statuses().empty()) {
      (void)platform::remove_file(path);
    }
  }
  return living;
}

RunStatus Run::status() const {
  const std::vector<Process> living = processes();
  RunStatus found = {id, page().command.get(), progress(), long_kernels(living)};
  for (const Process& process : living) found.held_launches += process.page().held_launches;
  return found;
}

std::vector<run_folder::JobStatus> Run::left_unfinished() const {
  std::vector<run_folder::JobStatus> left;
  for (const std::string& path : page_paths(folder)) {
    const auto opened = open_page<run_folder::StatusPage>(path);
    if (!opened || opened->holder()) continue;
    for (const run_folder::JobStatus& status :
         static_cast<run_folder::StatusPage*>(opened->data())->statuses())
      left.push_back(status);
  }
  return left;
}

std::vector<Run> find_runs() {
  std::vector<Run> runs;
  for (const std::string& root : platform::find_runtime_folders()) {
    for (const std::string& folder : paths_in(root, kRunPrefix)) {
      const auto keeper = keeper_or_sweep(folder);
      if (!keeper) continue;
      if (auto file = open_page<run_folder::RunPage>(join_path(folder, run_folder::kRunPageFile)))
        runs.push_back({*keeper, folder, std::move(*file)});
    }
  }
  std::ranges::sort(runs, {}, &Run::id);
  return runs;
}

Result<OwnRun> OwnRun::create(const std::vector<std::string>& command, bool must_outlast_login) {
  run_folder::RunPage page;
  std::string words;
  for (const std::string& word : command) words += (words.empty() ? "" : " ") + word;
  page.command.set(words);
  page.started = steady_now();
  const std::string_view bytes(reinterpret_cast<const char*>(&page), sizeof page);
  const auto fill = [&](platform::TemporaryFolder folder) { return create_in(std::move(folder), bytes); };

  Error problem = {"there is no folder for runs"};
  for (const std::string& root : platform::runtime_folder_places(must_outlast_login)) {
    auto own = make_run_folder(root).and_then(fill);
    if (own) return own;
    problem = own.error();
  }
  log_warning(
      "`longhaul status` cannot reach this run: {}; set LONGHAUL_RUNTIME_DIR to a local folder that you can "
      "write to",
      problem.message);
  if (auto own = platform::TemporaryFolder::create().and_then(fill)) return own;
  return SharedFile::create_unnamed(bytes).map([](SharedFile file) {
    return OwnRun(std::nullopt, {platform::own_process_id(), kNoFolder, std::move(file)});
  });
}

Result<OwnRun> OwnRun::create_in(platform::TemporaryFolder folder, std::string_view page) {
  auto file = SharedFile::create(folder.path_of(run_folder::kRunPageFile), page);
  if (!file) return tl::unexpected(file.error());
  for (const char* name : {run_folder::kStatusFolder, run_folder::kStatsFolder, run_folder::kTraceFolder}) {
    if (const auto made = platform::make_private_folder(folder.path_of(name)); !made)
      return tl::unexpected(made.error());
  }
  Run run = {platform::own_process_id(), folder.path(), std::move(*file)};
  return OwnRun(std::move(folder), std::move(run));
}

}  // namespace longhaul::control
