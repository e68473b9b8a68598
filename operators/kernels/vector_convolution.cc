#include <hwy/cache_control.h>

#include <array>
#include <utility>

#include "lodc/operators/kernels/convolution.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_convolution.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_maps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

/// A few vectors of places, and a run of taps, which every filter is applied to in turn while they are in the cache.
struct Strip {
  Patches<float> seen;
  /// Where the last vector starts. It overlaps the one before rather than pass the end.
  int64_t last;
  const float* filters;
  float* maps;
  FilterBank bank;
  Finishing<float> finishing;
  /// Whether the maps hold the sums over earlier taps, and whether these taps are the last.
  bool resumes, finishes;
  /// Whether the stores pass the caches by. They are then of whole, aligned vectors.
  bool streams;
};

/// For the filters from `first` on.
template <int Filters, int Vectors>
HWY_NOINLINE HWY_FLATTEN void convolve_tile(const Strip& s, int64_t first) {
  const int64_t width = Vectors == 1 ? s.seen.places : lanes;
  const int64_t last = Vectors == 1 ? 0 : s.last;
  const auto along = [&](int j) { return j + 1 < Vectors ? j * lanes : last; };
  const float* weights = s.filters + first * s.bank.filter_stride;
  Sums<Filters, Vectors> sums;
  sums.fill(0);
  for (int64_t k = 0; k < s.seen.depth; ++k) {
    V seen[Vectors];
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) seen[j] = LoadU(d, s.seen.seen(k) + along(j));
    sums.update([&](V x, int f, int j)
                    HWY_ATTR { return MulAdd(splat(weights[f * s.bank.filter_stride + k]), seen[j], x); });
  }

  float* maps = s.maps;
  const int64_t map_stride = s.bank.map_stride;
  const auto place = [&](int f, int j) { return (first + f) * map_stride + along(j); };
  const auto load = [&](const float* data, int f, int j) HWY_ATTR { return load_or(data + place(f, j), width, 0); };
  if (s.resumes) sums.update([&](V x, int f, int j) HWY_ATTR { return Add(x, load(maps, f, j)); });
  if (s.finishes) sums.finish(s.finishing, [&](int f) { return first + f; }, load);
  if (s.streams) return sums.update([&](V x, int f, int j) HWY_ATTR { return Stream(x, d, maps + place(f, j)), x; });
  sums.update([&](V x, int f, int j) HWY_ATTR {
    store_up_to(x, maps + place(f, j), width);
    prefetch<true>(maps, place(f, j) + 2 * strip_width, 1);  // the processor follows too few maps by itself
    return x;
  });
}

/// The most taps of a strip, whose pixels then fill two thirds of a first-level cache.
constexpr int64_t strip_depth = 128;

/// Copies a strip of less than a vector to `room`, so that nothing past it is read.
void pad_strip(Strip& s, float* room) {
  static constexpr auto taps = [] {
    std::array<int64_t, strip_depth> offsets{};
    for (int64_t k = 0; k < strip_depth; ++k) offsets[k] = k * lanes;
    return offsets;
  }();
  for (int64_t k = 0; k < s.seen.depth; ++k) Store(load_first(s.seen.seen(k), s.seen.places), d, room + k * lanes);
  s.seen.pixels = room;
  s.seen.taps = taps.data();
}

template <int Vectors = most_vectors>
void convolve_strip(Strip& s, float* room) {
  if constexpr (Vectors > 1) {
    if (s.seen.places <= (Vectors - 1) * lanes) return convolve_strip<Vectors - 1>(s, room);
  }
  s.last = std::max<int64_t>(s.seen.places - lanes, 0);
  if (Vectors == 1 && s.seen.places < lanes) pad_strip(s, room);
  const int64_t count = s.bank.count;
  int64_t f = 0;
  // Eight filters make two tiles of four, and not one of six and one of two.
  for (; count - f >= 6 && count - f != 8 && count - f != 9; f += 6) convolve_tile<6, Vectors>(s, f);
  for (; count - f >= 4; f += 4) convolve_tile<4, Vectors>(s, f);
  for (; f < count; ++f) convolve_tile<1, Vectors>(s, f);
}

