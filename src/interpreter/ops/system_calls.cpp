#include "interpreter/ops/system_calls.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "interpreter/ops/lanewise.h"
#include "interpreter/ops/memory_access.h"

namespace longhaul::interpreter {
namespace {

// Of one string, and of one field's width or precision: the size of the driver's whole printf buffer.
constexpr std::size_t kLongestText = std::size_t{1} << 20;

std::string read_string(Context& context, unsigned lane, Address address, std::size_t most = kLongestText) {
  if (address == 0) return "(null)";
  std::string text;
  while (text.size() < most) {
    const std::uint64_t character =
        load_bits(context.locate(kGeneric, address + text.size(), 1, lane, Access::Read), 1);
    if (character == 0) break;
    text.push_back(static_cast<char>(character));
  }
  return text;
}

// The arguments lie in a buffer, each at its natural alignment.
class DevicePrintf {
 public:
  DevicePrintf(Context& context, unsigned lane, Address arguments)
      : context_(&context), lane_(lane), next_(arguments) {}

  // Returns the number of arguments used, as the GPU's printf does.
  std::uint64_t print(std::string_view format) {
    for (rest_ = format; !rest_.empty();) {
      const std::string_view start = rest_;
      if (!take("%")) {
        text_ += rest_.front();
        rest_.remove_prefix(1);
      } else if (!convert()) {
        text_ += start.substr(0, start.size() - rest_.size());
      }
    }
    context_->device().print(text_);
    return used_;
  }

 private:
  std::optional<char> take(std::string_view choices) {
    if (rest_.empty() || choices.find(rest_.front()) == std::string_view::npos) return std::nullopt;
    const char taken = rest_.front();
    rest_.remove_prefix(1);
    return taken;
  }

  std::uint64_t argument(std::uint32_t bytes) {
    const Address address = align_up(next_, bytes);
    next_ = address + bytes;
    ++used_;
    return load_bits(context_->locate(kGeneric, address, bytes, lane_, Access::Read), bytes);
  }

  int number() {
    constexpr int kMost = kLongestText;
    if (take("*")) return std::clamp(static_cast<int>(argument(4)), -kMost, kMost);
    int value = 0;
    while (const std::optional<char> digit = take("0123456789"))
      value = std::min(value * 10 + (*digit - '0'), kMost);
    return value;
  }

  template <class T>
  void append(const std::string& conversion, T value) {
    const std::string format = "%" + flags_ + "*.*" + conversion;
    const int length = std::snprintf(nullptr, 0, format.c_str(), width_, precision_, value);
    std::string field(static_cast<std::size_t>(std::max(length, 0)), ' ');
    std::ignore = std::snprintf(field.data(), field.size() + 1, format.c_str(), width_, precision_, value);
    text_ += field;
  }

  // False if what follows the percent sign is no conversion.
  bool convert() {
    flags_.clear();
    while (const std::optional<char> flag = take("#0- +")) flags_ += *flag;
    width_ = number();
    precision_ = take(".") ? number() : -1;
    unsigned bits = 32;
    while (const std::optional<char> size = take("hlzjt")) bits = *size == 'h' ? std::max(bits / 2, 8U) : 64;

    if (const std::optional<char> integer = take("diouxX")) {
      const std::uint64_t value =
          extend(argument(bits == 64 ? 8 : 4), bits, *integer == 'd' || *integer == 'i');
      append(std::string("ll") + *integer, static_cast<unsigned long long>(value));
    } else if (const std::optional<char> real = take("eEfFgGaA")) {
      append({*real}, std::bit_cast<double>(argument(8)));
    } else if (take("s")) {
      append("s", read_string(*context_, lane_, argument(8),
                              precision_ < 0 ? kLongestText : static_cast<std::size_t>(precision_))
                      .c_str());
    } else if (take("c")) {
      append("c", static_cast<int>(argument(4)));
    } else if (take("p")) {
      append("p", host_pointer(argument(8)));
    } else if (take("%")) {
      text_ += '%';
    } else {
      return false;
    }
    return true;
  }

  Context* context_;
  unsigned lane_;
  Address next_;
  std::uint64_t used_ = 0;
  std::string_view rest_;
  std::string text_;
  std::string flags_;
  int width_ = 0;
  int precision_ = -1;
};

void free_heap(Context& context, unsigned lane, Address address) {
  if (address != 0 && !context.device().memory().free(address, RegionKind::Heap)) {
    context.fault(FaultKind::OutOfBounds, lane,
                  fmt::format("free of {:#x}, which is no live result of malloc", address));
  }
  context.forget_freed_regions();
}

}  // namespace

std::uint64_t system_call(Context& context, unsigned lane, std::string_view name,
                          std::span<const std::uint64_t> arguments) {
  const auto text = [&](std::size_t index) { return read_string(context, lane, arguments[index]); };
  if (name == "vprintf" && arguments.size() == 2) {
    return arguments[0] == 0 ? ~std::uint64_t{0} : DevicePrintf(context, lane, arguments[1]).print(text(0));
  }
  if (name == "malloc" && arguments.size() == 1)
    return context.device().memory().allocate(arguments[0], RegionKind::Heap, 16).value_or(0);
  if (name == "free" && arguments.size() == 1) {
    free_heap(context, lane, arguments[0]);
    return 0;
  }
  if (name == "__assertfail" && arguments.size() >= 4) {
    context.fault(FaultKind::AssertFailed, lane,
                  fmt::format("{}:{}: {}: Assertion `{}` failed", text(1),
                              static_cast<std::uint32_t>(arguments[2]), text(3), text(0)));
  }
  context.fault(
      FaultKind::Unsupported, lane,
      fmt::format(
          "it calls {}, which neither the module nor the CPU device defines; run this kernel on a GPU",
          name));
}

}  // namespace longhaul::interpreter
