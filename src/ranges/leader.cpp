#include <algorithm>
#include <memory>

#include "base/duration.h"
#include "base/text.h"
#include "ranges/messages.h"
#include "ranges/resume.h"
#include "ranges/roles.h"
#include "ranges/workers.h"

namespace longhaul::ranges {
namespace {

std::string format_long_time(double seconds) {
  const double days = seconds / (24 * 3600);
  if (days >= 730) return fmt::format("{:.3g} years", days / 365.25);
  if (days >= 3) return fmt::format("{:.0f} days", days);
  return format_duration(std::chrono::duration_cast<Duration>(Seconds(seconds)));
}

class Leader {
 public:
  Leader(const Request& request, Crew& crew, Caller& caller, longhaul_range_progress& progress)
      : request_(request),
        options_(request.options),
        crew_(crew),
        caller_(caller),
        progress_(progress),
        peers_(options_.cluster ? options_.cluster->ranks : 1),
        active_(peers_.size() - 1) {}

  Outcome<std::string> run() {
    if (options_.checkpoint && !crew_.cause()) open_checkpoint();
    if (!is_over()) hire_workers(request_, crew_);
    Outcome<> contact;
    for (bool was_over = false; contact && (active_ > 0 || !was_over);) {
      measure();
      attend();
      // A slow element or rank may outlast whatever time a stop has left.
      if (!was_over && is_over()) {
        was_over = true;
        save();
        crew_.halt_workers();
      }
      if (active_ > 0) contact = serve();
      if (active_ > 0 || !was_over) crew_.wait(active_ > 0 ? kListeningPeriod : kIdlePeriod);
    }
    if (!contact) crew_.halt(contact.error());
    crew_.disband();
    save();
    if (saver_) {
      saver_->close();
      caller_.warn_of_checkpoint(saver_->take_warnings());
    }
    measure();
    const Reply last = conclusion();
    for (std::size_t rank = 1; rank < peers_.size(); ++rank) {
      if (Outcome<> sent = send(*options_.cluster, static_cast<int>(rank), last); !sent) contact = sent;
    }
    if (last.cause.status != LONGHAUL_OK) return tl::unexpected(last.cause);
    return contact.map([&] { return last.value; });
  }

 private:
  struct Peer {
    CrewStats stats = {.warming = 1};
    bool is_known = false;
  };

  void open_checkpoint() {
    auto opened = resume(request_, crew_, caller_);
    if (!opened) return crew_.halt(opened.error());
    saver_ = std::move(*opened);
    progress_.resumed = to_c(saver_->saved());
  }

  bool is_complete() {
    return crew_.with_ledger([](const Ledger& ledger) { return ledger.is_complete(); });
  }
  bool is_over() { return crew_.cause() || is_complete(); }

  void save() {
    saved_ = Clock::now();
    const std::optional<Failure> cause = crew_.cause();
    if (!saver_ || (cause && cause->status == LONGHAUL_ERROR_MISMATCH)) return;
    // The witnesses are chosen first, so that all of them are in the work that is saved.
    std::vector<Witness> witnesses = crew_.choose_witnesses();
    crew_.with_ledger([&](const Ledger& ledger) { saver_->save(ledger, std::move(witnesses)); });
  }

  void measure() {
    CrewStats sum = crew_.stats();
    for (std::size_t rank = 1; rank < peers_.size(); ++rank) sum += peers_[rank].stats;
    const auto [total, done, free] = crew_.with_ledger([](const Ledger& ledger) {
      return std::tuple(ledger.range().count(), ledger.done(), ledger.free());
    });
    progress_.workers = sum.workers;
    progress_.total = to_c(total);
    progress_.done = to_c(done);
    if (saver_) progress_.saved = to_c(saver_->saved());
    progress_.elapsed_seconds = Seconds(Clock::now() - began_).count();
    progress_.indices_per_second = sum.rate;
    progress_.at_least = sum.unmeasured > 0;
    progress_.unsliced_workers = sum.unsliced;
    progress_.chunks = sum.chunks;
    progress_.slices = sum.slices;
    progress_.samples = sum.samples;
    // Workers for whom nothing is left will never warm up.
    const bool is_warm = sum.warming == 0 || (free == 0 && progress_.elapsed_seconds >= 1);
    if (is_complete()) {
      progress_.remaining_seconds = 0;
    } else if (sum.rate > 0 && (is_warm || progress_.remaining_seconds >= 0)) {
      progress_.remaining_seconds = static_cast<double>(total - done) / sum.rate;
      // Only until it is more than a bound, so that a pause or a busy machine never ends a run that is under
      // way.
      if (!is_judged_) judge();
      is_judged_ |= progress_.at_least == 0;
    }
  }