void convolve(const Patches<float>& p, const FilterBank& bank, const float* filters, const Finishing<float>& finishing,
              float* maps) {
  if (p.depth == 0) return reference::convolve(p, bank, filters, finishing, maps);
  alignas(64) float room[strip_depth * lanes];
  const bool streams = bank.outgrows_caches && p.depth <= strip_depth && bank.map_stride % lanes == 0 &&
                       reinterpret_cast<uintptr_t>(maps) % sizeof(V) == 0;
  Strip s;
  s.bank = bank;
  s.finishing = finishing;
  for_each_run((p.places + lanes - 1) / lanes, most_vectors, [&](int64_t vector, int64_t vectors) HWY_ATTR {
    const int64_t place = vector * lanes;
    s.maps = maps + place;
    if (finishing.addend != nullptr) s.finishing.addend = finishing.addend + place;
    for_each_run(p.depth, strip_depth, [&](int64_t tap, int64_t depth) HWY_ATTR {
      s.seen = {p.pixels + place, p.taps + tap, depth, std::min(vectors * lanes, p.places - place)};
      s.filters = filters + tap;
      s.resumes = tap > 0;
      s.finishes = tap + depth == p.depth;
      s.streams = streams && s.seen.places % lanes == 0;
      convolve_strip(s, room);
    });
  });
  if (streams) hwy::FlushStream();
}

/// Sums for `Filters` maps and `Taps` taps at a time, in registers.
template <int Filters, int Taps = 3>
HWY_FLATTEN void correlate_some(Patches<float> p, FilterBank bank, const float* maps, float* filters) {
  for (int64_t first = 0; first < p.depth; first += Taps) {
    const float* pixels[Taps];
    // A tap past the end works on the last one again.
    for (int t = 0; t < Taps; ++t) pixels[t] = p.seen(std::min(first + t, p.depth - 1));
    V sums[Filters][Taps];
#pragma GCC unroll 32
    for (int k = 0; k < Filters * Taps; ++k) sums[k / Taps][k % Taps] = Zero(d);
    const auto add_vector = [&](int64_t place, int64_t width) HWY_ATTR {
      V seen[Taps];
      for (int t = 0; t < Taps; ++t) seen[t] = load_or(pixels[t] + place, width, 0);
#pragma GCC unroll 8
      for (int f = 0; f < Filters; ++f) {
        const V value = load_or(maps + f * bank.map_stride + place, width, 0);
        for (int t = 0; t < Taps; ++t) sums[f][t] = MulAdd(value, seen[t], sums[f][t]);
      }
    };
    int64_t place = 0;
    for (; place + lanes <= p.places; place += lanes) add_vector(place, lanes);
    if (place < p.places) add_vector(place, (p.places - place) % lanes);
#pragma GCC unroll 32
    for (int k = 0; k < Filters * Taps; ++k) {
      if (first + k % Taps < p.depth)
        filters[k / Taps * bank.filter_stride + first + k % Taps] += GetLane(SumOfLanes(d, sums[k / Taps][k % Taps]));
    }
  }
}

void correlate(const Patches<float>& p, const FilterBank& bank, const float* maps, float* filters) {
  int64_t f = 0;
  const auto tiles_of = [&]<int Filters>(std::integral_constant<int, Filters>) {
    for (; f + Filters <= bank.count; f += Filters)
      correlate_some<Filters>(p, bank, maps + f * bank.map_stride, filters + f * bank.filter_stride);
  };
  tiles_of(std::integral_constant<int, 2 * most_vectors>());
  tiles_of(std::integral_constant<int, 4>());
  tiles_of(std::integral_constant<int, 1>());
}

#if HWY_TARGET != HWY_SCALAR

constexpr int tile_planes = 4;
/// A stride for which each lane is loaded by itself, so that it may be any, and nothing outside the plane is touched.
constexpr int any_stride = 0;

/// A few planes, whose windows are folded a few vectors of places at a time. Nothing is padded: lanes are masked.
struct WindowTile {
  const Planes<float>& p;
  const Finishing<float>& finishing;
  const float* planes[tile_planes];
  const float* weights[tile_planes];
  /// 0 if one weight serves every tap.
  int64_t weight_step;
  int64_t maps[tile_planes];
  int64_t map_stride;
  float* out;
  /// The first place, and how many there are. Those past the end of the row are in the rows below.
  int64_t row, column, places;
};

