// Brings the types that the host and the kernel share (slicing/) into the rewriter's namespace.
#pragma once

#include <cstdint>

#include "slicing/manifest.h"
#include "slicing/protocol.h"
#include "slicing/refusal.h"
#include "slicing/refusal_codes.h"

namespace longhaul::rewrite {

namespace codes = slicing::codes;
namespace protocol = slicing::protocol;

using slicing::Binding;
using slicing::kBindingTable;
using slicing::kManifestVersion;
using slicing::Manifest;
using slicing::MirroredConstant;
using slicing::OrRefusal;
using slicing::Parameter;
using slicing::Refusal;
using slicing::Safepoint;
using slicing::Tailoring;

// This is the first architecture that schedules the lanes of a warp independently.
constexpr std::uint32_t kVolta = 70;

}  // namespace longhaul::rewrite
