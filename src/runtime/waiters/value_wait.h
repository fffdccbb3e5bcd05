// Follows a wait for a value, such as cuStreamWaitValue32, on the host, where it blocks no hardware queue.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "runtime/device/context.h"

namespace longhaul::runtime {

struct ValueWait {
  // Returns nothing if the operation is not a wait.
  static std::optional<ValueWait> of(const CUstreamBatchMemOpParams& operation);

  bool is_met_by(std::uint64_t word) const;

  CUdeviceptr address = 0;
  std::uint64_t value = 0;
  unsigned flags = 0;
  bool is_wide = false;  // The word has 64 bits, and not 32.
};

// Reads words again and again, each time after the work that is in a stream, and never waits for that work.
// One thread at a time may use it, with the context current.
class WordReader {
 public:
  // With a null context, every read fails.
  explicit WordReader(std::shared_ptr<Context> context) : context_(std::move(context)) {}
  WordReader(const WordReader&) = delete;
  WordReader& operator=(const WordReader&) = delete;
  ~WordReader();

  // Starts a read if none is under way. Returns the word, or nothing if that read has not ended.
  Result<std::optional<std::uint64_t>> poll(const ValueWait& wait, CUstream stream);

 private:
  Result<void> start(const ValueWait& wait, CUstream stream);

  std::shared_ptr<Context> context_;  // It owns the pool of `workspace_`, so it must be destroyed later.
  WorkspacePool::Lease workspace_ = {nullptr, {}};
  void* word_ = nullptr;  // While a read is under way, this is where the host will find the word.
};

}  // namespace longhaul::runtime
