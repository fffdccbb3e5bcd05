#include "checkpoint/host.h"

#include "checkpoint/journal/wire.h"

namespace longhaul::checkpoint {
namespace {

bool pause_reads(bool is_paused) {
  static const platform::ShimCalls* const shim = platform::find_shim();
  return shim && shim->pause_reads(is_paused);
}

}  // namespace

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

Host::Pause::Pause() : was_paused_(pause_reads(true)) {}

Host::Pause::~Pause() { pause_reads(was_paused_); }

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

void Host::end_step(std::string_view replayed, bool is_before_checkpoint) {
  if (!shim_) return;
  WireReader wire(replayed);
  const std::string_view clock = wire.text();
  shim_->begin_reads(clock, wire.text(), is_before_checkpoint);
  shim_->settle_files();
}

}  // namespace longhaul::checkpoint
