#pragma once

#include <algorithm>
#include <array>
#include <numbers>
#include <span>
#include <tuple>
#include <utility>

#include "lodc/operators/portable/context.h"

namespace lodc {

/// Two numbers in [0, 1) for each draw. Their 24 bits are exact in f32, so both float types see the same numbers.
inline std::pair<float, float> uniform_pair(uint64_t key, int64_t draw) {
  const uint64_t bits = random_bits(key, draw);
  const auto fraction = [](uint64_t part) {
    return static_cast<float>(static_cast<int32_t>(part & 0xffffff)) * 0x1p-24F;
  };
  return {fraction(bits >> 40), fraction(bits >> 8)};
}

inline constexpr int64_t block_draws = 256;

/// One number of each pair in a block of draws.
using Halves = std::array<float, block_draws>;

/// Fills the result two elements at a time, each pair from its own draw, so that threads do not change it.
/// `shape(firsts, seconds, count)` gives uniform pairs their distribution, which is then scaled and moved.
template <class T, class Shaper>
void fill_random(const KernelContext& k, const Machine<T>& machine, T offset, T factor, const Shaper& shape) {
  const std::span<T> out = k.output(0).values<T>();
  const uint64_t key = k.random_key();
  machine.parallel_for((std::ssize(out) + 1) / 2, std::ssize(out) * 8, [&](int64_t begin, int64_t end) {
    for (Halves firsts{}, seconds{}; begin < end; begin += block_draws) {
      const int64_t count = std::min(block_draws, end - begin);
      for (int64_t j = 0; j < count; ++j) std::tie(firsts[j], seconds[j]) = uniform_pair(key, begin + j);
      shape(firsts, seconds, count);
      for (int64_t j = 0, place = 2 * begin; j < count; ++j, place += 2) {
        out[place] = offset + factor * firsts[j];
        if (place + 1 < std::ssize(out)) out[place + 1] = offset + factor * seconds[j];
      }
    }
  });
}

inline void box_muller(const kernels::RowKernels<float>& loops, Halves& firsts, Halves& seconds, int64_t count) {
  using kernels::Opcode;
  const auto apply = [&](Opcode opcode, const Halves& from, Halves& to) {
    const kernels::TileView<float> view{from.data(), 0, -1};
    loops.tiles[static_cast<int>(opcode)]({to.data(), 0, view, view, view, 1, count});
  };
  Halves radii;
  for (int64_t j = 0; j < block_draws; ++j) {
    radii[j] = 1 - firsts[j];
    seconds[j] *= 2 * std::numbers::pi_v<float>;
  }
  apply(Opcode::log, radii, radii);
  for (float& radius : radii) radius *= -2;
  apply(Opcode::sqrt, radii, radii);
  apply(Opcode::cos, seconds, firsts);
  apply(Opcode::sin, seconds, seconds);
  for (int64_t j = 0; j < block_draws; ++j) {
    firsts[j] *= radii[j];
    seconds[j] *= radii[j];
  }
}

template <class T>
void uniform_random_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto low = static_cast<T>(k.attr<double>("min"));
  const auto range = static_cast<T>(k.attr<double>("max")) - low;
  fill_random(k, machine, low, range, [](Halves&, Halves&, int64_t) {});
}

template <class T>
void gaussian_random_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto mean = static_cast<T>(k.attr<double>("mean"));
  const auto spread = static_cast<T>(k.attr<double>("std"));
  const auto& loops = machine_for<float>(k, std::is_same_v<T, float> ? machine.device : Device::reference).rows;
  fill_random(k, machine, mean, spread,
              [&](Halves& firsts, Halves& seconds, int64_t count) { box_muller(loops, firsts, seconds, count); });
}

}  // namespace lodc
