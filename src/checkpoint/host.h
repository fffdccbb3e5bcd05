// The session's side of the shim (platform/host_shim.h), which makes the host code repeat itself.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "platform/host_shim.h"

namespace longhaul::checkpoint {

inline constexpr std::string_view kAppendedListName = "longhaul.appended";

// In a checkpoint, reads are the clock's bytes and then the entropy's, each as text (journal/wire.h). If
// there are none, they are empty.
std::string encode_reads(const platform::HostReads& reads);
void decode_reads(std::string_view encoded, platform::HostReads& into);

// It does nothing in a process that lacks the shim. One thread at a time may call it.
class Host {
 public:
  // While this exists, what the calling thread reads is longhaul's or the driver's own. The shim cannot tell
  // that from the caller if the read goes through the C++ library or a sanitizer.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    bool was_paused_;
  };

  // Call this in the process that is saved.
  void claim();
  std::uint64_t process_key() const { return shim_ ? shim_->process_key() : 0; }

  // Returns what the program has read since the last step ended.
  std::string reads();
  // Call this when a step ends. The program's next reads give `replayed`.
  void end_step(std::string_view replayed, bool is_before_checkpoint = false);

 private:
  const platform::ShimCalls* shim_ = nullptr;
  std::unique_ptr<platform::HostReads> scratch_;
};

}  // namespace longhaul::checkpoint
