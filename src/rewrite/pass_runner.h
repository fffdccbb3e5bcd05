// PassRunner calls a pass, and then shows the result to the hook.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/ir/pass_output.h"

namespace longhaul::rewrite {

class PassRunner {
 public:
  PassRunner(const ptx::Module& original, const PassHook& hook) : original_(original), hook_(hook) {}

  // Returns `pass(code, arguments...)`, where `code` is the module or the SlicedKernel. The hook is not
  // called if the pass refuses the kernel, since the pass may then have stopped halfway.
  template <class Pass, class Code, class... Arguments>
  auto run(std::string_view name, Pass pass, Code& code, const Arguments&... arguments) const {
    if constexpr (std::is_void_v<decltype(pass(code, arguments...))>) {
      pass(code, arguments...);
      show(name, code);
    } else {
      auto result = pass(code, arguments...);
      if (succeeded(result)) show(name, code);
      return result;
    }
  }

  // Does the same if `wanted` is true. Otherwise it calls only the hook, and returns an empty result.
  template <class Pass, class Code, class... Arguments>
  auto run_if(bool wanted, std::string_view name, Pass pass, Code& code,
              const Arguments&... arguments) const {
    if (wanted) return run(name, pass, code, arguments...);
    show(name, code);
    return decltype(pass(code, arguments...))();
  }

  // Says that the passes from here on leave the module in this form.
  void expect(Form form) { form_ = form; }

  void show(std::string_view name, const ptx::Module& module) const {
    if (hook_) hook_({name, form_, module, original_});
  }

 private:
  // The hook is given a whole module, so the kernel goes back into it for the time of the call.
  void show(std::string_view name, SlicedKernel& kernel) const {
    if (!hook_) return;
    kernel.module.functions.push_back(std::move(kernel.function));
    show(name, kernel.module);
    kernel.function = std::move(kernel.module.functions.back());
    kernel.module.functions.pop_back();
  }

  template <class T>
  static bool succeeded(const T& /*result*/) {
    return true;
  }
  template <class T>
  static bool succeeded(const OrRefusal<T>& result) {
    return result.has_value();
  }

  const ptx::Module& original_;
  const PassHook& hook_;
  Form form_ = Form::Extracted;
};

}  // namespace longhaul::rewrite
