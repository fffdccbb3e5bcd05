#include "checkpoint/host.h"

#include "checkpoint/journal/wire.h"

namespace longhaul::checkpoint {

std::string encode_reads(const platform::HostReads& reads) {
  std::string encoded;
  if (reads.clock.size == 0 && reads.entropy.size == 0) return encoded;
  put_text(encoded, reads.clock.view());
  put_text(encoded, reads.entropy.view());
  return encoded;
}

void decode_reads(std::string_view encoded, platform::HostReads& into) {
  WireReader wire(encoded);
  into.clock.assign(wire.text());
  into.entropy.assign(wire.text());
}

void Host::claim() {
  shim_ = platform::find_shim();
  if (!shim_) return;
  scratch_ = std::make_unique<platform::HostReads>();
  shim_->claim();
}

std::string Host::reads() {
  if (!shim_) return {};
  shim_->copy_reads(*scratch_);
  return encode_reads(*scratch_);
}

void Host::end_step(std::string_view replayed) {
  if (!shim_) return;
  WireReader wire(replayed);
  const std::string_view clock = wire.text();
  shim_->begin_reads(clock, wire.text());
  shim_->settle_files();
}

}  // namespace longhaul::checkpoint
