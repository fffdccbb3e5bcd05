#include "differential/harness/check.h"

#include <algorithm>
#include <array>

#include "differential/harness/companion.h"
#include "differential/harness/random.h"
#include "differential/harness/verified_rewrite.h"

namespace longhaul::differential {
namespace {

using std::chrono::nanoseconds;

// A long case goes on with random lengths after this many slices of none.
constexpr std::uint64_t kFirstStops = 30;

constexpr nanoseconds kAmpleLength = std::chrono::seconds(1);

enum class Lengths : std::uint8_t { Zero, Random, Ample };
constexpr std::array kLengthNames = {"zero", "random", "ample"};

// A native run, for sliced ones to match.
struct Reference {
  Dim3 grid = {1, 1, 1};
  Output output;
  nanoseconds duration{0};
};

tl::unexpected<Error> within(std::string_view context, const Error& error) {
  return fail("{}: {}", context, error.message);
}

class Checker {
 public:
  Checker(const Original& original, const CheckOptions& options)
      : original_(original), subject_(original.subject()), options_(options), random_(options.seed) {}

  Result<Counts> check() try {
    if (!subject_.refusal.empty()) return check_refusal();
    if (subject_.cpu_only && original_.executor().assembles()) return Counts{};
    auto reference = run_natively(original_.launch().grid);
    DIFFERENTIAL_TRY(reference);
    if (options_.witness != nullptr && !subject_.inexact && subject_.waves == 0) {
      if (const auto agreed = ask_witness(*reference); !agreed) return within("witness", agreed.error());
    }
    for (const bool stress : {true, false}) {
      const bool picked_batch = random_.percent(60);
      for (const bool batch : {false, true}) {
        if (!options_.every_rewrite && batch != picked_batch) continue;
        const auto checked = check_rewrite(rewrite_options(stress, batch), *reference);
        if (checked) continue;
        const auto failure =
            within(fmt::format("{}{}", stress ? "stress" : "plain", batch ? ", batch" : ""), checked.error());
        return counts_.miscompiled == 0 ? failure : within(kOriginalDisagrees, failure.value());
      }
    }

    return counts_;
  } catch (const BrokenIr& broken) {
    return fail("{}", broken.what());
  }

 private:
  Result<Counts> check_refusal() const {
    const auto rewritten =
        rewrite_verified(original_.source(), original_.launch().kernel, {.lockstep = subject_.lockstep});
    if (!rewritten && rewritten.error().code == subject_.refusal) return Counts{};
    return fail("the refusal is {}, not {}", rewritten ? "none" : rewritten.error().code, subject_.refusal);
  }

  rewrite::Options rewrite_options(bool stress, bool batch) {
    rewrite::Options options = {.stress = stress,
                                .batch = batch,
                                .lockstep = subject_.lockstep,
                                .max_registers = original_.fit().register_cap};
    if (random_.percent(50)) options.tailoring.block = original_.launch().block;
    options.tailoring.copies_body = random_.percent(50);
    if (!original_.executor().assembles()) return options;
    // A case's rewrites mostly ask the same questions.
    options.assemble = [this](const std::string& ptx) {
      const auto [entry, is_new] = machine_code_.try_emplace(ptx);
      if (!is_new) return entry->second;
      if (auto code = original_.executor().machine_code(ptx)) entry->second = std::move(*code);
      return entry->second;
    };
    return options;
  }

  Result<Reference> run_natively(const Dim3& grid) const {
    auto output = original_.run(grid);
    if (!output) return within("native", output.error());
    if (std::ranges::all_of(output->at("out"), [](std::byte byte) { return byte == std::byte{0}; })) {
      return fail("native: the output is all zeros, which proves nothing");
    }
    return Reference{grid, std::move(*output), original_.executor().last_duration()};
  }

  Result<void> ask_witness(Reference& reference) {
    const auto output = Original::load(*options_.witness, subject_).and_then([&](const Original& original) {
      return original.run(reference.grid);
    });
    options_.witness->release();
    DIFFERENTIAL_TRY(output);
    if (compare(reference.output, *output)) {
      ++counts_.witnessed;
    } else {
      // ptxas gets a few unusual kernels wrong. If the interpreter were at fault instead, the rewrites would
      // now fail.
      ++counts_.miscompiled;
      reference.output = *output;
    }
    return {};
  }

