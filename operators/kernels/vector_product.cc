// A tile of c stays in registers while a strip of b, a few panels wide, streams past. A strip serves every tile in a
// block of rows, so it is fetched from beyond the core's own cache once, while the tiles of the strip before it run.

#include "lodc/operators/kernels/vector_product.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_product.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

constexpr int tile_rows = 6;
constexpr int tile_vectors = 4;
/// Of 32 or 16 vector registers; the rest hold the operands.
constexpr int accumulators = lanes == 16 || HWY_ARCH_ARM_A64 ? 24 : 12;
/// The most terms that a tile sums at once. A strip so deep fits on the stack.
constexpr int64_t strip_depth = 256;
/// The elements of a that stay in the second-level cache while strips pass.
constexpr int64_t block_elements = 72 << 10;

/// The tiles down one strip.
struct Strip {
  const float* a;
  int64_t a_row, a_step;
  const float* b;
  int64_t b_step, b_panel;
  float* c;
  int64_t c_stride;
  Matrix<float> addend;
  int64_t depth;
  /// The columns of a tile's last vector.
  int64_t last_columns;
  float alpha;
  /// The columns of the next strip that are yet to be prefetched.
  Matrix<float> ahead;
  int64_t panels_ahead;
  /// Null for a product too small to gain from prefetching what a tile will touch.
  const Finish<float>* finish;
  /// Where the operands of `finish` are, relative to c.
  const float* c_origin;
};

/// Starts to fetch what the tile's results will meet, so that the wait is spent multiplying.
HWY_NOINLINE void prefetch_tile(const Strip& s, int rows, int64_t columns) {
  const auto each_line = [&](const float* data, int64_t stride, auto write) {
    for (int i = 0; i < rows; ++i) prefetch<decltype(write)::value>(data, i * stride, columns);
  };
  each_line(s.c, s.c_stride, std::true_type());
  if (s.addend.stride != 0 && s.addend.data != s.c) each_line(s.addend.data, s.addend.stride, std::false_type());
  for (int k = 0; k < s.finish->count; ++k) {
    const float* data = s.finish->operands[k] + (s.c - s.c_origin);
    k < s.finish->first_written ? each_line(data, s.c_stride, std::false_type())
                                : each_line(data, s.c_stride, std::true_type());
  }
}

/// Computes `count` tiles, and moves `s` past them.
template <int Rows, int Vectors>
void multiply_tiles(Strip& s, int64_t count) {
  for (; count > 0; --count) {
    if (s.finish != nullptr) prefetch_tile(s, Rows, Vectors * lanes);
    V sums[Rows][Vectors];
#pragma GCC unroll 24
    for (int k = 0; k < Rows * Vectors; ++k) sums[k / Vectors][k % Vectors] = Zero(d);
    const float* a = s.a;
    const float* b = s.b;
    const auto step = [&]() HWY_ATTR {
      V row[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j)
        row[j] = LoadU(d, b + j * lanes / panel_width * s.b_panel + j * lanes % panel_width);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) {
        const V x = splat(a[i * s.a_row]);
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) sums[i][j] = MulAdd(x, row[j], sums[i][j]);
      }
      a += s.a_step;
      b += s.b_step;
    };
    if (Rows > 2 && s.panels_ahead > 0) {
      const float* ahead = s.ahead.data;
      for (int64_t k = s.depth; k > 0; --k, ahead += s.ahead.stride) {
        __builtin_prefetch(ahead, 0, 2);
        __builtin_prefetch(ahead + panel_width, 0, 2);
        step();
      }
      if (s.panels_ahead > 2) s.ahead.data += 2 * panel_width;
      s.panels_ahead -= 2;
    } else {
      for (int64_t k = s.depth; k > 0; --k) step();
    }

    const Strip now = s;  // a local cannot alias the stores
    const V alpha = splat(now.alpha);
#pragma GCC unroll 24
    for (int k = 0; k < Rows * Vectors; ++k) {
      const int i = k / Vectors;
      const int j = k % Vectors;
      const int64_t columns = j + 1 < Vectors ? lanes : now.last_columns;
      const V addend = now.addend.data == nullptr
                           ? Zero(d)
                           : load_or(now.addend.data + i * now.addend.stride + j * lanes, columns, 0);
      store_up_to(MulAdd(sums[i][j], alpha, addend), now.c + i * now.c_stride + j * lanes, columns);
    }
    s.a += Rows * s.a_row;
    s.c += Rows * s.c_stride;
    if (s.addend.data != nullptr) s.addend.data += Rows * s.addend.stride;
  }
}

using TileKernel = void (*)(Strip&, int64_t);

