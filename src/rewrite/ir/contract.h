// Brings the types that the host and the kernel share (slicing/) into the rewriter's namespace.
#pragma once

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

}  // namespace longhaul::rewrite