HWY_INLINE Vec<Ints> all(int64_t value) { return Set(Ints(), static_cast<int32_t>(value)); }

/// The lanes that are from 0 up to `size`.
HWY_INLINE Mask<D> below(Vec<Ints> x, int64_t size) {
  const RebindToUnsigned<D> naturals;
  return RebindMask(d, Lt(BitCast(naturals, x), BitCast(naturals, all(size))));
}

/// The lanes whose column is inside the plane, and `fill` in the others.
template <int Stride>
HWY_INLINE V load_inside(const float* from, Mask<D> inside, float fill, int64_t stride) {
  if constexpr (Stride == any_stride) {
    float pixels[lanes];
    StoreU(truth(inside), d, pixels);
    for (int64_t k = 0; k < lanes; ++k) pixels[k] = pixels[k] != 0 ? from[k * stride] : fill;
    return LoadU(d, pixels);
  } else if constexpr (HWY_MEM_OPS_MIGHT_FAULT) {
    return IfThenElse(inside, LoadU(d, from), splat(fill));
  } else {
    const V pixels = MaskedLoad(inside, d, from);
    return __builtin_constant_p(fill) && fill == 0 ? pixels : IfThenElse(inside, pixels, splat(fill));
  }
}

template <Fold Kind, int Stride, int Vectors>
HWY_FLATTEN void fold_tile(const WindowTile& t) {
  constexpr int loads_each = Stride == 2 ? 2 : 1;
  constexpr int loads = Vectors * loads_each;
  constexpr float fill = identity<float>(Kind);
  const Ints ints;
  const Slide down = t.p.down;
  const Slide across = t.p.across;
  const int64_t top = t.row * down.stride - down.before;
  const int64_t left = t.column * across.stride - across.before;

  // Where the first tap of each loaded lane is: so many rows below `top`, and in this column.
  const bool wraps = Stride < 2 && t.column + t.places > across.places;
  Vec<Ints> rows[loads];
  Vec<Ints> columns[loads];
#pragma GCC unroll 4
  for (int j = 0; j < loads; ++j) {
    const Vec<Ints> lane = Iota(ints, static_cast<int32_t>(j * lanes));
    rows[j] = Zero(ints);
    columns[j] = Add(Stride == any_stride ? Mul(lane, all(across.stride)) : lane, all(left));
    if (!wraps) continue;
    const V middle = Add(ConvertTo(d, lane), splat(static_cast<float>(t.column) + 0.5F));
    rows[j] = ConvertTo(ints, Mul(middle, splat(1 / static_cast<float>(across.size))));
    columns[j] = Sub(columns[j], Mul(rows[j], all(across.size)));
  }
  const int64_t more_rows = wraps ? (t.column + t.places - 1) / across.size : 0;

  Sums<tile_planes, Vectors> folds;
  folds.fill(fill);
  for (int64_t ky = 0, y = top; ky < down.window && y < down.size; ++ky, y += down.dilation) {
    if (y + more_rows < 0) continue;
    Vec<Ints> x[loads];
#pragma GCC unroll 4
    for (int j = 0; j < loads; ++j) {
      const auto is_in_plane = RebindMask(ints, below(Add(rows[j], all(y)), down.size));
      x[j] = IfThenElse(is_in_plane, columns[j], all(across.size));
    }
    int64_t pixel = y * across.size + left;
    int64_t tap = ky * across.window * t.weight_step;
    for (int64_t kx = across.window; kx > 0; --kx, pixel += across.dilation, tap += t.weight_step) {
      Mask<D> inside[loads];
#pragma GCC unroll 4
      for (int j = 0; j < loads; ++j) {
        inside[j] = below(x[j], across.size);
        x[j] = Add(x[j], all(across.dilation));
      }
      folds.update([&](V fold, int c, int j) HWY_ATTR {
        const auto load = [&](int n) HWY_ATTR {
          return load_inside<Stride>(t.planes[c] + pixel + n * lanes, inside[n], fill, across.stride);
        };
        V seen = load(j * loads_each);
        if constexpr (Stride == 2) seen = ConcatEven(d, load(2 * j + 1), seen);
        return Kind == Fold::max ? larger(seen, fold) : MulAdd(splat(t.weights[c][tap]), seen, fold);
      });
    }
  }

  const int64_t last_width = t.places - (Vectors - 1) * lanes;
  const auto width = [&](int j) { return j + 1 < Vectors ? lanes : last_width; };
  int64_t firsts[tile_planes];
#pragma GCC unroll 4
  for (int c = 0; c < tile_planes; ++c) firsts[c] = t.maps[c] * t.map_stride + t.row * across.places + t.column;
  if constexpr (Kind == Fold::sum) {
    folds.finish(
        t.finishing, [&](int c) { return t.maps[c]; },
        [&](const float* data, int c, int j) HWY_ATTR { return load_or(data + firsts[c] + j * lanes, width(j), 0); });
  }
  float* out = t.out;
  folds.update([&](V x, int c, int j) HWY_ATTR {
    store_up_to(x, out + firsts[c] + j * lanes, width(j));
    return x;
  });
}