template <int Rows, int Vectors>
constexpr TileKernel tile_kernel() {
  if constexpr (Rows * Vectors <= accumulators) return multiply_tiles<Rows, Vectors>;
  return nullptr;
}

template <int... K>
constexpr std::array<TileKernel, sizeof...(K)> tile_table(std::integer_sequence<int, K...>) {
  return {tile_kernel<K / tile_vectors + 1, K % tile_vectors + 1>()...};
}

/// Covers the rows with tiles of nearly one height, since a short tile is slow.
void multiply_strip(Strip& s, int64_t rows, int64_t vectors) {
  static constexpr auto table = tile_table(std::make_integer_sequence<int, tile_rows * tile_vectors>());
  const auto run = [&](int64_t height, int64_t count) { table[(height - 1) * tile_vectors + vectors - 1](s, count); };
  if (rows <= tile_rows) return run(rows, 1);
  const int64_t tiles = (rows + tile_rows - 1) / tile_rows;
  if (rows % tiles > 0) run(rows / tiles + 1, rows % tiles);
  run(rows / tiles, tiles - rows % tiles);
}

#if HWY_TARGET != HWY_SCALAR
/// Four elements from every fourth of `rows`.
template <class Tag>
HWY_INLINE Vec<Tag> load_quads(Tag tag, const float* const* rows, int64_t column) {
  if constexpr (MaxLanes(Tag()) == 4) {
    return LoadU(tag, *rows + column);
  } else {
    const Half<Tag> half;
    return Combine(tag, load_quads(half, rows + MaxLanes(half), column), load_quads(half, rows, column));
  }
}
#endif

/// One vector's width of a panel, from `count` stored rows that are its columns.
void pack_transposed(const Matrix<float>& matrix, int64_t depth, int64_t count, float* out) {
  int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  const float* rows[lanes];
  for (int64_t j = 0; j < lanes; ++j) rows[j] = matrix.data + std::min(j, count - 1) * matrix.stride;
  const Mask<D> real = FirstN(d, count);
  const Repartition<uint64_t, D> pairs;
  for (; k + 4 <= depth; k += 4) {
    V in[4];
    for (int j = 0; j < 4; ++j) in[j] = load_quads(d, rows + j, k);
    const auto write = [&](int64_t row, V left, V right) HWY_ATTR {
      const auto x = BitCast(pairs, left);
      const auto y = BitCast(pairs, right);
      StoreU(IfThenElseZero(real, BitCast(d, InterleaveLower(pairs, x, y))), d, out + row * panel_width);
      StoreU(IfThenElseZero(real, BitCast(d, InterleaveUpper(pairs, x, y))), d, out + (row + 1) * panel_width);
    };
    write(k, InterleaveLower(d, in[0], in[1]), InterleaveLower(d, in[2], in[3]));
    write(k + 2, InterleaveUpper(d, in[0], in[1]), InterleaveUpper(d, in[2], in[3]));
  }
#endif
  for (; k < depth; ++k) {
    for (int64_t j = 0; j < lanes; ++j) out[k * panel_width + j] = j < count ? matrix.data[j * matrix.stride + k] : 0;
  }
}

void pack_panels(const Matrix<float>& given, int64_t rows, int64_t columns, float* out) {
  if (rows == 0) return;
  const Matrix<float> matrix = given;
  const auto place = [&](int64_t column) {
    return out + column / panel_width * rows * panel_width + column % panel_width;
  };
  int64_t column = 0;
  if (matrix.layout == Layout::transposed) {
    for (; column < columns; column += lanes)
      pack_transposed(matrix.from(0, column), rows, std::min(lanes, columns - column), place(column));
  }
  for (; column + tile_vectors * lanes <= columns; column += tile_vectors * lanes) {
    float* to[tile_vectors];
    for (int j = 0; j < tile_vectors; ++j) to[j] = place(column + j * lanes);
    for (int64_t k = 0; k < rows; ++k) {
      const float* from = matrix.data + k * matrix.stride + column;
      for (int j = 0; j < tile_vectors; ++j) StoreU(LoadU(d, from + j * lanes), d, to[j] + k * panel_width);
    }
  }
  for (; column < panels_for(columns) * panel_width; column += lanes) {
    float* to = place(column);
    for (int64_t k = 0; k < rows; ++k) {
      const V x = column < columns ? load_or(matrix.data + k * matrix.stride + column, columns - column, 0) : Zero(d);
      StoreU(x, d, to + k * panel_width);
    }
  }
}

/// True if it pays to copy each strip of b before the rows of a pass over it.
bool needs_packing(const Product<float>& p) {
  // Rows that lie far apart fall into few sets of the cache, and a narrow strip has time to fetch only those near.
  constexpr int64_t farthest = lanes == 16 ? 1024 : 256;
  return p.b.layout == Layout::transposed ||
         (p.b.layout == Layout::plain && p.m > 4 * tile_rows && p.b.stride > farthest);
}

