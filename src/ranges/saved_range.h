// What a range's checkpoint holds. It is two records in the store, in the form of wire.h:
//
//   The work      u32 version (1), u32 count, and for each finished node its first index and its end (each
//   u64
//                 low, u64 high), u32 size, and its value.
//   Its origin    The three strings of a Fingerprint, the witnesses as a list of nodes, and the f64 seconds
//   of
//                 each. A file may lack this record.
#pragma once

#include <optional>
#include <vector>

#include "ranges/fingerprint.h"
#include "ranges/witnesses.h"
#include "store/checkpoint_file.h"

namespace longhaul::ranges {

struct SavedRange {
  static Result<SavedRange> read(store::CheckpointReader& file);
  Result<void> write(store::CheckpointWriter& file) const;

  std::vector<Finished> nodes;
  std::optional<Fingerprint> fingerprint;
  std::vector<Witness> witnesses;
};

}  // namespace longhaul::ranges
