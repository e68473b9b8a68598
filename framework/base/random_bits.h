#pragma once

#include <cstdint>

namespace lodc {

/// SplitMix64's finaliser: each bit of the result depends on every bit of `x`.
constexpr uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// The `index`-th number of the stream that `key` picks.
constexpr uint64_t random_bits(uint64_t key, uint64_t index) {
  return scramble(key + (index + 1) * 0x9e3779b97f4a7c15);
}

/// The stream of the random op at `site`, in one run of a program.
constexpr uint64_t site_key(uint64_t seed, uint64_t step, uint64_t site) {
  return random_bits(random_bits(random_bits(0, seed), step), site);
}

}  // namespace lodc