/// True if whole vectors can be loaded for every tap of the tile, even where they are then masked.
bool loads_are_safe(const WindowTile& t) {
  if (!HWY_MEM_OPS_MIGHT_FAULT) return true;
  const Slide& down = t.p.down;
  const Slide& across = t.p.across;
  const int64_t top = t.row * down.stride - down.before;
  const int64_t bottom = std::min(top + (down.window - 1) * down.dilation, down.size - 1);
  const int64_t left = t.column * across.stride - across.before;
  const int64_t right = left + (across.window - 1) * across.dilation + (t.places + lanes) * across.stride;
  const int64_t highest = t.column + t.places > across.places ? top : std::max<int64_t>(top, 0);
  return highest * across.size + left >= t.p.begin - t.planes[0] &&
         bottom * across.size + right <= t.p.end - t.planes[tile_planes - 1];
}

template <Fold Kind, int Stride, int Vectors>
void fold_up_to(const WindowTile& t) {
  if constexpr (Vectors > 1) {
    if (t.places <= (Vectors - 1) * lanes) return fold_up_to<Kind, Stride, Vectors - 1>(t);
  }
  fold_tile<Kind, Stride, Vectors>(t);
}

template <Fold Kind>
void fold_planes(WindowTile& t) {
  const Slide& down = t.p.down;
  const Slide& across = t.p.across;
  // Where places and pixels keep in step from row to row, short rows are run together to fill the vectors.
  const bool joins = down.stride == 1 && across.stride == 1 && across.places == across.size &&
                     across.size % lanes != 0 && across.size < 16 * lanes;
  const int64_t length = joins ? down.places * across.places : across.places;
  constexpr int vectors = Kind == Fold::sum ? most_vectors : most_vectors / 2;
  const auto move_to = [&](int64_t line, int64_t place, int64_t count) {
    t.row = joins ? place / across.places : line;
    t.column = joins ? place % across.places : place;
    t.places = std::min(count, length - place);
  };
  for (int64_t line = 0; line < (joins ? 1 : down.places); ++line) {
    const int64_t most = across.stride == 1 ? vectors : most_vectors / 2;
    for_each_run((length + lanes - 1) / lanes, most, [&](int64_t first, int64_t count) HWY_ATTR {
      move_to(line, first * lanes, count * lanes);
      if (across.stride <= 2 && loads_are_safe(t))
        return across.stride == 1 ? fold_up_to<Kind, 1, vectors>(t) : fold_up_to<Kind, 2, most_vectors / 2>(t);
      for (int64_t vector = first; vector < first + count; ++vector) {
        move_to(line, vector * lanes, lanes);
        fold_tile<Kind, any_stride, 1>(t);
      }
    });
  }
}

/// What one tap sees along a row, from the pixel in the column `left` on. Whole vectors are stored up to `end`.
template <int Stride>
HWY_INLINE void copy_tap(const float* row, int64_t left, const Slide& across, float fill, float* to, const float* end) {
  const Vec<Ints> lane = Iota(Ints(), 0);
  Vec<Ints> columns = Add(Stride == any_stride ? Mul(lane, all(across.stride)) : lane, all(left));
  const auto next = [&]() HWY_ATTR {
    const V pixels = load_inside<Stride>(row + left, below(columns, across.size), fill, across.stride);
    const int64_t step = Stride == any_stride ? lanes * across.stride : lanes;
    left += step;
    columns = Add(columns, all(step));
    return pixels;
  };
  for (const float* stop = to + across.places; to < stop; to += lanes) {
    V pixels = next();
    if constexpr (Stride == 2) pixels = ConcatEven(d, next(), pixels);
    store_up_to(pixels, to, end - to);
  }
}

