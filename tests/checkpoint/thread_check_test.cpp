#include "checkpoint/thread_check.h"

#include <gmock/gmock.h>

#include <future>
#include <thread>

namespace longhaul::checkpoint {
namespace {

// The check must outlive the threads that call it, so no test calls it on the main thread.
TEST(ThreadCheck, WorkMayPassToANewThreadAndBackOnceThatHasEnded) {
  ThreadCheck check;
  std::thread([&] {
    EXPECT_TRUE(check.admit_this_thread());
    EXPECT_TRUE(check.admit_this_thread());
    std::thread([&] { EXPECT_TRUE(check.admit_this_thread()); }).join();
    EXPECT_TRUE(check.admit_this_thread());
  }).join();
}

TEST(ThreadCheck, TakingWorkBackFromALiveThreadIsARaceUnlessThatWasForgotten) {
  for (const bool forgets : {false, true}) {
    ThreadCheck check;
    std::promise<void> has_called;
    std::promise<void> may_end;
    std::thread([&] {
      check.admit_this_thread();
      std::thread other([&] {
        check.admit_this_thread();
        has_called.set_value();
        may_end.get_future().wait();
      });
      has_called.get_future().wait();
      if (forgets) check.forget_last_thread();
      EXPECT_EQ(check.admit_this_thread(), forgets);
      may_end.set_value();
      other.join();
    }).join();
  }
}

}  // namespace
}  // namespace longhaul::checkpoint