  Result<void> check_rewrite(const rewrite::Options& options, const Reference& reference) {
    auto rewritten = rewrite_verified(original_.source(), original_.launch().kernel, options);
    if (!subject_.tolerated_refusal.empty()) ++counts_.refusable;
    if (!rewritten) {
      const std::string& code = rewritten.error().code;
      ++counts_.refusals;
      if (code == subject_.tolerated_refusal) return {};
      return fail("refused ({}): {}", code, rewritten.error().reason);
    }
    const bool batched = rewritten->manifest.batched;
    if (options_.every_rewrite && options.batch && !batched) return {};
    if (options_.on_rewrite) DIFFERENTIAL_TRY(options_.on_rewrite(*rewritten));
    const auto companion = Companion::load(original_, *rewritten);
    DIFFERENTIAL_TRY(companion);

    const auto suspensions = check_job(*companion, reference, Lengths::Zero);
    DIFFERENTIAL_TRY(suspensions);
    // Without stress, a loop of a few trips ends before it looks at the clock.
    const bool must_suspend = !subject_.bounded && (options.stress || subject_.outlasts_strip);
    if (must_suspend && *suspensions == 0)
      return fail("no thread suspended, though the slices had no length");
    for (std::uint64_t job = 0; job < options_.random_jobs; ++job)
      DIFFERENTIAL_TRY(check_job(*companion, reference, Lengths::Random));
    if (subject_.synchronous) DIFFERENTIAL_TRY(check_long_slices(*companion, reference));
    return batched && subject_.any_grid && !subject_.is_long ? check_large_grid(*companion) : Result<void>();
  }

  // Lanes that suspend come back together, which hides a lost join. So one job never suspends, and the next
  // has slices that are a share of that job's time, which is far longer than that of a small original.
  Result<void> check_long_slices(const Companion& companion, Reference reference) {
    DIFFERENTIAL_TRY(check_job(companion, reference, Lengths::Ample));
    reference.duration = original_.executor().last_duration();
    DIFFERENTIAL_TRY(check_job(companion, reference, Lengths::Random));
    return {};
  }

  Result<void> check_large_grid(const Companion& companion) {
    if (counts_.miscompiled != 0) return {};
    slicing::JobShape shape = companion.shape(subject_.grid);
    const auto is_affordable = [&](std::uint32_t times) {
      return times * shape.block_count() * shape.threads_per_block() <=
             original_.executor().affordable_threads();
    };
    while (!slicing::wants_batch(shape)) shape.grid[0] += 1 + random_.below(1 + (shape.grid[0] / 4));
    if (!is_affordable(1)) return {};
    if (const std::uint32_t times = random_.between(1, 4); is_affordable(times)) shape.grid[0] *= times;
    const auto reference = run_natively(shape.grid);
    DIFFERENTIAL_TRY(reference);
    ++counts_.batched_jobs;
    if (subject_.bounded) DIFFERENTIAL_TRY(check_job(companion, *reference, Lengths::Zero));
    DIFFERENTIAL_TRY(check_job(companion, *reference, Lengths::Random));
    return {};
  }

  // Returns the number of suspensions.
  Result<std::uint64_t> check_job(const Companion& companion, const Reference& reference, Lengths lengths) {
    std::uint64_t slices = 0;
    const auto next_length = [&] {
      if (lengths == Lengths::Ample) return kAmpleLength;
      const bool stops_at_each = lengths == Lengths::Zero && (!subject_.is_long || ++slices <= kFirstStops);
      if (stops_at_each || random_.percent(10)) return nanoseconds(0);
      const auto longest = static_cast<std::uint64_t>(reference.duration.count()) >> random_.below(6);
      return nanoseconds(random_.below(longest + 1));
    };
    const std::string context =
        fmt::format("{} lengths, grid {},{},{}", kLengthNames.at(static_cast<std::size_t>(lengths)),
                    reference.grid[0], reference.grid[1], reference.grid[2]);
    const auto run =
        companion.run(reference.grid, next_length, random_.pick<std::uint8_t>({0x01, 0x7F, 0xA5, 0xFF}));
    if (!run) return within(context, run.error());
    if (const auto same = compare(reference.output, run->output); !same) {
      return within(is_repeatable(reference) ? context : "the original disagrees with itself", same.error());
    }
    ++counts_.jobs;
    counts_.slices += run->slices;
    counts_.suspensions += run->suspensions;
    return run->suspensions;
  }

  bool is_repeatable(const Reference& reference) const {
    const auto again = original_.run(reference.grid);
    return again && compare(reference.output, *again);
  }

  const Original& original_;
  const Case& subject_;
  const CheckOptions& options_;
  Random random_;
  Counts counts_;
  std::map<std::string, std::optional<std::string>> machine_code_;
};

}  // namespace

Result<Counts> check_case(Executor& executor, const Case& subject, const CheckOptions& options) {
  const auto original = Original::load(executor, subject);
  Result<Counts> counts = original ? Checker(*original, options).check() : within("load", original.error());
  executor.release();
  return counts;
}

}  // namespace longhaul::differential
