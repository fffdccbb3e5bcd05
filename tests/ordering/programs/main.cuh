// The command line of the programs in this folder.
#pragma once

#include <algorithm>
#include <csignal>
#include <cstring>

#include "harness.cuh"

inline void report_stuck(int) {
  for (const char* text : {"stuck in or after ", current_call.load(), "\n"})
    (void)!write(2, text, strlen(text));
  _exit(1);
}

// Gives the next run all of the words, zeroed.
inline void start_afresh() {
  alarm(3 * kPatienceSeconds);
  prepare();
  OK(cudaDeviceSynchronize());
  OK(cudaMemset(device_arena.words, 0, device_arena.used * sizeof(Word)));
  OK(cudaDeviceSynchronize());
  std::fill_n(host_arena.words, host_arena.used.load(), 0);
  host_arena.used = device_arena.used = 0;
  gave_up = host_words();
}

// A job may be met in its first slice, in a later one, or after its kernel has long looked short.
inline void run_case(const Case& chosen) {
  for (int round = 0; round < (chosen.kind == Kind::Shared ? 3 : 1); ++round) {
    if (chosen.kind != Kind::Bare) start_afresh();
    go_on_late = round == 1;
    for (int i = 0; round == 2 && i < 20; ++i) OK(launch(brief(device_words(), 0), nullptr));
    if (round == 2) OK(cudaDeviceSynchronize());
    chosen.run();
  }
  if (chosen.kind == Kind::Shared) OK(cudaDeviceSynchronize());
  printf("ok %s\n", chosen.name);
}

// `run_seed` runs one random program.
inline int run_main(int count, char** arguments, void (*run_seed)(std::uint64_t)) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  signal(SIGALRM, report_stuck);
  if (count == 2 && strcmp(arguments[1], "--list") == 0) {
    for (const Case& each : cases) printf("%s %s\n", each.name, each.kind <= Kind::Once ? "shared" : "alone");
    return 0;
  }
  if (count == 4 && strcmp(arguments[1], "--seeds") == 0) {
    for (long long seed = atoll(arguments[2]); seed <= atoll(arguments[3]); ++seed) {
      start_afresh();
      run_seed(seed);
    }
    return 0;
  }
  for (int i = 1; i < std::max(count, 2); ++i) {
    const char* name = i < count ? arguments[i] : "";
    const auto found = std::find_if(cases.begin(), cases.end(),
                                    [&](const Case& each) { return strcmp(each.name, name) == 0; });
    if (found == cases.end()) {
      fprintf(stderr, "there is no case '%s'; give names from --list, or --seeds FIRST LAST\n", name);
      return 2;
    }
    run_case(*found);
  }
  return 0;
}
