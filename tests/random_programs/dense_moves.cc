#include <numeric>

#include "random_programs/generator.h"

namespace lodc::test {
namespace {

using Ints = std::vector<int64_t>;

/// Any axis but that of the rows in a local program; -1 if there is none.
int any_axis(Generator& g, const Var& x) {
  const int first = g.local() ? 1 : 0;
  return x.rank() > first ? first + g.below(x.rank() - first) : -1;
}

/// 0, 1, 2, ... in a random order.
Ints shuffled(Generator& g, int64_t count, int64_t fixed = 0) {
  Ints order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t k = count - 1; k > fixed; --k) std::swap(order[k], order[fixed + g.below(k - fixed + 1)]);
  return order;
}

struct Operand {
  Var var;
  int axis = -1;
};

/// Something that broadcasts against `x`.
Operand operand_for(Generator& g, const Var& x) {
  switch (g.below(8)) {
    case 0:
      return {x};
    case 1:
      return {g.chance(0.5) ? scalar_like(x, g.one_of({0.0, 1.0, -0.5})) : full_like(x, g.one_of({0.0, 1.0}))};
    case 2: {
      const Var one = g.pick(Needs::floats, [](const Var& each) { return each.rank() == 0; });
      return {one ? one : g.weights({})};
    }
    case 3:
    case 4: {
      Shape shape(x.shape().begin() + g.below(std::min(x.rank(), 2) + 1), x.shape().end());
      for (Dim& dim : shape) dim = dim.is_constant() && g.chance(0.8) ? dim : 1;
      return {g.weights(shape)};
    }
    case 5:
      if (has_constant_rows(x)) return {g.conformed(g.like(x), {g.dtype, {x.dim(0)}, x.lod()}), 0};
      [[fallthrough]];
    default:
      return {g.like(x)};
  }
}

Var smooth_function(Generator& g, const Var& x) {
  using Function = Var (*)(const Arg&);
  return g.one_of<Function>({tanh, sigmoid, sin, cos, erf})(x);
}

Var mild_function(Generator& g, const Var& x) {
  using Function = Var (*)(const Arg&);
  switch (g.below(7)) {
    case 0:
      return g.one_of<Function>({sqrt, rsqrt, log, reciprocal, exp})(sigmoid(x) + 0.5);
    case 1:
      return pow(sigmoid(x) + 0.5, g.one_of({2.0, 0.5, -1.0, 1.5}));
    case 2:
      return g.one_of({0, 1}) == 0 ? gelu(x, g.chance(0.5)) : swish(x);
    case 3:
      return g.one_of<Function>({softplus, assign})(x);
    case 4:
      return cast(g.chance(0.3) ? x : tanh(cast(x, f64)) * cast(g.like(x), f64), g.dtype);
    default: {
      const double factor = g.one_of({1.0, -1.0, 0.5, 1.25});
      return scale(x, factor, g.one_of({0.0, 0.0, 0.25}));
    }
  }
}

Var kinked_function(Generator& g, const Var& x) {
  using Function = Var (*)(const Arg&);
  const Var safe = g.between_integers(x);
  switch (g.below(6)) {
    case 0:
      return g.chance(0.5) ? leaky_relu(safe, 0.25) : elu(safe);
    case 1:
      return clip(safe, -1, 1);
    case 2:
      return g.chance(0.5) ? elementwise_max(safe, scalar_like(x, 1)) : elementwise_min(zeros_like(safe), safe);
    default:
      return g.one_of<Function>({relu, relu, abs, sign, floor})(safe);
  }
}

Var arithmetic(Generator& g, const Var& x) {
  const auto [y, axis] = operand_for(g, x);
  const char* type = g.one_of({"elementwise_add", "elementwise_sub", "elementwise_mul"});
  if (g.chance(0.1)) return elementwise_div(x, sigmoid(y) + 0.5, axis);
  const bool swapped = g.chance(0.3);
  return append_op(type, {{"X", swapped ? y : x}, {"Y", swapped ? x : y}}, {{"axis", axis}});
}

Var choice(Generator& g, const Var& x) {
  const Var safe = g.between_integers(x);
  Var condition = safe > 0;
  if (g.chance(0.3)) condition = logical_or(logical_not(condition), safe >= 2);
  if (g.chance(0.3)) return cast(condition, g.dtype) * x;
  return g.chance(0.3) ? where(condition, 0.5, x) : where(condition, x, g.like(x));
}

Var projection(Generator& g, const Var& x) {
  const Dim width = g.width();
  const Dim inner = x.rank() == 1 ? Dim(1) : x.dim(-1);
  const Var rows = x.rank() == 1 ? as_matrix(x) : x;
  Var y;
  switch (g.below(5)) {
    case 0:
      y = matmul(rows, g.weights({width, inner}), false, true, 0.5);
      break;
    case 1:
      y = matmul(rows, transpose(g.weights({width, inner}), {1, 0}));
      break;
    case 2:
      y = mul(rows, g.weights({as_matrix(x).dim(1), width}));
      break;
    default:
      y = matmul(rows, g.weights({inner, width}));
  }
  return g.chance(0.5) ? y + g.weights({width}) : y;
}

/// x yᵀ or xᵀ y over the last two axes, whose sizes may vary with the batch.
Var product_of_values(Generator& g, const Var& x) {
  if (x.rank() < (g.local() ? 3 : 2)) return {};
  const bool left = g.chance(0.5);
  const Var y = g.chance(0.3) ? x : view(g.like(x), x.shape());
  const Var terms = extent(g.b, max(x.dim(left ? -2 : -1), 1), g.dtype);
  if (g.chance(0.3)) return (left ? matmul(swap_with_last(x, -2), y) : matmul(x, swap_with_last(y, -2))) / terms;
  return matmul(x, y, left, !left) / terms;
}

Var reduction(Generator& g, const Var& x) {
  const int axis = any_axis(g, x);
  if (axis < 0) return {};
  if (!g.local() && g.chance(0.25)) return g.average(x);
  const bool keep = g.chance(0.5);
  const Var reduced = x.dim(axis).is_constant() ? reduce_mean(x, {axis}, keep) : g.average(x, {axis}, keep);
  return keep && g.chance(0.5) ? x - reduced : reduced;
}

Var extreme(Generator& g, const Var& x) {
  if (x.rank() < 2 || x.dim(-1).value() > 4) return {};
  const Var apart = tanh(x) * 0.4 + cast(constant(g.b, LoDTensor::from(shuffled(g, x.dim(-1).value()))), g.dtype);
  return g.chance(0.5) ? reduce_max(apart, {-1}, g.chance(0.5)) : reduce_min(apart, {-1}, g.chance(0.5));
}

Var normalised(Generator& g, const Var& x) {
  const int axis = any_axis(g, x);
  if (axis < 0) return {};
  if (has_constant_rows(x) && x.rank() > 1 && g.chance(0.3)) {
    const Shape width{as_matrix(x).dim(1)};
    const Var gain = g.weights(width);
    return layer_norm(x, gain, g.chance(0.5) ? g.weights(width) : Var(), 1, 0.5);
  }
  return g.chance(0.6) ? softmax(x, axis) : log_softmax(x, axis);
}

Var reshaped(Generator& g, const Var& x) {
  const int64_t width = as_matrix(x).dim(1).value();
  const int64_t factor = width % 2 == 0 && g.chance(0.7) ? 2 : 1;
  switch (g.below(4)) {
    case 0:
      return reshape(x, {0, factor, width / factor});
    case 1:
      return reshape(x, {0, width / factor, factor});
    case 2:
      return g.chance(0.5) ? view(x, x.shape()) : view(x, {x.type().numel()});
    default:
      return as_matrix(x);
  }
}

Var transposed(Generator& g, const Var& x) {
  return x.rank() == 0 ? Var() : transpose(x, shuffled(g, x.rank(), g.local() ? 1 : 0));
}

Var joined(Generator& g, const Var& x) {
  const int axis = any_axis(g, x);
  if (axis < 0) return {};
  const Var y = g.like(x);
  return g.chance(0.2) ? concat({x, y, x}, axis) : concat({y, x}, axis);
}

Var part_of(Generator& g, const Var& x) {
  const int axis = any_axis(g, x);
  if (axis < 0 || x.dim(axis) == 1) return {};
  const std::vector<Var> parts = split(x, {x.dim(axis) / 2, -1}, axis);
  if (parts[0].shape() == parts[1].shape() && g.chance(0.5)) return sigmoid(parts[0]) * parts[1];
  return g.chance(0.3) ? concat({parts[1], parts[0]}, axis) : g.one_of(parts);
}

Var along_axis(Generator& g, const Var& x) {
  const int axis = any_axis(g, x);
  if (axis < 0) return {};
  Shape paddings(2 * x.shape().size(), 0);
  paddings[2 * axis + g.below(2)] = 1;
  if (g.chance(0.3)) return pad(x, paddings, 0.5);
  if (g.chance(0.3)) return cumsum(x, axis, g.chance(0.5)) / extent(g.b, max(x.dim(axis), 1), g.dtype);
  return g.chance(0.5) ? slice(x, axis, 0, to_end, 2) : slice(x, axis, -1, to_start, -1);
}

Var looked_up(Generator& g, const Var& ids) {
  const Var table = g.weights({vocabulary, g.chance(0.6) ? 3 : g.width()});
  Var index = g.chance(0.2) ? cast(ids, i32) : ids;
  if (!ids.lod().empty() && g.chance(0.2)) index = sequence_enumerate(index, 1 + g.below(2));
  return lookup_table(g.chance(0.1) ? tanh(table) : table, index, g.one_of({-1, -1, 0}));
}

Var gathered(Generator& g, const Var& x) {
  const Var ids = g.pick(Needs::ids);
  return ids ? take_rows(x, ids - 1, g.one_of({0.0, 0.0, 0.5})) : Var();
}

Var scattered(Generator& g, const Var& x) {
  const Var ids = g.ids_for(x);
  if (!ids) return {};
  const Var share = reciprocal(extent(g.b, max(x.dim(0), 1), g.dtype));
  const Var base = g.chance(0.4) ? g.weights(x.type().with_rows(vocabulary).shape) : Var();
  if (g.chance(0.5)) return scatter_rows(x, ids, vocabulary, {.base = base, .factor = share});
  return scatter_rows(x, ids, vocabulary, {.base = base}) * share;
}

Var classified(Generator& g, const Var& x) {
  const Var ids = g.ids_for(x);
  if (!ids) return {};
  const Var logits = g.conformed(x, {g.dtype, {x.dim(0), vocabulary}, x.lod()});
  return g.chance(0.7) ? softmax_with_cross_entropy(logits, ids) : cross_entropy(softmax(logits), ids);
}

Var other_ids(Generator& g, const Var& ids) {
  if (g.chance(0.3)) return scale(ids, -1, vocabulary - 1);
  if (g.chance(0.3)) return cast(elementwise_max(cast(ids, i32) * 2 - 5, cast(ids > 1, i32)), i64);
  if (g.chance(0.3)) return cast(cast(ids, g.dtype) * 0.5 + 0.25, i64);
  return where(cast(ids, g.dtype) > 2.5, ids - 3, ids);
}

/// How often each id occurs: a sparse tensor of integers.
Var counted(Generator& g, const Var& ids) {
  const Var counts = scatter_rows(full_like(ids, 1), ids, vocabulary);
  const Var share = g.chance(0.5) ? counts * scalar_like(counts, 2) : counts * 3 - counts;
  return elementwise_min(share, scalar_like(counts, vocabulary - 1));
}

Var stopped(Generator& g, const Var& x) {
  g.stops_gradient();
  return stop_gradient(x);
}

/// Each row becomes a small image, which is convolved, and then perhaps given what a convolution can take in.
Var filtered(Generator& g, const Var& x) {
  const Shape shape{x.dim(0), 2, g.one_of({1, 3}), g.one_of({1, 3, 4})};
  const Var flat = g.conformed(x, {g.dtype, {shape[0], shape[1] * shape[2] * shape[3]}, x.lod()});
  const Var images = view(flat, shape, x.lod());
  const int64_t groups = g.one_of({1, 2});
  const int64_t size = g.one_of({1, 3});
  Var y = conv2d(images, g.weights({2, 2 / groups, size, size}), {.paddings = {size / 2, size / 2}, .groups = groups});
  for (int steps = g.below(4); steps > 0; --steps) {
    const Var each = g.weights({2});
    y = g.one_of({elementwise_mul(y, each, 1), elementwise_sub(y, each, 1), y + images, y * 0.5 + 1});
  }
  return g.chance(0.3) ? avg_pool2d(y, {3, 3}, {.strides = {1, 2}, .paddings = {1, 1}}) : y;
}

}  // namespace

