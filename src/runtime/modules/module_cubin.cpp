#include "runtime/modules/module_cubin.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/version.h"
#include "rewrite/source_digest.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {
namespace {

using Description = slicing::OrRefusal<machine_code::KernelFacts>;

// It is stored as CBOR, since a refusal may quote names that are not UTF-8.
std::string encode(const Description& description) {
  nlohmann::json fields;
  if (description) {
    fields = {{"sm", description->sm},
              {"parameter_bytes", description->parameter_bytes},
              {"wave_ns", description->wave_time.value_or(Duration(-1)).count()},
              {"can_remap", description->can_remap},
              {"may_wait", description->may_wait},
              {"parameters", nlohmann::json::array()}};
    for (const auto [offset, bytes] : description->parameters)
      fields["parameters"].push_back({offset, bytes});
  } else {
    fields = {{"code", description.error().code}, {"reason", description.error().reason}};
  }
  std::string bytes;
  nlohmann::json::to_cbor(fields, bytes);
  return bytes;
}

Description decode(const std::string& bytes) {
  const auto fields = nlohmann::json::from_cbor(bytes);
  if (fields.contains("code"))
    return tl::unexpected(slicing::Refusal{fields.at("code"), fields.at("reason")});
  machine_code::KernelFacts facts = {.sm = fields.at("sm"),
                                     .parameter_bytes = fields.at("parameter_bytes"),
                                     .can_remap = fields.at("can_remap"),
                                     .may_wait = fields.at("may_wait")};
  if (const Duration time(fields.at("wave_ns").get<std::int64_t>()); time >= Duration::zero())
    facts.wave_time = time;
  for (const auto& parameter : fields.at("parameters"))
    facts.parameters.push_back({parameter.at(0), parameter.at(1)});
  return facts;
}

}  // namespace

Description ModuleCubin::describe(const std::string& kernel) {
  const ContentHash key = key_of(kernel, "facts");
  if (const auto entry = cache_.get(key)) return decode(*entry);
  const auto cubin = bytes();
  if (!cubin) return tl::unexpected(cubin.error());
  Description description = machine_code::describe_kernel(*cubin, kernel);
  store(key, encode(description));
  return description;
}

slicing::OrRefusal<std::string> ModuleCubin::copy(const std::string& kernel, slicing::CopyForm form,
                                                  const machine_code::Assembler& assemble,
                                                  std::string_view compiler) {
  const ContentHash key =
      key_of(kernel, fmt::format("copy {} {} by {}", form.has_gate, form.remapped_axes, compiler));
  if (auto entry = cache_.get(key)) return std::move(*entry);
  auto made = bytes().and_then(
      [&](const std::string& cubin) { return machine_code::make_copy(cubin, kernel, form, assemble); });
  if (made) store(key, *made);
  return made;
}

ContentHash ModuleCubin::key_of(const std::string& kernel, std::string_view variant) {
  std::call_once(digesting_, [this] { digest_ = hash_bytes(entry_.payload).hex(); });
  return hash_parts({version(), rewrite::source_digest(), digest_, kernel, variant});
}

slicing::OrRefusal<std::string> ModuleCubin::bytes() const {
  auto cubin = image::contents_of(entry_);
  if (!cubin) return slicing::reasons::kUnreadableImage.because(cubin.error().message);
  return std::move(*cubin);
}

void ModuleCubin::store(const ContentHash& key, std::string_view value) const {
  if (const auto stored = cache_.put(key, value); !stored) log_debug("{}", stored.error().message);
}

}  // namespace longhaul::runtime
