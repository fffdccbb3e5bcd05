#include "runtime/operations/held_memory_operations.h"

#include <algorithm>
#include <utility>

#include "runtime/waiters/value_wait.h"

namespace longhaul::runtime {
namespace {

class HeldMemoryOperations : public Operation {
 public:
  HeldMemoryOperations(std::shared_ptr<Context> context, std::span<const CUstreamBatchMemOpParams> operations,
                       IssueMemoryOperations issue)
      : reader_(std::move(context)),
        operations_(operations.begin(), operations.end()),
        left_(operations_),
        issue_(std::move(issue)) {}

  Work work() const override { return work_of(left_); }

  // After any failure the driver is given what is left, so that it waits or reports the error itself.
  bool waits_on_host(DeviceStream& device_stream) override {
    for (; work() == Work::Waiter; left_ = left_.subspan(1)) {
      const auto wait = ValueWait::of(left_.front());
      if (wait) {
        const auto word = reader_.poll(*wait, device_stream.handle());
        if (!word) return false;
        if (!*word || !wait->is_met_by(**word)) return true;
        // The word may change again, so the wait is not issued, unless it must flush remote writes or has a
        // flag that only the driver knows.
        if (wait->flags <= CU_STREAM_WAIT_VALUE_NOR) continue;
      }
      if (issue_(device_stream.handle(), left_.first(1)) != CUDA_SUCCESS) return false;
    }
    return false;
  }

  CUresult issue(DeviceStream& device_stream) override {
    return left_.empty() ? CUDA_SUCCESS : issue_(device_stream.handle(), left_);
  }

 private:
  WordReader reader_;
  std::vector<CUstreamBatchMemOpParams> operations_;
  std::span<CUstreamBatchMemOpParams> left_;
  IssueMemoryOperations issue_;
};

}  // namespace

Work work_of(std::span<const CUstreamBatchMemOpParams> operations) {
  const auto waits = [](const CUstreamBatchMemOpParams& each) { return ValueWait::of(each).has_value(); };
  return std::ranges::any_of(operations, waits) ? Work::Waiter : Work::Finite;
}

std::unique_ptr<Operation> held_memory_operations(std::shared_ptr<Context> context,
                                                  std::span<const CUstreamBatchMemOpParams> operations,
                                                  IssueMemoryOperations issue) {
  return std::make_unique<HeldMemoryOperations>(std::move(context), operations, std::move(issue));
}

}  // namespace longhaul::runtime