template <int Stride>
HWY_FLATTEN void copy_taps(const Planes<float>& p, int64_t count, float fill, int64_t tap_stride, float* taps) {
  const Slide down = p.down;
  const Slide across = p.across;
  const int64_t size = down.places * across.places;
  const int64_t reach = (across.window - 1) * across.dilation + (across.places + lanes) * across.stride - across.before;
  for (int64_t plane = 0; plane < count; ++plane) {
    for (int64_t ky = 0; ky < down.window; ++ky, taps += across.window * tap_stride) {
      for (int64_t r = 0, y = ky * down.dilation - down.before; r < down.places; ++r, y += down.stride) {
        const bool is_inside = in_range(y, down.size);
        const float* row = p.pixels + (plane * down.size + (is_inside ? y : 0)) * across.size;
        const bool is_safe = !HWY_MEM_OPS_MIGHT_FAULT || (row - p.begin >= across.before && p.end - row >= reach);
        for (int64_t kx = 0; kx < across.window; ++kx) {
          float* to = taps + kx * tap_stride + r * across.places;
          const float* end = taps + kx * tap_stride + size;
          const int64_t left = kx * across.dilation - across.before;
          if (!is_inside) {
            for (int64_t k = 0; k < across.places; k += lanes) store_up_to(splat(fill), to + k, end - to - k);
          } else if (is_safe) {
            copy_tap<Stride>(row, left, across, fill, to, end);
          } else {
            copy_tap<any_stride>(row, left, across, fill, to, end);
          }
        }
      }
    }
  }
}

/// True if every row and column that a tile works out, and then some, fits in a lane.
bool is_modest(const Slide& s) {
  constexpr int64_t most = 1 << 29;
  return s.size < most && std::abs(s.before) < most && s.places < most &&
         (s.places + 2 * strip_width) * s.stride < most && s.window * s.dilation < most;
}

void im2col(const Planes<float>& p, int64_t count, float fill, int64_t tap_stride, float* taps) {
  if (!is_modest(p.down) || !is_modest(p.across) || p.across.stride > 2)
    return reference::im2col(p, count, fill, tap_stride, taps);
  (p.across.stride == 1 ? copy_taps<1> : copy_taps<2>)(p, count, fill, tap_stride, taps);
}

void fold_windows(const Planes<float>& p, Fold fold, const FilterBank& bank, const float* filters,
                  const Finishing<float>& finishing, float* maps) {
  if (!is_modest(p.down) || !is_modest(p.across))
    return reference::fold_windows(p, fold, bank, filters, finishing, maps);
  static constexpr float one = 1;
  WindowTile t{p, finishing, {}, {}, filters != nullptr ? 1 : 0, {}, bank.map_stride, maps, 0, 0, 0};
  for (int64_t first = 0; first < bank.count; first += tile_planes) {
    for (int c = 0; c < tile_planes; ++c) {
      t.maps[c] = std::min(first + c, bank.count - 1);  // a plane past the end works on the last one again
      t.planes[c] = p.pixels + t.maps[c] * p.down.size * p.across.size;
      t.weights[c] = filters != nullptr ? filters + t.maps[c] * bank.filter_stride : &one;
    }
    fold == Fold::max ? fold_planes<Fold::max>(t) : fold_planes<Fold::sum>(t);
  }
}

#else

constexpr auto im2col = reference::im2col<float>;
constexpr auto fold_windows = reference::fold_windows<float>;

#endif

}  // namespace

const ConvolutionKernels<float>* convolution_table() {
  static constexpr ConvolutionKernels<float> table{convolve, correlate, im2col, fold_windows};
  return &table;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(convolution_table);

const ConvolutionKernels<float>& vector_convolution() { return *HWY_DYNAMIC_DISPATCH(convolution_table)(); }

}  // namespace lodc::kernels
#endif
