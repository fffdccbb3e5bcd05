#include "cli/inspect_checkpoint.h"

#include <nlohmann/json.hpp>

#include "base/demangle.h"
#include "base/log.h"
#include "base/text.h"
#include "checkpoint/programs.h"
#include "checkpoint/summary.h"
#include "store/checkpoint_store.h"

namespace longhaul::cli {
namespace {

void add_program_fields(const checkpoint::Summary& summary, nlohmann::ordered_json& json) {
  json["command"] = summary.command;
  json["finished"] = summary.finished;
  json["saved_at"] = summary.saved_at;
  json["elapsed_s"] = in_seconds(summary.elapsed);
  if (summary.finished) return;
  const checkpoint::SavedJob& job = summary.job;
  json["device"] = summary.device;
  json["launches"] = summary.launches;
  json["slices"] = summary.work;
  json["kernel"] = nullptr;
  json["fraction"] = nullptr;
  if (!job.kernel.empty()) json["kernel"] = demangle(job.kernel);
  if (job.done > 0) json["fraction"] = static_cast<double>(job.done) / checkpoint::SavedJob::kWhole;
  json["memory_bytes"] = summary.memory_bytes;
  json["journal_bytes"] = summary.journal_bytes;
  json["known_to_repeat"] = summary.is_known_to_repeat;
}

std::string program_text(const checkpoint::Summary& summary) {
  const std::uint64_t now = checkpoint::seconds_since_1970();
  const std::string age = format_duration(std::chrono::seconds(now - std::min(summary.saved_at, now)));
  const std::string head = fmt::format("A checkpoint of: {}\n", printable(summary.command));
  if (summary.finished)
    return head + fmt::format("  finished: {} ago, after {}\n", age, format_duration(summary.elapsed));
  return head + fmt::format(
                    "  saved:    {} ago, on {}\n  progress: {}\n  holds:    {} bytes of device memory, "
                    "and {} of journal\n",
                    age, printable(summary.device), printable(summary.describe_progress()),
                    summary.memory_bytes, summary.journal_bytes);
}

}  // namespace

Result<std::string> describe_checkpoint(const std::string& folder, bool as_json) {
  const int program = checkpoint::last_saved_program(folder);
  auto found = store::find_checkpoint(checkpoint::folder_of_program(folder, program));
  if (!found) return tl::unexpected(found.error());
  if (!*found)
    return fail("{} is a folder with no checkpoint in it; name one, or a program's file", quote(folder));
  if (!(*found)->warning.empty()) log_warning("{}", (*found)->warning);
  store::CheckpointReader& reader = (*found)->reader;
  const store::CheckpointLabel& label = reader.label();

  nlohmann::ordered_json json = {{"kind", label.kind}, {"identity", label.identity}, {"file", reader.path()}};
  std::string text =
      fmt::format("A checkpoint of the {}: {}\n", printable(label.kind), printable(label.identity));
  if (label.kind == checkpoint::kProgramKind) {
    const auto summary = checkpoint::Summary::read(reader);
    if (!summary) return tl::unexpected(summary.error());
    add_program_fields(*summary, json);
    json["program"] = program;
    text = program_text(*summary);
    if (program > 1) text += fmt::format("  program:  number {} of those that use the device\n", program);
  }
  return as_json ? json.dump(2, ' ', true, nlohmann::ordered_json::error_handler_t::replace) + '\n' : text;
}

}  // namespace longhaul::cli