/// For a part that is one strip of this width, or one panel of narrower strips.
void multiply_part(Strip& s, const Product<float>& part, int64_t width) {
  for (int64_t column = 0; column < part.n; column += width) {
    const int64_t count = std::min(width, part.n - column);
    const int64_t vectors = (count + lanes - 1) / lanes;
    s.a = part.a.data;
    s.b = part.b.data + column;
    s.c = part.c + column;
    s.addend = part.addend.from(0, column);
    s.last_columns = count - (vectors - 1) * lanes;
    multiply_strip(s, part.m, vectors);
  }
}

/// For a product that needs no cutting along m or k. It is the rows from `row` on of the one that `finish` is for.
void multiply_block(const Product<float>& p, const Finish<float>* finish, int64_t row) {
  // With 16 registers, tall tiles are narrow.
  const bool wide = std::min<int64_t>(p.m, tile_rows) * tile_vectors <= accumulators;
  const int64_t width = (wide ? tile_vectors : accumulators / tile_rows) * lanes;
  const int64_t group = std::max(width, panel_width);
  const bool packs = needs_packing(p);
  alignas(64) float room[strip_depth * std::max(tile_vectors * lanes, panel_width)];
  static constexpr Finish<float> nothing{};
  Strip s;
  s.a_row = p.a.offset(1, 0);
  s.a_step = p.a.offset(0, 1);
  s.c_stride = p.c_stride;
  s.depth = p.k;
  s.alpha = p.alpha;
  s.finish = p.m <= 2 * tile_rows ? nullptr : finish != nullptr ? finish : &nothing;
  s.c_origin = p.c - row * p.c_stride;
  // Long rows of c share few sets of the cache, so a tall strip is finished a part at a time.
  constexpr int64_t part_rows = int64_t{4} * tile_rows;
  const bool in_parts = finish != nullptr && lanes == 16 && p.m >= 2 * part_rows;
  const bool backwards = p.backwards && p.m <= 2 * tile_rows;
  const int64_t last = (p.n - 1) & -group;
  for (int64_t done = 0, finished = 0; done <= last; done += group) {
    const int64_t first = backwards ? last - done : done;
    const int64_t columns = std::min(group, p.n - first);
    Matrix<float> b = p.b.from(0, first);
    if (packs || (b.layout == Layout::plain && columns % lanes != 0)) {
      pack_panels(b, p.k, columns, room);
      b = {room, p.k * panel_width, Layout::packed};
    }
    s.b_step = b.offset(1, 0);
    s.b_panel = b.offset(0, panel_width);
    const int64_t end = first + columns;
    // The processor fetches a packed matrix ahead by itself.
    s.panels_ahead = p.m > tile_rows && p.b.layout == Layout::plain ? panels_for(std::min(group, p.n - end)) : 0;
    if (s.panels_ahead > 0) s.ahead = p.b.from(0, end);
    for (int64_t top = 0; top < p.m;) {
      const int64_t rows = in_parts && p.m - top >= 2 * part_rows ? part_rows : p.m - top;
      multiply_part(s,
                    {p.a.from(top, 0), b, p.c + top * p.c_stride + first, p.c_stride, rows, columns, p.k, p.alpha,
                     p.addend.from(top, first)},
                    width);
      if (in_parts) finish->run(finish->argument, row + top, rows, first, columns);
      top += rows;
    }
    if (finish == nullptr || in_parts) continue;
    constexpr int64_t least_finished = 4096;
    const int64_t complete = done == last ? p.n : done + group;
    if (done == last || (!backwards && (complete - finished) * p.m >= least_finished && complete % 64 == 0)) {
      finish->run(finish->argument, row, p.m, finished, complete - finished);
      finished = complete;
    }
  }
}

/// For a plain a and a transposed b, of which one has so few rows that packing would cost more than multiplying.
void multiply_rows(const Product<float>& p) {
  constexpr int group = 4;
  const bool few_in_a = p.m <= p.n;
  const Matrix<float> few = few_in_a ? p.a : p.b;
  const Matrix<float> many = few_in_a ? p.b : p.a;
  const int64_t count = std::max(p.m, p.n);
  for (int64_t first = 0; first < count; first += group) {
    const float* rows[group];
    for (int j = 0; j < group; ++j) rows[j] = many.data + std::min(first + j, count - 1) * many.stride;
    for (int64_t i = 0; i < std::min(p.m, p.n); ++i) {
      V sums[group] = {Zero(d), Zero(d), Zero(d), Zero(d)};
      for (int64_t k = 0; k < p.k; k += lanes) {
        const V x = load_or(few.data + i * few.stride + k, p.k - k, 0);
        for (int j = 0; j < group; ++j) sums[j] = MulAdd(x, load_or(rows[j] + k, p.k - k, 0), sums[j]);
      }
      for (int j = 0; j < group && first + j < count; ++j) {
        const auto [row, column] = few_in_a ? std::pair(i, first + j) : std::pair(first + j, i);
        const float addend = p.addend.data == nullptr ? 0 : p.addend.at(row, column);
        p.c[row * p.c_stride + column] = GetLane(SumOfLanes(d, sums[j])) * p.alpha + addend;
      }
    }
  }
}

