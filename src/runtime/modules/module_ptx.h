// Holds a module's PTX, and runs the rewriter on its kernels. Results and refusals are cached on disk, so
// that a later run need not parse the PTX.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "image/selection.h"
#include "machine_code/cubin_file.h"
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
  // Returns what it means if the driver cannot compile a kernel that was rewritten from this PTX.
  const slicing::Reason& reason_if_rejected() const;
  bool has_managed_variables() const { return has_managed_variables_; }
  // Returns whether several linked files define the name. The driver then cannot be asked for one of them.
  bool is_ambiguous(std::string_view name) const;

  // These refuse PTX for another architecture that differs from the machine code (other_ptx.h). The second
  // includes the first.
  slicing::OrRefusal<void> check_variables();
  slicing::OrRefusal<void> check_kernel(const std::string& kernel);

  // Returns the options that follow from the module and the device, whatever the launch.
  rewrite::Options options_for(const image::Device& device) const;
  // Rewrites one kernel, without the cache.
  slicing::OrRefusal<rewrite::RewrittenKernel> rewrite_afresh(const std::string& kernel,
                                                              const rewrite::Options& options);
  // Rewrites one kernel, or reads the result from the cache. `compiler` names the assembler behind
  // Options::assemble. It is part of the cache's key, because the result depends on that assembler's output.
  slicing::OrRefusal<RewrittenPtx> rewritten(const std::string& kernel, rewrite::Options options,
                                             std::string_view compiler = {});
  // Returns whether every thread of the kernel provably ends after a bounded amount of work.
  bool has_bounded_threads(const std::string& kernel);
  // Returns the bound on the work of the kernel's threads, if it has one.
  std::optional<rewrite::CostFormula> cost_formula(const std::string& kernel);
  // Returns whether the kernel has an instruction that can wait for another kernel or the host, or nothing if
  // its PTX cannot be read.
  std::optional<bool> may_spin(const std::string& kernel);

 private:
  using Assembler = decltype(rewrite::Options::assemble);

  // Returns an assembler that gives a hash in place of the machine code, which the rewriter only compares,
  // and that caches it, since all variants of a kernel make the same trials. A failure clears `lasting`.
  Assembler caching(Assembler assemble, const std::string& kernel, std::string_view compiler, bool& lasting);

  // Returns a cache entry, and calls `make(lasting)` if there is none. If `make` sets `lasting`
  // to false, its result is not stored.
  template <class Make>
  std::string cached(std::string_view kind, std::string_view kernel, std::string_view variant,
                     const Make& make);

  // Returns the parsed module, or null if it cannot tell what the kernel does.
  const ptx::Module* module_of(const std::string& kernel);

  image::SelectedPtx selected_;
  JitOptions jit_options_;
  store::Cache cache_;
  std::string digest_;
  bool has_managed_variables_;

  std::mutex mutex_;
  std::optional<Result<ptx::Module>> parsed_;
  std::once_flag comparing_;
  slicing::OrRefusal<machine_code::CubinFile> cubin_;  // check_variables() sets it, for other PTX only.
};

}  // namespace longhaul::runtime
