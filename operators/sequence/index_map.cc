#include "lodc/operators/portable/index_map.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

OpSchema index_map(const char* type, const char* summary, const char* example) {
  return OpSchema(type, summary)
      .example(example)
      .output("Out")
      .required_attr("lod", AttrKind::lod, "It works within the innermost of these levels.")
      .no_gradient("It has no input.")
      .never_fails()
      .lower([](Lowering& lowering) { lowering.levels = {level_of(lowering)}; });
}

void one_for_each_sequence(InferShapeContext& context) {
  const Dim groups = level_of(context).groups();
  context.set_output("Out", {i64, {groups}, outer_levels(context.attr<LoD>("lod"))});
}

void one_for_each_item(InferShapeContext& context) {
  context.set_output("Out", {i64, {level_of(context).items()}, context.attr<LoD>("lod")});
}

OpSchema lengths_op() {
  return index_map("sequence_lengths", "The length of each sequence.",
                   "x = [(1, 2), (), (3)]; sequence_lengths(lod=x.0) -> i64[2, 0, 1]")
      .infer(one_for_each_sequence)
      .kernel(i64, lengths_kernel)
      .trait(portable("index_map.h", "lengths_kernel(k)"));
}

OpSchema owners_op() {
  return index_map("sequence_owners", "For each item, the number of its sequence.",
                   "x = [(1, 2), (), (3)]; sequence_owners(lod=x.0) -> i64[(0, 0), (), (2)]")
      .infer(one_for_each_item)
      .kernel(i64, owners_kernel)
      .trait(portable("index_map.h", "owners_kernel(k)"));
}

OpSchema positions_op() {
  return index_map("sequence_positions", "For each item, its place in its sequence.",
                   "x = [(5, 5), (), (5)]; sequence_positions(lod=x.0) -> i64[(0, 1), (), (0)]")
      .infer(one_for_each_item)
      .kernel(i64, positions_kernel)
      .trait(portable("index_map.h", "positions_kernel(k)"));
}

OpSchema mirror_op() {
  return index_map("sequence_mirror", "For each item, the number of the one as far from the other end of its sequence.",
                   "x = [(1, 2), (), (3)]; sequence_mirror(lod=x.0) -> i64[(1, 0), (), (2)]")
      .infer(one_for_each_item)
      .kernel(i64, mirror_kernel)
      .trait(portable("index_map.h", "mirror_kernel(k)"));
}

OpSchema edges_op() {
  return index_map("sequence_edges", "For each sequence, the number of its first or last item; -1 if it is empty.",
                   "x = [(1, 2), (), (3)]; sequence_edges(lod=x.0, last=true) -> i64[1, -1, 2]")
      .attr("last", false)
      .infer(one_for_each_sequence)
      .kernel(i64, edges_kernel)
      .trait(portable("index_map.h", "edges_kernel(k)"));
}

OpSchema windows_op() {
  return index_map(
             "sequence_windows", "For each item, the numbers of `length` neighbours; -1 outside its sequence.",
             "x = [(1, 2), (3)]; sequence_windows(lod=x.0, start=-1, length=2) -> i64[([-1, 0], [0, 1]), ([-1, 2])]")
      .required_attr("start", AttrKind::integer, "Where the first neighbour is, relative to the item.")
      .required_attr("length", AttrKind::integer)
      .attr("padded", false, "In place of -1, number `sequence_conv`'s padding rows as if they followed the items.")
      .infer([](InferShapeContext& context) {
        constexpr int64_t farthest = 1 << 30;
        const int64_t start = context.attr<int64_t>("start");
        const int64_t length = context.attr<int64_t>("length");
        require(length > 0 && length < farthest && start > -farthest && start < farthest,
                "a window cannot have the length {} and the start {}", length, start);
        context.set_output("Out", {i64, {level_of(context).items(), length}, context.attr<LoD>("lod")});
      })
      .lower([](Lowering& lowering) {
        lowering.levels = {level_of(lowering)};
        lowering.params = NeighbourParams{lowering.attr<int64_t>("start"), lowering.attr<int64_t>("length"),
                                          lowering.attr<bool>("padded")};
      })
      .kernel(i64, windows_kernel)
      .trait(portable<NeighbourParams>("index_map.h", "windows_kernel(k)"));
}

Level counts_of(const OpAttributes& op) {
  require(op.attr<LoD>("counts").size() == 1, "counts must be one level");
  return op.attr<LoD>("counts").front();
}

OpSchema repeats_op() {
  return index_map(
             "sequence_repeats", "The items of each sequence, as a new sequence for each time that it is repeated.",
             "x = [(1, 2), (3)]; y = [(0, 0), (0)]; sequence_repeats(lod=x.0, counts=y.0) -> i64[(0, 1), (0, 1), (2)]")
      .required_attr("counts", AttrKind::lod, "A level whose lengths say how often.")
      .infer([](InferShapeContext& context) {
        const Level level = level_of(context);
        const Level counts = counts_of(context);
        context.require_equal(level.groups(), counts.groups(), "the numbers of sequences and of counts");
        const Level copies =
            context.derived_level("repeat", {level, counts}, counts.items(), level.items() * counts.items());
        context.set_output("Out", {i64, {copies.items()}, {copies}});
      })
      .lower([](Lowering& lowering) { lowering.levels = {level_of(lowering), counts_of(lowering)}; })
      .measure(measure_repeats)
      .kernel(i64, repeats_kernel)
      .trait(portable("index_map.h", "repeats_kernel(k)", "measure_repeats(k)")
                 .with(&Exportable::longest,
                       [](const OpView& op, const Exportable::Longest& longest) { return longest(level_of(op)); }));
}

}  // namespace

std::vector<OpSchema> index_map_ops() {
  return {lengths_op(), owners_op(), positions_op(), mirror_op(), edges_op(), windows_op(), repeats_op()};
}

Var sequence_lengths(const Builder& builder, const LoD& lod, Location where) {
  return builder.append_op("sequence_lengths", {}, {{"lod", lod}}, {}, where);
}

Var sequence_owners(const Builder& builder, const LoD& lod, Location where) {
  return builder.append_op("sequence_owners", {}, {{"lod", lod}}, {}, where);
}

Var sequence_edges(const Builder& builder, const LoD& lod, bool last, Location where) {
  return builder.append_op("sequence_edges", {}, {{"lod", lod}, {"last", last}}, {}, where);
}

Var sequence_windows(const Builder& builder, const LoD& lod, int64_t start, int64_t length, bool padded,
                     Location where) {
  return builder.append_op("sequence_windows", {},
                           {{"lod", lod}, {"start", start}, {"length", length}, {"padded", padded}}, {}, where);
}

}  // namespace lodc