/// The same product with one column, as one whose vectors run along a and not along that column.
Product<float> with_full_vectors(Product<float> p) {
  if (p.a.layout == Layout::plain) {
    p.b = {p.b.data, p.k, Layout::transposed};
    return p;
  }
  return {{p.b.data, p.k}, {p.a.data, p.a.stride}, p.c, p.m, 1, p.m, p.k, p.alpha};
}

void multiply_blocks(const Product<float>& p, const Finish<float>* finish) {
  if (p.m == 0 || p.n == 0 || p.k == 0) return multiply(p, finish);
  if (p.n == 1 && p.m > 1 && p.b.layout == Layout::plain && p.b.stride == 1 && p.c_stride == 1 &&
      (p.a.layout == Layout::plain || (p.addend.data == nullptr && finish == nullptr)))
    return multiply_blocks(with_full_vectors(p), finish);
  if (p.a.layout == Layout::plain && p.b.layout == Layout::transposed && std::min(p.m, p.n) <= 3 &&
      p.k >= (std::min(p.m, p.n) == 1 ? 2 : 8) * lanes) {
    multiply_rows(p);
    if (finish != nullptr) finish->run(finish->argument, 0, p.m, 0, p.n);
    return;
  }
  int64_t deepest = p.b.layout == Layout::packed ? 4 * strip_depth : strip_depth;
  if (p.a.layout == Layout::transposed && p.a.stride > 1024) deepest = strip_depth / 2;  // few sets of the cache again
  if (p.k <= deepest && p.m * p.k <= block_elements) return multiply_block(p, finish, 0);
  const int64_t layers = (p.k + deepest - 1) / deepest;
  const int64_t blocks = (p.m * (p.k / layers) + block_elements - 1) / block_elements;
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t row = p.m * block / blocks;
    const Product<float> rows = p.block(row, p.m * (block + 1) / blocks - row, 0, p.n);
    for (int64_t layer = 0; layer < layers; ++layer) {
      const int64_t k = p.k * layer / layers;
      Product<float> part = layer == 0 ? rows : rows.accumulating();
      part.a = rows.a.from(0, k);
      part.b = rows.b.from(k, 0);
      part.k = p.k * (layer + 1) / layers - k;
      multiply_block(part, layer + 1 == layers ? finish : nullptr, row);
    }
  }
}

/// For `Vectors` vectors' worth of columns, held in registers. Only a single vector may be partial.
template <int Vectors>
HWY_INLINE void add_weighted_columns(const Rows<float>& rows, const float* weights, int64_t first, float* out) {
  const int64_t width = Vectors == 1 ? rows.width - first : lanes;
  V sums[Vectors];
  for (int j = 0; j < Vectors; ++j) sums[j] = load_or(out + first + j * lanes, width, 0);
  for (int64_t k = 0; k < rows.count; ++k) {
    const float* row = rows.data + rows.index[k] * rows.stride + first;
    for (int j = 0; j < Vectors; ++j) sums[j] = MulAdd(load_or(row + j * lanes, width, 0), splat(weights[k]), sums[j]);
  }
  for (int j = 0; j < Vectors; ++j) store_up_to(sums[j], out + first + j * lanes, width);
}

void add_weighted_rows(const Rows<float>& rows, const float* weights, float* out) {
  int64_t first = 0;
  for (; first + 12 * lanes <= rows.width; first += 12 * lanes) add_weighted_columns<12>(rows, weights, first, out);
  for (; first + 4 * lanes <= rows.width; first += 4 * lanes) add_weighted_columns<4>(rows, weights, first, out);
  for (; first < rows.width; first += lanes) add_weighted_columns<1>(rows, weights, first, out);
}

}  // namespace

const ProductKernels<float>* product_table() {
  static constexpr ProductKernels<float> table{multiply_blocks, pack_panels, add_weighted_rows};
  return &table;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(product_table);

const ProductKernels<float>& vector_products() { return *HWY_DYNAMIC_DISPATCH(product_table)(); }

}  // namespace lodc::kernels
#endif
