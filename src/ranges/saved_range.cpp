#include "ranges/saved_range.h"

#include "ranges/wire.h"

namespace longhaul::ranges {
namespace {

constexpr std::uint32_t kSavedVersion = 1;

Result<void> read_work(std::string_view record, SavedRange& saved) {
  Reader reader(record);
  std::uint32_t version = 0;
  reader(version);
  if (version > kSavedVersion) return fail("its format is {}, which needs a newer longhaul", version);
  reader(saved.nodes);
  if (version == 0 || !reader.is_whole()) return fail("it is not a list of chunks");
  return {};
}

Result<void> read_origin(std::string_view record, SavedRange& saved) {
  Reader reader(record);
  Fingerprint& fingerprint = saved.fingerprint.emplace();
  reader(fingerprint.captured);
  reader(fingerprint.is_pointer);
  reader(fingerprint.surroundings);
  std::vector<Finished> chunks;
  reader(chunks);
  for (const Finished& chunk : chunks) reader(saved.witnesses.emplace_back(Witness{chunk}).seconds);
  if (!reader.is_whole()) return fail("its description of the functor is malformed");
  return {};
}

}  // namespace

Result<SavedRange> SavedRange::read(store::CheckpointReader& file) {
  SavedRange saved;
  std::string work;
  std::string origin;
  const auto has_origin =
      file.next(work).and_then([&](bool has_work) { return has_work ? file.next(origin) : false; });
  if (!has_origin) return fail("{}", has_origin.error().message);
  Result<void> parsed = read_work(work, saved);
  if (parsed && *has_origin) parsed = read_origin(origin, saved);
  return parsed.map([&] { return std::move(saved); });
}

Result<void> SavedRange::write(store::CheckpointWriter& file) const {
  Writer work;
  work(kSavedVersion);
  work(nodes);
  if (Result<void> added = file.add(work.bytes); !added || !fingerprint) return added;
  Writer origin;
  origin(fingerprint->captured);
  origin(fingerprint->is_pointer);
  origin(fingerprint->surroundings);
  std::vector<Finished> chunks;
  chunks.reserve(witnesses.size());
  for (const Witness& each : witnesses) chunks.push_back(each.chunk);
  origin(chunks);
  for (const Witness& each : witnesses) origin(each.seconds);
  return file.add(origin.bytes);
}

}  // namespace longhaul::ranges
