// A module's PTX, and what the rewriter makes of it. Every result is kept on disk, refusals too, so that a
// later run parses nothing.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "image/selection.h"
#include "rewrite/rewrite.h"
#include "runtime/device/jit_options.h"
#include "slicing/reasons.h"
#include "store/cache.h"

namespace longhaul::runtime {

struct RewrittenPtx {
  std::string text;
  slicing::Manifest manifest;
};

// Any thread may use it.
class ModulePtx {
 public:
  ModulePtx(image::SelectedPtx selected, const JitOptions& requested, store::Cache cache);

  const JitOptions& jit_options() const { return jit_options_; }
  const std::string& digest() const { return digest_; }
  const Result<ptx::Module>& parsed();
  bool is_linked() const { return selected_.linked; }
  bool has_managed_variables() const { return has_managed_variables_; }
  // Several linked files define it, so the driver cannot be asked for one of them by name.
  bool is_ambiguous(std::string_view name) const;

  // `compiler` names what stands behind Options::assemble, whose answers the result depends on.
  slicing::OrRefusal<RewrittenPtx> rewritten(const std::string& kernel, rewrite::Options options,
                                             std::string_view compiler = {});
  bool has_bounded_threads(const std::string& kernel);

 private:
  // `make` may clear its argument, to keep its result out of the cache.
  template <class Make>
  std::vector<std::string> cached(std::string_view kind, std::string_view kernel, std::string_view variant,
                                  const Make& make);
  std::string rewrite_now(const std::string& kernel, const rewrite::Options& options);

  image::SelectedPtx selected_;
  JitOptions jit_options_;
  store::Cache cache_;
  std::string digest_;
  bool has_managed_variables_;

  std::mutex mutex_;
  std::optional<Result<ptx::Module>> parsed_;
};

}  // namespace longhaul::runtime
