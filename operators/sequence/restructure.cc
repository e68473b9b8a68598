#include "lodc/operators/sequence/restructure.h"

#include "lodc/operators/portable/restructure.h"
#include "lodc/operators/sequence/levels.h"
#include "lodc/operators/sequence/support.h"

namespace lodc {
namespace {

void require_as_many_sequences(InferShapeContext& context, const LoD& parts) {
  for (const Level part : parts) {
    context.require_equal(parts.front().groups(), part.groups(), "the numbers of sequences of the inputs");
  }
}

void infer_sequence_concat(InferShapeContext& context) {
  const Type& first = context.input("X");
  LoD parts;
  Dim rows = 0;
  for (const Type& part : context.inputs("X")) {
    context.require_same_dtype(first, part);
    context.require_same_lod(levels_around(first), levels_around(part), "the sequences of the inputs");
    context.require_same_shape(first.with_rows(0).shape, part.with_rows(0).shape, "the inputs");
    parts.push_back(part.level());
    rows = rows + part.level().items();
  }
  require_as_many_sequences(context, parts);
  const Level joined = context.derived_level("joined", parts, parts.front().groups(), rows, true);
  context.set_output("Out", regrouped(first, levels_around(first), joined));
}

void sequence_concat_gradient(GradOpMaker& g) {
  LoD parts;
  for (const Var& x : g.inputs("X")) parts.push_back(x.type().level());
  const std::vector<Var> places = g.builder().append_op("sequence_joined_places", {}, {{"parts", parts}}).all();
  for (size_t k = 0; k < places.size(); ++k) g.set_input_grad("X", take_rows(g.output_grad("Out"), places[k]), k);
}

OpSchema sequence_concat_op() {
  return OpSchema("sequence_concat", "Innermost sequence i of Out is sequence i of each input in turn.")
      .example("a = [(1), (2)]; b = [(3, 4), ()]; sequence_concat(a, b) -> [(1, 3, 4), (2)]")
      .input("X", "They need as many sequences, grouped alike, and rows of one shape.", {.list = true})
      .output("Out")
      .never_fails()
      .infer(infer_sequence_concat)
      .gradient(sequence_concat_gradient)
      .measure(measure_sequence_concat)
      .kernel(any_type, sequence_concat_kernel)
      .trait(portable("restructure.h", "sequence_concat_kernel(k)", "measure_sequence_concat(k)"));
}

OpSchema joined_places_op() {
  return OpSchema("sequence_joined_places", "For each item of each level, the row that `sequence_concat` puts it in.")
      .example(
          "a = [(1), (2)]; b = [(3, 4), ()]; sequence_joined_places(parts=(a.0, b.0)) -> i64[(0), (3)], "
          "i64[(1, 2), ()]")
      .output("Out", "One for each level.", {.list = true})
      .required_attr("parts", AttrKind::lod, "The innermost level of each input.")
      .no_gradient("It has no input.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        require_as_many_sequences(context, context.attr<LoD>("parts"));
        for (const Level part : context.attr<LoD>("parts")) context.set_output("Out", {i64, {part.items()}, {part}});
      })
      .kernel(i64, joined_places_kernel)
      .trait(portable("restructure.h", "joined_places_kernel(k)"));
}

OpSchema sequence_reverse_op() {
  return OpSchema("sequence_reverse", "Reverses the rows of each innermost sequence.")
      .example("x = [(1, 2, 3), (4)]; sequence_reverse(x) -> [(3, 2, 1), (4)]")
      .input("X")
      .output("Y")
      .expand([](Expansion& e) {
        const Var x = e.input("X");
        e.set_output("Y", take_rows(x, e.builder().append_op("sequence_mirror", {}, {{"lod", x.lod()}})));
      })
      // A gather takes one pass, where the expansion's gradient would clear and then add.
      .gradient([](GradOpMaker& g) { g.set_input_grad("X", sequence_reverse(g.output_grad("Y"))); });
}

OpSchema sequence_enumerate_op() {
  return OpSchema("sequence_enumerate", "For each id, it and those that follow it in its innermost sequence.")
      .example("x = i64[(1, 2), (3)]; sequence_enumerate(x, win_size=2) -> i64[([1, 2], [2, 0]), ([3, 0])]")
      .input("X", "[rows] or [rows, 1].", integers)
      .output("Out", "[rows, win_size], with X's LoD.")
      .required_attr("win_size", AttrKind::integer)
      .attr("pad_value", 0, "What is read past the end of a sequence.")
      .expand([](Expansion& e) {
        const Var ids = column(e, "X");
        const auto pad_value = static_cast<double>(e.attr<int64_t>("pad_value"));
        require(std::abs(pad_value) < 0x1p53, "pad_value must be below 2^53 in size");
        const Var windows = sequence_windows(e.builder(), ids.lod(), 0, e.attr<int64_t>("win_size"));
        e.set_output("Out", take_rows(ids, windows, pad_value));
      });
}

void infer_sequence_scatter(InferShapeContext& context) {
  const Type& x = context.input("X");
  const Type& ids = context.input("Ids");
  require_column(ids, "Ids");
  require_column(context.input("Updates"), "Updates");
  context.require_same_dtype(x, context.input("Updates"));
  context.require_equal(x.dim(0), ids.level().groups(), "the rows of X and the sequences of Ids");
  context.require_same_lod(ids.lod, context.input("Updates").lod, "Ids and Updates");
  context.require_equal(ids.dim(0), context.input("Updates").dim(0), "the rows of Ids and Updates");
  context.set_output("Out", {x.dtype, x.shape});
}

void sequence_scatter_gradient(GradOpMaker& g) {
  const Var d = g.output_grad("Out");
  const Var ids = view(g.input("Ids"), {g.input("Ids").dim(0)}, g.input("Ids").lod());
  const Var places =
      sequence_owners(g.builder(), ids.lod()) * extent(g.builder(), d.type().numel(1, d.rank())) + cast(ids, i64);
  g.set_input_grad("X", view_as(d, g.input("X").type()));
  g.set_input_grad("Updates", view_as(take_rows(view(d, {d.type().numel()}), places), g.input("Updates").type()));
}

OpSchema sequence_scatter_op() {
  return with_number_kernels(
             OpSchema("sequence_scatter", "Adds the updates of innermost sequence i into row i of X.")
                 .example("x = [[0, 0], [1, 1]]; i = i64[(1, 1), (0)]; u = [(2, 3), (4)]; sequence_scatter(x, i, u) -> "
                          "[[0, 5], [5, 1]]")
                 .input("X", "A row for each sequence.", numbers)
                 .input("Ids", "[rows] or [rows, 1]: flat positions in a row. The run fails if one is outside it.",
                        integers)
                 .input("Updates", "One number for each id, grouped alike.", numbers)
                 .output("Out", "Has X's shape, and no LoD.")
                 .infer(infer_sequence_scatter)
                 .gradient(sequence_scatter_gradient),
             [](const KernelContext& k, const auto& machine) { sequence_scatter_kernel(k, machine); })
      .trait(portable("restructure.h", "sequence_scatter_kernel(k, machine)"));
}

void expand_row_conv(Expansion& e) {
  const Var x = e.input("X");
  const Var filter = e.input("Filter");
  require(x.rank() == (x.lod().empty() ? 3 : 2), "X must be [rows, D] with a LoD, or [sequences, steps, D] with none");
  require(filter.rank() == 2, "Filter must be a matrix");
  e.require_equal(x.dim(-1), filter.dim(1), "the widths of X and Filter");
  const LoD lod = x.lod().empty() ? LoD{even_level(e.builder(), x.dim(0), x.dim(1))} : x.lod();
  const Var rows = view(x, {lod.back().items(), x.dim(-1)});
  const Var ahead = take_rows(rows, sequence_windows(e.builder(), lod, 0, filter.dim(0).value()));
  e.set_output("Out", view_as(reduce_sum(ahead * filter, {1}), x.type()));
}

OpSchema row_conv_op() {
  return OpSchema("row_conv", "Out[t] is the sum of Filter[w] * X[t + w], as far as the innermost sequence goes.")
      .example("x = [([1], [2]), ([3])]; f = [[1], [10]]; row_conv(x, f) -> [([21], [2]), ([3])]")
      .input("X", "[rows, D] with a LoD, or [sequences, steps, D] with none.", floats)
      .input("Filter", "[K, D].", floats)
      .output("Out", "Has X's shape and LoD.")
      .expand(expand_row_conv);
}

}  // namespace

std::vector<OpSchema> restructure_ops() {
  std::vector<OpSchema> ops{sequence_concat_op(),  sequence_reverse_op(), sequence_enumerate_op(),
                            sequence_scatter_op(), row_conv_op(),         joined_places_op()};
  std::ranges::move(selection_ops(), std::back_inserter(ops));
  return ops;
}

Var sequence_concat(const std::vector<Var>& xs, Location where) {
  return append_op("sequence_concat", {{"X", xs}}, {}, where);
}

Var sequence_reverse(const Arg& x) { return unary("sequence_reverse", x); }

Var sequence_enumerate(const Arg& ids, int64_t win_size, int64_t pad_value) {
  return unary("sequence_enumerate", ids, {{"win_size", win_size}, {"pad_value", pad_value}});
}

Var sequence_scatter(const Arg& x, const Var& ids, const Var& updates) {
  return append_op("sequence_scatter", {{"X", x}, {"Ids", ids}, {"Updates", updates}}, {}, x.where);
}

Var row_conv(const Arg& x, const Var& filter) {
  return append_op("row_conv", {{"X", x}, {"Filter", filter}}, {}, x.where);
}

}  // namespace lodc
