#include <algorithm>

#include "ranges/messages.h"
#include "ranges/roles.h"
#include "ranges/workers.h"

namespace longhaul::ranges {
namespace {

class Follower {
 public:
  Follower(const Request& request, Crew& crew, Caller& caller, longhaul_range_progress& progress)
      : request_(request),
        cluster_(*request.options.cluster),
        crew_(crew),
        caller_(caller),
        progress_(progress) {}

  Outcome<std::string> run() {
    crew_.with_ledger([](Ledger& ledger) { ledger.take(ledger.free()); });
    Outcome<Reply> reply = exchange({.identity = request_.identity(), .stats = {.warming = 1}});
    if (reply && reply->order == Reply::Order::Work) hire_workers(request_, crew_);
    while (reply && reply->order == Reply::Order::Work) {
      const bool was_served = reply->lease.count() != 0;
      if (const Result<void> leased = was_served ? crew_.release(reply->lease) : Result<void>(); !leased)
        crew_.halt({LONGHAUL_ERROR_INTERNAL, leased.error().message});
      await_news(was_served);
      reply = exchange(make_report());
    }
    if (reply && reply->cause.status != LONGHAUL_OK) crew_.halt(reply->cause);
    crew_.disband();
    if (reply && reply->order == Reply::Order::Halt) {
      Report last = make_report();
      last.is_last = true;
      reply = exchange(std::move(last));
    }
    if (!reply) return tl::unexpected(reply.error());
    if (reply->cause.status != LONGHAUL_OK) return tl::unexpected(reply->cause);
    return reply->value;
  }

 private:
  // How many indices to have in hand, so that no worker waits for the leader.
  static Index stock_for(const CrewStats& stats) {
    constexpr double kStockSeconds = 0.25;
    return std::max(2 * stats.appetite,
                    static_cast<std::uint64_t>(std::min(stats.rate * kStockSeconds, 1e18)));
  }

  bool is_short() {
    const Index stock = stock_for(crew_.stats());
    return crew_.with_ledger([&](const Ledger& ledger) { return ledger.free() * 2 < stock; });
  }

  // Until there is reason to report. A leader that had nothing to give is not asked again at once.
  void await_news(bool was_served) {
    constexpr Seconds kReportPeriod(0.1);
    const Clock::time_point start = Clock::now();
    for (bool may_ask = was_served;; may_ask = true) {
      caller_.attend(progress_);
      if (crew_.cause() || Clock::now() - start >= kReportPeriod || (may_ask && is_short())) return;
      crew_.wait(kIdlePeriod);
    }
  }

  Report make_report() {
    constexpr std::uint64_t kGlut = 8;
    Report report = {.stats = crew_.stats()};
    const Index stock = stock_for(report.stats);
    crew_.with_ledger([&](Ledger& ledger) {
      report.finished = ledger.hand_over();
      report.held = ledger.free();
      if (report.held * 2 < stock) report.wanted = stock;
      if (ledger.free() > stock * kGlut)
        report.returned = ledger.take(ledger.free() - stock, true).value_or(Interval{});
    });
    return report;
  }

  Outcome<Reply> exchange(Report report) {
    report.cause = crew_.cause().value_or(report.cause);
    if (const Outcome<> sent = send(cluster_, 0, std::move(report)); !sent)
      return tl::unexpected(sent.error());
    for (Reply reply;; crew_.wait(kListeningPeriod)) {
      const Outcome<std::optional<int>> from = receive(cluster_, reply);
      if (!from) return tl::unexpected(from.error());
      if (!*from) continue;
      progress_ = reply.progress;
      return reply;
    }
  }

  const Request& request_;
  const longhaul_cluster& cluster_;
  Crew& crew_;
  Caller& caller_;
  longhaul_range_progress& progress_;
};

}  // namespace

Outcome<std::string> follow(const Request& request, Crew& crew, Caller& caller,
                            longhaul_range_progress& progress) {
  return Follower(request, crew, caller, progress).run();
}

}  // namespace longhaul::ranges
