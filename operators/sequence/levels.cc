#include "lodc/operators/sequence/levels.h"

#include <numeric>

#include "lodc/framework/base/names.h"
#include "lodc/operators/portable/levels.h"
#include "lodc/operators/sequence/support.h"

namespace lodc {
namespace {

/// An op whose only work is to measure a level. Its rows are empty, so that it takes no memory.
OpSchema level_maker(const char* type, const char* summary, const char* example) {
  return OpSchema(type, summary)
      .example(example)
      .output("Out", "Rows of no elements, grouped by the level.")
      .no_gradient("Its result has no elements.")
      .never_fails()
      .cost([](const OpView& op, Cost& cost) {
        const Dim offsets = op.output("Out").level().groups() + 1;
        cost = {offsets, offsets * size_of(i64)};
      })
      .kernel(i64, [](const KernelContext&) {});
}

void set_level(InferShapeContext& context, Level level) {
  context.set_output("Out", {i64, {level.items(), 0}, {level}});
}

Level make_level(const Builder& builder, std::string_view type, const Attributes& attributes) {
  return builder.append_op(type, {}, attributes).type().level();
}

/// A recipe that is the same for equal `arguments`, and short whatever they are.
std::string recipe(std::string_view stem, const std::string& arguments) {
  return fmt::format("{}_{:012x}", stem, stable_hash(arguments) >> 16);
}

OpSchema fixed_level_op() {
  return level_maker("fixed_level", "A level whose offsets are the same in every batch.",
                     "fixed_level(offsets=[0, 1, 3]) -> i64[([]), ([], [])]")
      .required_attr("offsets", AttrKind::integers)
      .infer([](InferShapeContext& context) {
        const auto& offsets = context.attr<Ints>("offsets");
        check_offsets(offsets, offsets.empty() ? 0 : offsets.back());
        set_level(context, context.derived_level(recipe("fixed", fmt::format("{}", offsets)), {}, offsets.size() - 1,
                                                 offsets.back(), true));
      })
      .measure(measure_fixed_level)
      .trait(portable("levels.h", "", "measure_fixed_level(k)"));
}

OpSchema given_level_op() {
  return level_maker("given_level", "A level whose offsets are the values of a tensor.",
                     "o = i64[0, 1, 3]; given_level(o, items=3) -> i64[([]), ([], [])]")
      .input("Offsets", "The run fails unless they start at 0, never decrease and end at `items`.", indices)
      .required_attr("items", AttrKind::dim)
      .site()
      .infer([](InferShapeContext& context) {
        const Dim count = context.input("Offsets").numel();
        context.require_at_most(1, count, "the one offset of a level with no sequences");
        set_level(context, context.fresh_level("given", count - 1, context.attr<Dim>("items")));
      })
      .lower([](Lowering& lowering) { lowering.sizes = {lowering.attr<Dim>("items")}; })
      .measure(measure_given_level)
      .trait(portable("levels.h", "", "measure_given_level(k)"));
}

OpSchema even_level_op() {
  return level_maker("even_level", "A level whose sequences all have one length.",
                     "even_level(groups=2, length=1) -> i64[([]), ([])]")
      .required_attr("groups", AttrKind::dim)
      .required_attr("length", AttrKind::dim)
      .infer([](InferShapeContext& context) {
        const Dim groups = context.attr<Dim>("groups");
        const Dim length = context.attr<Dim>("length");
        check_limits({i64, {groups, length}});
        set_level(context, context.derived_level(recipe("even", fmt::format("{};{}", groups, length)), {}, groups,
                                                 groups * length, true));
      })
      .lower([](Lowering& lowering) { lowering.sizes = {lowering.attr<Dim>("length")}; })
      .measure(measure_even_level)
      .trait(portable("levels.h", "", "measure_even_level(k)")
                 .with(&Exportable::longest,
                       [](const OpView& op, const Exportable::Longest&) { return op.attr<Dim>("length"); }));
}

OpSchema merged_level_op() {
  return level_maker("merged_level", "A level that deals the items of `inner` straight into the sequences of `outer`.",
                     "x = [((1), (2)), ((3))]; merged_level(outer=x.0, inner=x.1) -> i64[([], []), ([])]")
      .required_attr("outer", AttrKind::lod)
      .required_attr("inner", AttrKind::lod)
      .infer([](InferShapeContext& context) {
        const auto& outer = context.attr<LoD>("outer");
        const auto& inner = context.attr<LoD>("inner");
        require(outer.size() == 1 && inner.size() == 1, "outer and inner must each be one level");
        context.require_equal(outer[0].items(), inner[0].groups(), "the items of outer and the sequences of inner");
        set_level(context,
                  context.derived_level("merged", {outer[0], inner[0]}, outer[0].groups(), inner[0].items(), true));
      })
      .lower([](Lowering& lowering) {
        lowering.levels = {lowering.attr<LoD>("outer")[0], lowering.attr<LoD>("inner")[0]};
      })
      .measure(measure_merged_level)
      .trait(portable("levels.h", "", "measure_merged_level(k)")
                 .with(&Exportable::longest, [](const OpView& op, const Exportable::Longest& longest) {
                   return longest(op.attr<LoD>("outer")[0]) * longest(op.attr<LoD>("inner")[0]);
                 }));
}

OpSchema scaled_level_op() {
  return level_maker("scaled_level", "A level whose lengths are those of another, times `from` over `to`.",
                     "x = [(1, 2), ()]; scaled_level(lod=x.0, from=1, to=2) -> i64[([]), ()]")
      .required_attr("lod", AttrKind::lod, "The innermost of these levels is scaled.")
      .required_attr("from", AttrKind::integer, "The elements in a row before.")
      .required_attr("to", AttrKind::integer, "The elements in a row after. The run fails if a row is left part full.")
      .infer([](InferShapeContext& context) {
        const Level level = level_of(context);
        const int64_t from = context.attr<int64_t>("from");
        const int64_t to = context.attr<int64_t>("to");
        require(from >= 0 && to > 0, "rows of {} elements cannot become rows of {}", from, to);
        const int64_t common = std::gcd(from, to);
        set_level(context,
                  context.derived_level(fmt::format("times{}over{}", from / common, to / common), {level},
                                        level.groups(), level.items() * (from / common) / (to / common), true));
      })
      .lower([](Lowering& lowering) { lowering.levels = {level_of(lowering)}; })
      .measure(measure_scaled_level)
      .trait(portable("levels.h", "", "measure_scaled_level(k)"));
}

Level level_to_reset(const Expansion& e) {
  const Var y = e.input("Y");
  if (!y) {
    require(!e.attr<Ints>("target_lod").empty(), "give either Y or target_lod");
    return make_level(e.builder(), "fixed_level", {{"offsets", e.attr<Ints>("target_lod")}});
  }
  require(is_integer(y.dtype()), "Y must have a LoD, or hold offsets as integers");
  const Attributes attributes{{"items", e.input("X").dim(0)}, {"site", e.attr<int64_t>("site")}};
  return append_op("given_level", {{"Offsets", cast(y, i64)}}, attributes).type().level();
}

void expand_lod_reset(Expansion& e) {
  const Var x = e.input("X");
  LoD lod = e.has_input("Y") ? e.input("Y").lod() : LoD{};
  if (lod.empty()) {
    if (e.attr<bool>("append")) lod = x.lod();
    lod.push_back(level_to_reset(e));
  }
  e.require_equal(x.dim(0), lod.back().items(), "the rows of X and the last offset");
  e.set_output("Out", view_as(x, x.type().with_rows(lod.back().items(), lod)));
}

OpSchema lod_reset_op() {
  return OpSchema("lod_reset", "The rows of X under another LoD.")
      .example("x = [1, 2, 3]; lod_reset(x, target_lod=[0, 1, 3]) -> [(1), (2, 3)]")
      .input("X")
      .input("Y", "If it has a LoD, Out gets all its levels. Otherwise its values are the offsets of one level.",
             {.optional = true, .differentiable = false})
      .output("Out")
      .attr("target_lod", Ints{}, "The offsets, if there is no Y.")
      .attr("append", false, "Put the offsets under X's levels, not in their place. They must make a sequence a row.")
      .site()
      .expand(expand_lod_reset);
}

void expand_merge_levels(Expansion& e) {
  const Var x = e.input("X");
  const int first = level_index(x.type(), e.attr<int64_t>("first"));
  const int last = level_index(x.type(), e.attr<int64_t>("last"));
  require(first <= last, "the level {} is inside the level {}, so it cannot be the first", first, last);
  LoD lod = x.lod();
  for (int inner = first + 1; inner <= last; ++inner) {
    lod[first] = make_level(e.builder(), "merged_level", {{"outer", lod[first]}, {"inner", lod[inner]}});
  }
  lod.erase(lod.begin() + first + 1, lod.begin() + last + 1);
  e.set_output("Out", view(x, x.shape(), lod));
}

OpSchema merge_levels_op() {
  return OpSchema("merge_levels", "Makes one level of several. Follow it with `sequence_pool` to pool at any level.")
      .example("x = [((1), (2, 3)), ((4))]; merge_levels(x) -> [(1, 2, 3), (4)]")
      .input("X")
      .output("Out")
      .attr("first", 0, "The outermost level to merge, whose sequences stay.")
      .attr("last", -1, "The innermost level to merge, whose items stay.")
      .expand(expand_merge_levels);
}

void expand_sequence_reshape(Expansion& e) {
  const Var x = e.input("X");
  const LoD outer = levels_around(x.type());
  const int64_t from = x.type().numel(1, x.rank()).value();
  const int64_t to = e.attr<int64_t>("new_dim");
  require(to > 0, "new_dim must be positive, not {}", to);
  Level level = x.lod().back();
  if (from != to) level = make_level(e.builder(), "scaled_level", {{"lod", x.lod()}, {"from", from}, {"to", to}});
  e.set_output("Out", view_as(x, regrouped({x.dtype(), {0, to}}, outer, level)));
}

OpSchema sequence_reshape_op() {
  return OpSchema("sequence_reshape", "Cuts the elements of each innermost sequence into rows of another width.")
      .example("x = [([1], [2]), ([3], [4], [5], [6])]; sequence_reshape(x, new_dim=2) -> [([1, 2]), ([3, 4], [5, 6])]")
      .input("X")
      .output("Out", "[rows, new_dim].")
      .required_attr("new_dim", AttrKind::integer, "The run fails unless each sequence fills whole rows.")
      .expand(expand_sequence_reshape);
}

}  // namespace

std::vector<OpSchema> level_ops() {
  return {lod_reset_op(),   merge_levels_op(), sequence_reshape_op(), fixed_level_op(),
          given_level_op(), even_level_op(),   merged_level_op(),     scaled_level_op()};
}

Var lod_reset(const Arg& x, const Var& y, bool append) { return binary("lod_reset", x, y, {{"append", append}}); }

Var lod_reset(const Arg& x, const std::vector<int64_t>& offsets, bool append) {
  return unary("lod_reset", x, {{"target_lod", offsets}, {"append", append}});
}

Var merge_levels(const Arg& x, int first, int last) {
  return unary("merge_levels", x, {{"first", first}, {"last", last}});
}

Var sequence_reshape(const Arg& x, int64_t new_dim) { return unary("sequence_reshape", x, {{"new_dim", new_dim}}); }

Level even_level(const Builder& builder, Dim groups, Dim length, Location where) {
  return builder.append_op("even_level", {}, {{"groups", groups}, {"length", length}}, {}, where).type().level();
}

}  // namespace lodc
