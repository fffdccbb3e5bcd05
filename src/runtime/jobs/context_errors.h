// The errors that longhaul must return to the program, and that the driver knows nothing of.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "driver/driver.h"

namespace longhaul::runtime {

// Says which thread submitted a piece of work, and when. Time is counted in *marks*, which the program makes
// where it begins a stretch of work whose cancels it will handle itself.
struct Author {
  static Author current();
  // Returns a mark that is above those of all earlier work.
  static std::uint64_t next_mark();

  bool operator==(const Author&) const = default;

  std::uint64_t thread = 0;
  std::uint64_t mark = 0;
};

// Keeps those errors for each context. Any thread may use it. Until there is an error, reading takes no lock.
class ContextErrors {
 public:
  // Sets an error that every later call in the context returns, like the sticky error after a fault. A job
  // that had to stop halfway leaves such an error.
  void set_lasting(CUcontext context, CUresult error);
  // Sets an error that only the next synchronising call returns. The failure of a held call leaves such an
  // error.
  void set_once(CUcontext context, CUresult error);
  // Notes that work was cancelled, dropped or refused. The next synchronising call returns kCancelledError.
  // If that is another thread's, so does the author's own next one.
  void set_lost(CUcontext context, Author author);

  // Returns whether any context has ever had an error.
  bool any() const { return any_; }
  CUresult lasting(CUcontext context);
  // Returns the error for a synchronising call: the lasting error if there is one, or else one from
  // set_once() or set_lost(), which is then cleared.
  CUresult take(CUcontext context);

  // Clears the errors of the lost work that was submitted since `mark`, except that each of `other_threads`
  // still gets its own. Older work keeps its error, or gets it back if a call has taken it since `mark`.
  // Returns whether there is such older work.
  bool withdraw_losses(std::uint64_t mark, std::span<const std::uint64_t> other_threads);

  void forget(CUcontext context);

 private:
  struct Loss {
    Author author;
    std::optional<std::uint64_t> reported;  // A call last returned the error under this mark.
    bool is_owed_to_author = true;
  };
  struct Errors {
    CUresult lasting = CUDA_SUCCESS;
    CUresult once = CUDA_SUCCESS;
    std::vector<Loss> losses;  // There is at most one for each author.
  };

  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::map<CUcontext, Errors> errors_;
};

}  // namespace longhaul::runtime