  void judge() {
    if (options_.longest_seconds == 0 || progress_.remaining_seconds <= options_.longest_seconds) return;
    crew_.halt({LONGHAUL_ERROR_HOPELESS,
                fmt::format("the range would take {} {} at {:.3g} indices a second, and the limit is {}",
                            progress_.at_least != 0 ? "at least" : "about",
                            format_long_time(progress_.remaining_seconds), progress_.indices_per_second,
                            format_long_time(options_.longest_seconds))});
  }

  void attend() {
    if (Clock::now() - saved_ >= Seconds(options_.save_seconds)) save();
    if (saver_) caller_.warn_of_checkpoint(saver_->take_warnings());
    caller_.attend(progress_);
  }

  // At most one report for each rank, so that the rest of the loop gets its turn.
  Outcome<> serve() {
    for (std::size_t left = active_; left > 0; --left) {
      Report report;
      const Outcome<std::optional<int>> from = receive(*options_.cluster, report);
      if (!from || !*from) return from.map([](const auto&) {});
      enter(**from, report);
      if (report.is_last) {
        --active_;
      } else if (Outcome<> sent = send(*options_.cluster, **from, reply_to(report)); !sent) {
        return sent;
      }
    }
    return {};
  }

  void enter(int rank, const Report& report) {
    const auto halt = [&](Failure cause) {
      if (!is_stop(cause)) cause.message = fmt::format("rank {}: {}", rank, cause.message);
      crew_.halt(cause);
    };
    if (report.cause.status != LONGHAUL_OK) halt(report.cause);
    Peer& peer = peers_[rank];
    peer.stats = report.stats;
    if (!std::exchange(peer.is_known, true) && report.identity != request_.identity()) {
      halt({LONGHAUL_ERROR_INVALID, fmt::format("it runs {}, while rank 0 runs {}", quote(report.identity),
                                                quote(request_.identity()))});
    }
    Result<void> entered =
        crew_.with_ledger([&](Ledger& ledger) { return request_.record(ledger, report.finished); });
    if (entered && report.returned.count() != 0) entered = crew_.release(report.returned);
    if (!entered) halt({LONGHAUL_ERROR_INTERNAL, entered.error().message});
  }

  Reply reply_to(const Report& report) {
    if (is_over()) {
      return {.order = Reply::Order::Halt,
              .progress = progress_,
              .cause = crew_.cause().value_or(Failure{LONGHAUL_OK})};
    }
    const std::optional<Interval> lease = crew_.with_ledger([&](Ledger& ledger) {
      // No rank stocks much more than its share of what is left, so that all finish together.
      const double weight = report.stats.rate / std::max(progress_.indices_per_second, 1e-30);
      const auto share =
          static_cast<std::uint64_t>(std::min(static_cast<double>(ledger.free()) * weight, 1e18));
      const Index allowed = std::max(report.held < share ? share / 2 : 0, report.stats.hunger);
      // A scrap is not worth a message. This rank's own workers take them.
      return ledger.take(std::min(report.wanted, allowed), true);
    });
    return {.lease = lease.value_or(Interval{}), .progress = progress_};
  }

  Reply conclusion() {
    Reply reply = {.order = Reply::Order::Leave, .progress = progress_};
    const std::optional<Failure> cause = crew_.cause();
    if (cause && !(is_stop(*cause) && is_complete())) {
      reply.cause = *cause;
    } else if (from_c(progress_.total) != 0) {
      reply.value = crew_.with_ledger([](const Ledger& ledger) { return ledger.result(); });
    }
    return reply;
  }

  const Request& request_;
  const longhaul_range_options& options_;
  Crew& crew_;
  Caller& caller_;
  longhaul_range_progress& progress_;
  std::vector<Peer> peers_;  // By rank.
  std::size_t active_;       // Those that have not sent their last report.
  std::unique_ptr<Saver> saver_;
  bool is_judged_ = false;
  Clock::time_point began_ = Clock::now();
  Clock::time_point saved_ = began_;
};

}  // namespace

Outcome<std::string> lead(const Request& request, Crew& crew, Caller& caller,
                          longhaul_range_progress& progress) {
  return Leader(request, crew, caller, progress).run();
}

}  // namespace longhaul::ranges
