#include "slicing/manifest.h"

#include <nlohmann/json.hpp>

namespace longhaul::slicing {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Binding, kind, name, holder, holder_offset, holder_may_change, mention)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MirroredConstant, name, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, offset, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Safepoint, kind, number, function, ptx_line, source_file, source_line,
                                   saved_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, version, kernel, parameters, parameter_bytes,
                                   has_over_aligned_parameter, safepoints, thread_bytes, static_shared_bytes,
                                   saves_dynamic_shared, least_dynamic_shared_bytes, can_batch, can_fix_block,
                                   can_copy_body, batched, may_contend, holds_may_block, recursive,
                                   needs_grid_workspace, needs_parameter_copy, bindings, constants)

std::string to_json(const Manifest& manifest) {
  return nlohmann::json(manifest).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Result<Manifest> manifest_from_json(std::string_view text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    if (const auto version = json.at("version").get<std::uint32_t>(); version != kManifestVersion) {
      return fail("the manifest has version {}, and this longhaul reads version {}", version,
                  kManifestVersion);
    }
    // A checkpoint may hold a manifest that lacks newer fields. They take their defaults, so each default
    // must be right for a kernel that was rewritten without the field.
    nlohmann::json whole = Manifest{};
    whole.update(json);
    return whole.get<Manifest>();
  } catch (const nlohmann::json::exception& error) {
    return fail("the manifest is damaged: {}", error.what());
  }
}

}  // namespace longhaul::slicing
