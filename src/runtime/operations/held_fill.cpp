#include "runtime/operations/held_fill.h"

#include <array>

#include "base/log.h"
#include "slicing/chained_fill.h"

namespace longhaul::runtime {
namespace {

// A larger memset does not join a chain, because it takes much longer than waiting for the job's status.
constexpr std::size_t kLargestChainedFill = 32 << 20;
constexpr std::size_t kFillThreads = 256;
constexpr std::size_t kFillBlocksPerMultiprocessor = 4;
constexpr std::size_t kFillBytesPerNanosecond = 100;  // This is the speed of a slow GPU.

class HeldFill : public Call {
 public:
  HeldFill(const Fill& fill, Issue original) : Call(std::move(original)), fill_(fill) {}

  bool can_join_chain(const DeviceStream& device_stream) const override {
    return fill_.bytes > 0 && fill_.bytes <= kLargestChainedFill && device_stream.can_extend_chain(0) &&
           device_stream.context().fill_kernel && !device_stream.context().batches;
  }

  bool join_chain(DeviceStream& device_stream) override {
    const Context& context = device_stream.context();
    Chain& chain = device_stream.workspace().chain;
    slicing::PreviousSlice previous = chain.previous_slice();
    slicing::ChainedFill parameter = {fill_.address, fill_.address + fill_.bytes, fill_.word};
    parameter.join(chain.next_cell(), previous);
    std::array<void*, 1> arguments = {&parameter};
    const auto blocks = static_cast<unsigned>(
        std::min(1 + (fill_.bytes / (kFillThreads * slicing::ChainedFill::kBytesAtOnce)),
                 kFillBlocksPerMultiprocessor * context.limits.multiprocessors));
    if (chain.before_launch(device_stream.handle()) != CUDA_SUCCESS ||
        context.api.cuLaunchKernel(context.fill_kernel, blocks, 1, 1, kFillThreads, 1, 1, 0,
                                   device_stream.handle(), arguments.data(), nullptr) != CUDA_SUCCESS) {
      // The stream may still have a pending write to the chain's ring.
      device_stream.workspace().drain(context.api, device_stream.handle());
      return false;
    }
    number_ =
        chain.after_launch(device_stream.handle(), previous, Duration(fill_.bytes / kFillBytesPerNanosecond));
    log_debug("a memset of {} bytes joined a chain", fill_.bytes);
    return true;
  }

  // An error counts as having left, because nothing runs after a fault, and the driver reports it to the
  // program.
  bool has_left_chain(DeviceStream& device_stream) override {
    return device_stream.workspace().chain.poll(number_) != CUDA_ERROR_NOT_READY;
  }

 private:
  Fill fill_;
  std::uint64_t number_ = 0;
};

}  // namespace

std::unique_ptr<Operation> held_fill(const Fill& fill, Call::Issue original) {
  return std::make_unique<HeldFill>(fill, std::move(original));
}

}  // namespace longhaul::runtime
