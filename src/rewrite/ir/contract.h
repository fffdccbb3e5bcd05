// The rewriter uses these names of the contract between host and kernel throughout, without a prefix.
#pragma once

#include "slicing/manifest.h"
#include "slicing/protocol.h"
#include "slicing/refusal.h"

namespace longhaul::rewrite {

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
