// The tile of a convolution's result. Highway compiles this file once for each instruction set, hence the guard.
#if defined(LODC_VECTOR_MAPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODC_VECTOR_MAPS_INL_H
#undef LODC_VECTOR_MAPS_INL_H
#else
#define LODC_VECTOR_MAPS_INL_H
#endif

#include "lodc/operators/kernels/convolution.h"
#include "lodc/operators/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {

/// How many vectors of places a tile has. The widest vectors come with twice the registers.
inline constexpr int most_vectors = lanes == max_lanes ? 4 : 2;
inline constexpr int64_t strip_width = most_vectors * lanes;

/// Some vectors of places in each of some maps. It stays in registers, since every loop over it is unrolled.
template <int Maps, int Vectors>
struct Sums {
  V at[Maps][Vectors];

  /// Sets each to `body(itself, its map, its vector)`.
  template <class Body>
  HWY_INLINE void update(const Body& body) {
#pragma GCC unroll 24
    for (int k = 0; k < Maps * Vectors; ++k)
      at[k / Vectors][k % Vectors] = body(at[k / Vectors][k % Vectors], k / Vectors, k % Vectors);
  }

  HWY_INLINE void fill(float value) {
#pragma GCC unroll 24
    for (int k = 0; k < Maps * Vectors; ++k) at[k / Vectors][k % Vectors] = splat(value);
  }

  /// `map(i)` says which map the i-th is, and `load(data, i, j)` reads from something laid out as the maps are.
  template <class Map, class Load>
  HWY_INLINE void finish(const Finishing<float>& f, const Map& map, const Load& load) {
    const auto each = [&](const float* numbers, int i) HWY_ATTR { return splat(numbers[map(i)]); };
    if (f.scale != nullptr && f.shift != nullptr) {
      update([&](V x, int i, int) HWY_ATTR { return MulAdd(x, each(f.scale, i), each(f.shift, i)); });
    } else if (f.scale != nullptr) {
      update([&](V x, int i, int) HWY_ATTR { return Mul(x, each(f.scale, i)); });
    } else if (f.shift != nullptr) {
      update([&](V x, int i, int) HWY_ATTR { return Add(x, each(f.shift, i)); });
    }
    if (f.addend != nullptr) update([&](V x, int i, int j) HWY_ATTR { return Add(x, load(f.addend, i, j)); });
    if (f.activation == Activation::gate) {
      update([&](V x, int, int) HWY_ATTR {
        return Mul(x, clamp(MulAdd(x, splat(f.gate_scale), splat(f.gate_shift)), f.low, f.high));
      });
    } else if (f.activation == Activation::clip) {
      update([&](V x, int, int) HWY_ATTR { return clamp(x, f.low, f.high); });
    } else if (f.activation == Activation::leak) {
      update([&](V x, int i, int) HWY_ATTR { return leak(x, each(f.slope, i)); });
    }
  }
};

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
