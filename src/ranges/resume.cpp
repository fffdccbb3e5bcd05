#include "ranges/resume.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "base/text.h"
#include "ranges/roles.h"
#include "ranges/slots.h"
#include "ranges/workers.h"

namespace longhaul::ranges {
namespace {

// This says why saved work cannot be used. It is null if the work can be.
using Objection = const char*;

tl::unexpected<Failure> unusable(const std::string& message) {
  return tl::unexpected(Failure{LONGHAUL_ERROR_CHECKPOINT, message});
}

class Resumer {
 public:
  Resumer(const Request& request, Crew& crew, Caller& caller, Slots slots)
      : request_(request),
        crew_(crew),
        caller_(caller),
        slots_(std::move(slots)),
        fingerprint_(Fingerprint::of(request)) {}

  Outcome<std::unique_ptr<Saver>> run() {
    std::optional<std::string> empty;
    std::string warning;
    for (const std::string& slot : slots_.existing()) {
      auto store = open(slot);
      if (!store) return tl::unexpected(store.error());
      std::optional<store::FoundCheckpoint> found = store->take_found();
      if (!found) {
        if (!empty) empty = slot;
        continue;
      }
      const Outcome<Objection> objection = try_to_restore(*found);
      if (!objection) return tl::unexpected(objection.error());
      if (!*objection) return saver_for(slot, std::move(*store));
      warning = fmt::format(
          "the range starts afresh, and leaves the checkpoint in {} as it is, because {}. If the "
          "functor gives the same values as it did then, set trust_name to resume",
          quote(slot), *objection);
    }
    if (!warning.empty()) caller_.warn_of_checkpoint({warning});
    const std::string slot = empty.value_or(slots_.unused());
    return open(slot).map([&](store::CheckpointStore store) { return saver_for(slot, std::move(store)); });
  }

 private:
  Outcome<store::CheckpointStore> open(const std::string& slot) const {
    // This is for the rest of a run that has just been killed.
    constexpr std::chrono::seconds kPatience(1);
    auto store = store::CheckpointStore::open(slot, {"range", request_.identity()}, kPatience);
    if (!store) return unusable(store.error().message);
    return std::move(*store);
  }

  std::unique_ptr<Saver> saver_for(const std::string& slot, store::CheckpointStore store) {
    const Index done = crew_.with_ledger([](const Ledger& ledger) { return ledger.done(); });
    caller_.on_result([slots = slots_, slot] { slots.finish(slot); });
    return std::make_unique<Saver>(std::move(store), fingerprint_, done);
  }

  Outcome<Objection> try_to_restore(store::FoundCheckpoint& found) {
    const auto malformed = [&](const Error& cause) {
      return unusable(fmt::format("cannot resume from {}: {}", quote(found.reader.path()), cause.message));
    };
    const Result<SavedRange> saved = SavedRange::read(found.reader);
    if (!saved) return malformed(saved.error());
    std::vector<Finished> witnessed;
    for (const Witness& each : saved->witnesses) witnessed.push_back(each.chunk);
    Ledger work = request_.new_ledger();
    Ledger expected = request_.new_ledger();
    Result<void> entered = request_.restore(work, saved->nodes);
    if (entered) entered = request_.restore(expected, witnessed);
    if (!entered) return malformed(entered.error());

    if (request_.options.trust_name == 0) {
      if (const Objection objection = compare_fingerprints(*saved, work.is_complete())) return objection;
      if (Outcome<Objection> objection = compare_values(expected.finished()); !objection || *objection)
        return objection;
      for (const Witness& each : saved->witnesses) crew_.witness(each);
    }
    crew_.with_ledger([&](Ledger& ledger) { ledger = std::move(work); });
    if (!found.warning.empty()) caller_.warn_of_checkpoint({found.warning});
    return nullptr;
  }

  Objection compare_fingerprints(const SavedRange& saved, bool is_complete) const {
    if (!saved.fingerprint) return is_complete ? "it is of a run that finished" : nullptr;
    const bool has_same_values = fingerprint_.has_values_of(*saved.fingerprint);
    if (!has_same_values && request_.task.captured_is_plain != 0) return "the functor holds other values";
    if (has_same_values && fingerprint_.surroundings == saved.fingerprint->surroundings) return nullptr;
    if (std::ranges::any_of(saved.witnesses, &Witness::is_telling)) return nullptr;
    return "the program or its data have changed, and no saved sample has a value by which to test the "
           "functor";
  }

  Outcome<Objection> compare_values(const std::vector<Finished>& expected) {
    if (expected.empty()) return nullptr;
    const auto agree = [&](const std::vector<Finished>& some, const std::vector<Finished>& others) {
      return std::ranges::equal(some, others, [&](const Finished& a, const Finished& b) {
        return request_.resemble(a.value, b.value);
      });
    };
    const auto fresh = compute(expected);
    if (!fresh) return tl::unexpected(fresh.error());
    if (agree(expected, *fresh)) return nullptr;
    // The samples say nothing about a functor that disagrees with itself, as one that draws random numbers
    // does.
    return compute(expected).map([&](const std::vector<Finished>& again) -> Objection {
      return agree(*fresh, again) ? "the functor gives other values than it did" : nullptr;
    });
  }

  // Computes the nodes on workers of their own. A functor that points to device memory can run nowhere else.
  Outcome<std::vector<Finished>> compute(const std::vector<Finished>& nodes) {
    Ledger ledger(request_.range(), std::bind_front(&Request::combine, &request_), false);
    Index total;
    std::ignore = ledger.claim(request_.range());
    for (const Finished& each : nodes) {
      std::ignore = ledger.release(each.node);
      total = total + each.node.count();
    }
    longhaul_range_options unchecked = request_.options;
    unchecked.check = 0;
    const Request request = {request_.task, unchecked, request_.takes_turns};
    Crew crew(std::move(ledger));
    hire_workers(request, crew);
    while (crew.with_ledger([](const Ledger& now) { return now.done(); }) != total) {
      caller_.look_for_stop();
      if (const std::optional<Failure> stop = crew_.cause()) crew.halt(*stop);
      if (const std::optional<Failure> cause = crew.cause()) return tl::unexpected(*cause);
      crew.wait(kIdlePeriod);
    }
    return crew.with_ledger([](const Ledger& now) { return now.finished(); });
  }

  const Request& request_;
  Crew& crew_;
  Caller& caller_;
  Slots slots_;
  Fingerprint fingerprint_;
};

}  // namespace

Outcome<std::unique_ptr<Saver>> resume(const Request& request, Crew& crew, Caller& caller) {
  Result<Slots> slots = Slots::find(request.options.checkpoint, {"range", request.identity()});
  if (!slots) return unusable(slots.error().message);
  return Resumer(request, crew, caller, std::move(*slots)).run();
}

}  // namespace longhaul::ranges