std::vector<Move> dense_moves() {
  using enum Needs;
  using enum Reach;
  return {
      {8, floats, local, 0, smooth_function},
      {10, floats, local, 1.3, mild_function},
      {6, floats, local, 2, kinked_function},
      {22, floats, local, 1.5, arithmetic},
      {4, floats, local, 1, choice},
      {2, floats, local, 2, [](Generator&, const Var& x) { return square(tanh(x)) * x; }},
      {3, floats, local, 2, [](Generator& g, const Var& x) { return sum({x, g.like(x), x}); }},
      {12, rows, local, 1.3, projection},
      {3, rows, local, 3, filtered},
      {4, floats, local, 2, product_of_values},
      {6, floats, local, 1, reduction},
      {2, rows, local, 2, extreme},
      {3, floats, local, 2, normalised},
      {6, rows, local, 1, reshaped},
      {4, floats, local, 1, transposed},
      {4, floats, local, 1, joined},
      {4, floats, local, 1, part_of},
      {3, floats, local, 1, along_axis},
      {10, ids, local, 1, looked_up},
      {3, rows, batch, 1, gathered},
      {3, rows, batch, 1, scattered},
      {2, rows, local, 2, classified},
      {2, ids, local, 1, other_ids},
      {1, ids, batch, 1, counted},
      {1, floats, local, 1, stopped},
      {2, floats, batch, 1.3, [](Generator&, const Var& x) { return dropout(x, 0.25); }},
  };
}

}  // namespace lodc::test
