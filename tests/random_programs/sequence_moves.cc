#include "random_programs/generator.h"

namespace lodc::test {
namespace {

LoD outer_levels(const Var& x) { return {x.lod().begin(), x.lod().end() - 1}; }

Dim sequence_count(const Var& x) { return x.lod().back().groups(); }

/// Moves with `x`, but no two rows of a sequence come near each other.
Var rows_apart(Generator& g, const Var& x) {
  const Var rank = abs(cast(sequence_positions(x), g.dtype) - 1.25);
  return elementwise_add(tanh(x) * 0.2, rank, 0);
}

/// A value with as many innermost sequences as `x`, grouped alike.
Var sibling(Generator& g, const Var& x) {
  const Var y = g.pick(Needs::sequences, [&](const Var& each) {
    return g.same(sequence_count(x), sequence_count(each)) && g.same(outer_levels(x), outer_levels(each));
  });
  return y ? g.conformed(y, x.type().with_rows(y.dim(0), y.lod())) : x;
}

/// For each sequence of `x`, a number from 0 to `limit`'s that depends on the data if it can.
Var count_up_to(Generator& g, const Var& x, const Var& limit) {
  return elementwise_min(sequence_pool(g.ids_for(x), g.chance(0.5) ? Pool::first : Pool::last), limit);
}

Var pooled(Generator& g, const Var& x) {
  if (g.chance(0.15)) return sequence_pool(rows_apart(g, x), Pool::max, 0.5);
  const Pool pool = g.one_of({Pool::sum, Pool::average, Pool::sqrt, Pool::first, Pool::last});
  const double pad = g.one_of({0.0, 0.0, 0.5});
  return g.chance(0.2) ? pool_at_level(x, g.below(x.lod().size()), pool, pad) : sequence_pool(x, pool, pad);
}

Var statistic(Generator& g, const Var& x) {
  if (g.chance(0.4)) return sequence_variance(tanh(x));
  const Var weight = sigmoid(g.conformed(g.like(x), {g.dtype, {x.dim(0)}, x.lod()})) + 0.5;
  return sequence_weighted_pool(x, weight, g.one_of({Pool::sum, Pool::average, Pool::sqrt}));
}

Var expanded(Generator& g, const Var& y) {
  const Var x = g.pick(Needs::rows, [&](const Var& each) { return g.same(each.dim(0), sequence_count(y)); });
  const Var rows = x ? x : sequence_pool(y, Pool::average);
  return g.chance(0.8) ? sequence_expand_as(rows, y) : sequence_expand(view(rows, rows.shape()), y);
}

Var repeated(Generator& g, const Var& x) {
  return sequence_expand(view(x, x.shape(), {x.lod().back()}), sibling(g, x));
}

Var within_sequences(Generator& g, const Var& x) {
  if (g.chance(0.3)) return sequence_softmax(x);
  if (g.chance(0.5)) return sequence_reverse(x);
  const bool exclusive = g.chance(0.5);
  return sequence_cumsum(x, exclusive, g.chance(0.5));
}

Var convolved(Generator& g, const Var& x) {
  const Var rows = as_matrix(x);
  const int64_t length = 1 + g.below(3);
  const int64_t before = g.below(length);
  if (g.chance(0.3)) return row_conv(rows, g.weights({length, rows.dim(1)}));
  const Var filter = g.weights({rows.dim(1) * length, g.width()});
  const Var padding = length > 1 && g.chance(0.3) ? g.weights({length - 1, rows.dim(1)}) : Var();
  return sequence_conv(rows, filter, length, -before, padding);
}

Var attended(Generator& g, const Var& x) {
  const Var queries = tanh(as_matrix(x));
  const Var keys = sibling(g, queries);
  const int64_t width = queries.dim(1).value();
  if (g.chance(0.4)) return sequence_matmul(sequence_softmax(sequence_dot(queries, keys) / width), keys);
  const Var values = view(g.like(keys), keys.shape(), keys.lod());
  return attention(queries, tanh(keys), values,
                   {.heads = width % 2 == 0 ? 1 + g.below(2) : 1, .causal = g.chance(0.4)});
}

Var sliced(Generator& g, const Var& x) {
  const Var lengths = sequence_lengths(x);
  const Var length = count_up_to(g, x, lengths);
  return sequence_slice(x, g.chance(0.5) ? lengths - length : zeros_like(length), length);
}

Var picked(Generator& g, const Var& x) {
  const int level = g.below(x.lod().size());
  const LoD lod(x.lod().begin(), x.lod().begin() + level + 1);
  if (level > 0 && g.chance(0.6)) {
    const LoD around(lod.begin(), lod.end() - 1);
    return sequence_gather(x, g.b.append_op("sequence_mirror", {}, {{"lod", around}}), level);
  }
  return sequence_gather(x, sequence_topk(sequence_owners(g.b, lod), 2).out, level);
}

Var padded_and_back(Generator& g, const Var& x) {
  const Padded padded = g.chance(0.3) ? sequence_pad(x, g.weights({1})) : sequence_pad(x, 0.5);
  const Var steps = g.chance(0.5) ? sin(padded.out) : padded.out;
  return sequence_unpad(steps, g.chance(0.5) ? padded.length : count_up_to(g, x, padded.length));
}

Var padded(Generator& g, const Var& x) {
  const Padded dense = sequence_pad(x, 0.5);
  if (g.chance(0.6)) return dense.out;
  return elementwise_mul(dense.out, sequence_mask(dense.length, dense.out.dim(1), g.dtype), 0);
}

Var regrouped(Generator& g, const Var& x) {
  const int depth = static_cast<int>(x.lod().size());
  const int first = g.below(depth);
  if (depth > 1 && g.chance(0.6)) return merge_levels(x, first, first + g.below(depth - first));
  const int64_t width = as_matrix(x).dim(1).value();
  if (g.chance(0.7)) return sequence_reshape(x, width % 2 == 0 ? width / 2 : 1);
  return lod_reset(view(g.like(x), x.shape()), x);
}

/// The same sequences, under a level that depends on data.
Var reset_from_data(Generator& g, const Var& x) {
  const Var lengths = view(sequence_lengths(x), {sequence_count(x)});
  const Var ends = sequence_cumsum(view(lengths, lengths.shape(), {even_level(g.b, 1, sequence_count(x))}));
  return lod_reset(x, concat({fill_constant(g.b, {1}, i64, 0), ends}));
}

Var scattered_by_sequence(Generator& g, const Var& x) {
  const Var updates = g.conformed(x, {g.dtype, {x.dim(0)}, x.lod()});
  const Var rows = g.conformed(sequence_pool(x, Pool::last), {g.dtype, {sequence_count(x), vocabulary}});
  return sequence_scatter(rows, g.ids_for(x), updates);
}

Var other_id_sequences(Generator& g, const Var& ids) {
  if (ids.lod().empty()) return {};
  switch (g.below(7)) {
    case 0:
      return sequence_pool(ids, Pool::max);
    case 1:
      return g.chance(0.5) ? sequence_reverse(ids) : sequence_concat({ids, ids});
    case 2:
      return sequence_topk(ids, 2).out;
    case 3:
      return reduce_max(sequence_enumerate(ids, 2), {1});
    default:
      return sequence_erase(ids, {g.below(vocabulary), g.below(vocabulary)});
  }
}

}  // namespace

std::vector<Move> sequence_moves() {
  using enum Needs;
  using enum Reach;
  return {
      {14, sequences, local, 2, pooled},
      {3, sequences, local, 2, statistic},
      {6, sequences, local, 1, expanded},
      {1, sequences, local, 1, repeated},
      {6, sequences, local, 2, within_sequences},
      {4, sequences, local, 1.5, convolved},
      {3, sequences, local, 1, [](Generator& g, const Var& x) { return sequence_concat({x, sibling(g, x)}); }},
      {4, sequences, local, 1, attended},
      {3, sequences, local, 1, sliced},
      {2, sequences, local, 1, picked},
      {2, sequences, local, 3, [](Generator& g, const Var& x) { return sequence_topk(rows_apart(g, x), 2).out; }},
      {2, sequences, local, 1, padded_and_back},
      {3, sequences, batch, 1, padded},
      {4, sequences, local, 1, regrouped},
      {1, sequences, local, 1, reset_from_data},
      {1, sequences, local, 2, scattered_by_sequence},
      {6, ids, local, 1, other_id_sequences},
  };
}

}  // namespace lodc::test
