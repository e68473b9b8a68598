#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace lodc::test {

/// Draws that do not depend on the standard library's distributions.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int below(size_t limit) { return static_cast<int>(engine_() % limit); }
  double between(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 40) * 0x1p-24;
  }
  bool chance(double probability) { return between(0, 1) < probability; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace lodc::test
