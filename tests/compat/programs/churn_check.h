#pragma once

#include <cstdio>
#include <cstring>
#include <vector>

#include "churn.cuh"

// What the threads of one block of churn() should leave in `words`.
inline std::vector<unsigned> churn_on_host(unsigned block, int rounds) {
  std::vector<unsigned> x(kChurnThreads), traded(kChurnThreads);
  for (unsigned me = 0; me < kChurnThreads; ++me) x[me] = (block * kChurnThreads + me) * 0x9e3779b9U;
  for (int round = 0; round < rounds; ++round) {
    unsigned ballots[kChurnThreads / 32] = {};
    for (unsigned me = 0; me < kChurnThreads; ++me) {
      traded[me] = x[me] + wander(x[kChurnThreads - 1 - me]);
      ballots[me / 32] |= traded[me] >> 31 << me % 32;
    }
    for (unsigned me = 0; me < kChurnThreads; ++me) x[me] = traded[me] + (traded[me ^ 5] ^ ballots[me / 32]);
  }
  return x;
}

// Prints the results of churn(), and says whether the words of its last block are right.
inline bool report_churn(const std::vector<unsigned>& words, const std::vector<float>& reals,
                         unsigned architecture, int rounds) {
  unsigned digests[3] = {};
  for (std::size_t i = 0; i < words.size(); ++i) {
    unsigned bits[3] = {words[i]};
    std::memcpy(&bits[1], &reals[2 * i], 2 * sizeof(float));
    for (int k = 0; k < 3; ++k) digests[k] = digests[k] * 31 + bits[k];
  }
  std::printf("architecture %u\nwords %08x\nreals %08x\nsubnormals %08x\n", architecture, digests[0],
              digests[1], digests[2]);
  const std::vector<unsigned> last(words.end() - kChurnThreads, words.end());
  if (last == churn_on_host(static_cast<unsigned>(words.size() / kChurnThreads - 1), rounds)) return true;
  std::fprintf(stderr, "churn: wrong words\n");
  return false;
}
