#include "interpreter/grid_runner.h"

#include <algorithm>
#include <cfenv>
#include <deque>
#include <memory>
#include <new>
#include <system_error>
#include <thread>
#include <utility>

#include "interpreter/block_runner.h"

namespace longhaul::interpreter {
namespace {

constexpr std::uint32_t kBlockBudget = 8192;

// A launch shorter than this is over before more threads would pay.
constexpr std::uint64_t kInstructionsBeforeHelpers = 16384;

// The host program may have set a rounding mode or flush-to-zero.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

// Workers pass the resident blocks round through a queue, so all of them make progress on any number of
// threads.
class GridRunner {
 public:
  GridRunner(const Grid& grid, Residency residency, std::uint32_t workers)
      : grid_(&grid),
        block_count_(std::uint64_t{grid.launch->grid[0]} * grid.launch->grid[1] * grid.launch->grid[2]),
        start_time_(grid.device->now()),
        warps_per_block_(
            ((grid.launch->block[0] * grid.launch->block[1] * grid.launch->block[2]) + kWarpSize - 1) /
            kWarpSize),
        free_warps_(residency.whole_blocks * warps_per_block_),
        free_blocks_(residency.lingering_blocks),
        helpers_wanted_(std::min<std::uint64_t>({workers, residency.whole_blocks, block_count_}) - 1),
        random_(grid.seed) {
    make_places();
  }

  LaunchResult run() {
    work(true);
    for (std::thread& helper : helpers_) helper.join();
    if (fault_) return tl::unexpected(std::move(*fault_));
    return LaunchStatistics{warp_instructions_, thread_instructions_, elapsed(grid_->device->now())};
  }

 private:
  struct Turn {
    std::unique_ptr<Block> block;
    bool is_new = false;
    std::uint32_t warps = 0;  // Live when the turn began.
    std::uint32_t budget = kBlockBudget;
  };

  void work(bool is_caller) {
    const DefaultFloatEnvironment environment;
    Context context(*grid_);
    Turn turn;  // Outlives a fault, whose report reads the block.
    try {
      while ((turn = next_turn(std::move(turn))).block) {
        take_turn(context, turn);
        if (is_caller && context.warp_instructions > kInstructionsBeforeHelpers) start_helpers();
      }
    } catch (FaultSignal& signal) {
      note_fault(std::move(signal.fault));
    } catch (const std::bad_alloc&) {
      note_fault({FaultKind::Unsupported,
                  grid_->kernel->name(),
                  {},
                  {},
                  0,
                  "the host ran out of memory; allow fewer resident blocks"});
    }
    thread_instructions_ += context.thread_instructions;
  }

  void take_turn(Context& context, const Turn& turn) {
    context.block = turn.block.get();
    if (turn.is_new) start_block(context);
    check_limits(context);
    const std::uint64_t before = context.warp_instructions;
    run_block(context, turn.budget);
    warp_instructions_ += context.warp_instructions - before;
    if (grid_->device->options().clock == ClockKind::Virtual) context.now();
  }

  // Takes back the block of the last turn. No block in the result means that this worker is not needed again.
  Turn next_turn(Turn last) {
    const std::scoped_lock lock(mutex_);
    if (last.block) {
      free_warps_ += last.warps - last.block->live_warps;
      if (last.block->live_warps == 0) {
        ++free_blocks_;
        spares_.push_back(std::move(last.block));
      } else {
        queue_.push_back(std::move(last.block));
      }
      make_places();
    }
    Turn turn;
    if (!fault_ && !queue_.empty()) {
      if (grid_->device->options().seed) {
        std::swap(queue_.front(), queue_[random_.below(queue_.size())]);
        turn.budget = random_.length(13);
      }
      turn.block = std::move(queue_.front());
      queue_.pop_front();
      turn.is_new = !turn.block;
      turn.warps = turn.is_new ? warps_per_block_ : turn.block->live_warps;
      if (turn.is_new) turn.block = admit_block();
    }
    return turn;
  }

  // As on a GPU, a warp's place is free as soon as it exits, even if its block goes on.
  void make_places() {
    for (; placed_ < block_count_ && free_blocks_ > 0 && free_warps_ >= warps_per_block_; ++placed_) {
      --free_blocks_;
      free_warps_ -= warps_per_block_;
      queue_.emplace_back();
    }
  }

  std::unique_ptr<Block> admit_block() {
    if (spares_.empty()) spares_.push_back(std::make_unique<Block>());
    std::unique_ptr<Block> block = std::move(spares_.back());
    spares_.pop_back();
    block->index = next_block_++;
    return block;
  }

  void check_limits(Context& context) const {
    const Launch& launch = *grid_->launch;
    if (launch.stop != nullptr && *launch.stop)
      interrupt_block(context, FaultKind::Stopped, "the host stopped the launch");
    if (launch.instruction_limit != 0 && warp_instructions_ > launch.instruction_limit) {
      interrupt_block(context, FaultKind::TimedOut,
                      fmt::format("the launch ran over {} instructions", launch.instruction_limit));
    }
    if (launch.time_limit.count() != 0 && elapsed(context.now()) > launch.time_limit) {
      interrupt_block(context, FaultKind::TimedOut,
                      fmt::format("the launch ran over {} ns", launch.time_limit.count()));
    }
  }

  void start_helpers() {
    try {
      while (helpers_.size() < helpers_wanted_) helpers_.emplace_back([this] { work(false); });
    } catch (const std::system_error&) {
      helpers_wanted_ = helpers_.size();
    }
  }

  void note_fault(Fault fault) {
    const std::scoped_lock lock(mutex_);
    if (!fault_) fault_ = std::move(fault);
  }

  std::chrono::nanoseconds elapsed(std::uint64_t now) const {
    return std::chrono::nanoseconds(now - start_time_);
  }

  const Grid* grid_;
  std::uint64_t block_count_;
  std::uint64_t start_time_;
  std::uint32_t warps_per_block_;
  std::atomic<std::uint64_t> warp_instructions_ = 0;
  std::atomic<std::uint64_t> thread_instructions_ = 0;

  std::mutex mutex_;
  std::uint32_t free_warps_;
  std::uint32_t free_blocks_;
  std::uint64_t placed_ = 0;
  std::deque<std::unique_ptr<Block>> queue_;  // Null for a place that the next block may take.
  std::vector<std::unique_ptr<Block>> spares_;
  std::uint64_t next_block_ = 0;
  std::optional<Fault> fault_;

  std::size_t helpers_wanted_;
  std::vector<std::thread> helpers_;
  Random random_;
};

}  // namespace

LaunchResult run_grid(const Grid& grid, Residency residency, std::uint32_t workers) {
  return GridRunner(grid, residency, workers).run();
}

}  // namespace longhaul::interpreter
