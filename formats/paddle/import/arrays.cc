#include "lodc/formats/paddle/import/arrays.h"

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/operators/ops.h"
#include "lodc/operators/sequence/levels.h"

namespace lodc::paddle {
namespace {

Var index_in(Call& call) { return view(cast(call.input("I"), i64), {}); }

/// The number of sequences at the top of `x`, or of rows if it has none.
Dim items_of(const Var& x) { return x.lod().empty() ? x.dim(0) : x.lod().front().groups(); }

/// The items of `x` that `index` names, where an item is what has `depth` levels above it.
Var pick(const Var& x, const Var& index, size_t depth) {
  return x.lod().size() > depth ? sequence_gather(x, index, static_cast<int>(depth)) : take_rows(x, index);
}

/// For each sequence of a level, the number of its first item.
Var starts_of(const Var& lengths) { return cumsum(lengths, 0, true); }

Var lengths_of(const Builder& builder, Level level) { return without_lod(sequence_lengths(builder, {level})); }

/// The first so many of `values`: one for each sequence that is longer than `step`.
Var still_running(const Var& values, const RankTable& table, const Var& step) {
  return slice(values, 0, 0, size_from_data(reduce_sum(cast(table.lengths > step, i64))));
}

Var longest(const RankTable& table) {
  const Var most = reduce_max(table.lengths);
  return elementwise_max(most, scalar_like(most, 0));
}

void rank_table_rule(Call& call) {
  const Var x = call.input("X");
  const int64_t level = call.attr<int64_t>("level", 0);
  require(level >= 0 && level < std::ssize(x.lod()), "{} has no LoD level {}", x, level);
  RankTable table{{x.lod().begin(), x.lod().begin() + level + 1}, lengths_of(call.builder(), x.lod()[level]), {}, {}};
  table.order = argsort(table.lengths, 0, true).indices;
  table.ranks = first_occurrence(table.order, table.order.dim(0));
  call.set("Out", table);
}

Var entry_of(const Steps& steps, const Var& step) {
  const RankTable& table = steps.table;
  const size_t depth = table.lod.size();
  const Var starts = starts_of(lengths_of(Builder(step), steps.source.lod()[depth - 1]));
  return pick(steps.source, still_running(take_rows(starts, table.order), table, step) + step, depth);
}

Var entry_of(const Array& array, const Var& index) {
  require(static_cast<bool>(array.entries), "the array is empty");
  const Var entry = sequence_gather(array.entries, view(index, {1}), 0);
  if (array.scalars) return view(entry, {});
  return view(entry, entry.type().with_rows(array.rows.value_or(entry.dim(0))).shape,
              {entry.lod().begin() + 1, entry.lod().end()});
}

void read_rule(Call& call) {
  call.ignore({"X_W"});
  const Var index = call.input("I");
  if (const auto* steps = std::get_if<Steps>(&call.translator().value(call.name("X"))))
    return call.set("Out", entry_of(*steps, index_in(call)));
  const auto& array = call.input_as<Array>("X");
  const bool is_latest = array.latest && same_index(call.translator().known(), index, array.latest_index);
  call.set("Out", is_latest ? array.latest : entry_of(array, index_in(call)));
}

/// `entries` with `entry`, an array of one, at `index`. Any gap before it, which Paddle leaves unset, gets it too.
Var with_entry(Call& call, const Var& entries, const Var& entry, const Var& index) {
  const Dim count = entries ? entries.lod().front().groups() : 0;
  const Var all = entries ? concat({entries, entry}) : entry;
  const Shape* place = call.translator().known().sizes(index);
  if (place != nullptr && place->front() == count) return all;
  const Var last = extent(call.builder(), count);
  const Dim total =
      place != nullptr ? max(count, place->front() + 1) : size_from_data(elementwise_max(last, index + 1));
  const Var places = arange(call.builder(), total);
  return sequence_gather(all, where(equal(places, index), last, elementwise_min(places, last)), 0);
}

void write_rule(Call& call) {
  const Names& target = names_in(call.op().outputs, "Out");
  require(target.size() == 1, "it needs one array to write to");
  const Value* old = call.translator().find(target.front());
  require(old == nullptr || std::holds_alternative<Array>(*old), "lodc cannot write into {}", spell(target.front()));
  Array array = old == nullptr ? Array() : std::get<Array>(*old);
  array.latest = call.input("X");
  array.latest_index = call.input("I");
  if (array.only_latest) return call.set("Out", array);

  array.scalars = array.latest.rank() == 0;
  Var x = array.scalars ? view(array.latest, {1}) : array.latest;
  if (array.entries && array.entries.lod().size() != x.lod().size() + 1) {
    require(array.entries.lod().size() == 1 || x.lod().empty(), "the entries of an array must have LoDs of one depth");
    // Paddle passes LoDs along that nothing reads, so some entries have one and some do not.
    if (array.entries.lod().size() > 1) array.entries = merge_levels(array.entries);
    x = without_lod(x);
  }
  const bool alike = x.lod().empty() && x.dim(0).is_constant() && (!array.entries || array.rows == x.dim(0));
  array.rows = alike ? std::optional(x.dim(0)) : std::nullopt;
  LoD lod = x.lod();
  lod.insert(lod.begin(), even_level(call.builder(), 1, items_of(x)));
  array.entries = with_entry(call, array.entries, view(x, x.shape(), lod), index_in(call));
  call.set("Out", array);
}

void length_rule(Call& call) {
  if (const auto* steps = std::get_if<Steps>(&call.translator().value(call.name("X"))))
    return call.set("Out", longest(steps->table));
  const Var entries = call.input_as<Array>("X").entries;
  call.set("Out", tensor_of(call.builder(), {entries ? entries.lod().front().groups() : 0}, i64));
}

Var entries_in(Call& call, std::string_view slot) {
  const Var entries = call.input_as<Array>(slot).entries;
  require(static_cast<bool>(entries), "its {} is empty", slot);
  return entries;
}

void to_steps_rule(Call& call) {
  const Steps steps{call.input("X"), call.input_as<RankTable>("RankTable")};
  require(steps.source.lod().size() >= steps.table.lod.size(), "{} lacks the level that is ranked", steps.source);
  call.set("Out", steps);
}

void from_steps_rule(Call& call) {
  const auto& table = call.input_as<RankTable>("RankTable");
  if (const auto* steps = std::get_if<Steps>(&call.translator().value(call.name("X")))) {
    require(steps->table.lod == table.lod, "its array was made by another rank table");
    return call.set("Out", steps->source);
  }
  const Var entries = entries_in(call, "X");
  const Var owners = sequence_owners(call.builder(), table.lod);
  const Var starts = starts_of(lengths_of(call.builder(), entries.lod().front()));
  call.set("Out", pick(entries, gather(starts, sequence_positions(owners)) + take_rows(table.ranks, owners), 1));
}

void shrink_rule(Call& call) {
  const Var x = call.input("X");
  const Var all = arange(call.builder(), items_of(x));
  call.set("Out", pick(x, still_running(all, call.input_as<RankTable>("RankTable"), index_in(call)), 0));
}

void to_tensor_rule(Call& call) {
  const Var entries = entries_in(call, "X");
  const auto& array = call.input_as<Array>("X");
  const Dim count = entries.lod().front().groups();
  const bool stacks = call.attr("use_stack", false);
  Shape shape = entries.type().with_rows(array.rows.value_or(entries.dim(0) / count)).shape;
  if (array.scalars) shape = Shape(stacks ? 0 : 1, 1);
  shape.insert(shape.begin(), count);
  const int axis = Type{f32, Shape(shape.size() - (stacks ? 0 : 1), 1)}.axis(call.attr<int64_t>("axis", 0));
  if (!stacks && axis == 0) {
    call.set("Out", without_lod(entries));
    return call.set("OutIndex", cast(without_lod(sequence_lengths(merge_levels(entries))), i32));
  }
  Ints order;
  for (int from = 1; from < std::ssize(shape); ++from) order.push_back(from);
  order.insert(order.begin() + axis, 0);
  const Var stacked = transpose(view(entries, shape), order);
  shape = stacked.shape();
  const Dim each = stacks ? 1 : shape[axis + 1];
  if (!stacks) {
    shape[axis + 1] = count * each;
    shape.erase(shape.begin() + axis);
  }
  call.set("Out", view(stacked, shape));
  call.set("OutIndex", broadcast_to(extent(call.builder(), each, i32), {count}));
}

}  // namespace

bool same_index(const KnownValues& known, const Var& a, const Var& b) {
  return a.id() == b.id() ||
         (known.sizes(a) != nullptr && known.sizes(b) != nullptr && *known.sizes(a) == *known.sizes(b));
}

Var without_rows(const Builder& builder, const Type& type) {
  const Var none = fill_constant(builder, type.with_rows(0).shape, type.dtype, 0);
  return view(none, none.shape(), LoD(type.lod.size(), even_level(builder, 0, 0)));
}

Rules array_rules() {
  return {
      {"create_array", [](Call& call) { call.ignore({"dtype"}), call.set("Out", Array()); }},
      {"write_to_array", write_rule},
      {"read_from_array", read_rule},
      {"lod_array_length", length_rule},
      {"tensor_array_to_tensor", to_tensor_rule},
      {"lod_rank_table", rank_table_rule},
      {"max_sequence_len", [](Call& call) { call.set("Out", longest(call.input_as<RankTable>("RankTable"))); }},
      {"lod_tensor_to_array", to_steps_rule},
      {"array_to_lod_tensor", from_steps_rule},
      {"reorder_lod_tensor_by_rank",
       [](Call& call) { call.set("Out", pick(call.input("X"), call.input_as<RankTable>("RankTable").order, 0)); }},
      {"shrink_rnn_memory", shrink_rule},
      {"beam_search_decode",
       [](Call& call) {
         call.ignore({"beam_size"});
         call.become("beam_search_decode", {{"Ids", entries_in(call, "Ids")}, {"Scores", entries_in(call, "Scores")}});
       }},
  };
}

}  // namespace lodc::paddle
