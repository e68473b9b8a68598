#include "lodc/operators/portable/pool.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

/// In the order of Pool, whose first four are Segment.
constexpr std::array pool_types{"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"};

Var segment_argmax(const Var& x, const LoD& lod) { return unary("segment_argmax", x, {{"lod", lod}}); }

void infer_segment_reduce(InferShapeContext& context) {
  const Type& x = context.input("X");
  const auto kind = context.choice<Segment>("pooltype");
  require(is_float(x.dtype) || kind == Segment::sum || kind == Segment::max, "integers cannot be averaged; cast them");
  require_representable(context.attr<double>("pad_value"), x.dtype);
  const bool indexed = context.has_input("Index");
  require(!indexed || (context.input("Index").rank() == 1 && kind != Segment::max),
          "Index must be a vector, and not for MAX");
  context.set_output("Out", pooled_type(context, (indexed ? context.input("Index") : x).dim(0)));
}

void segment_reduce_gradient(GradOpMaker& g) {
  const Var x = g.input("X");
  const auto& lod = g.attr<LoD>("lod");
  const auto kind = g.choice<Segment>("pooltype");
  Var d = g.output_grad("Out");
  if (kind == Segment::max) return g.set_input_grad("X", scatter_elements(d, segment_argmax(x, lod), x.dim(0)));
  const Var lengths = sequence_lengths(g.builder(), lod);
  if (kind == Segment::sqrt) d = square_root_divide(d, lengths);
  if (kind == Segment::average) d = elementwise_div(d, elementwise_max(cast(lengths, x.dtype()), scalar_like(x, 1)), 0);
  d = take_rows(d, sequence_owners(g.builder(), lod));
  g.set_input_grad("X", g.has_input("Index") ? scatter_rows(d, g.input("Index"), x.dim(0)) : d);
}

OpSchema segment_reduce_op() {
  OpSchema schema("segment_reduce", "What `sequence_pool` runs on: it pools rows by a level that they need not carry.");
  add_segment_attributes(schema, Segment::max)
      .example("x = [1, 10]; i = i64[(0, 1, 1), (0)]; segment_reduce(x, i, lod=i.0, pooltype=SUM) -> [21, 1]")
      .input("X", "", numbers)
      .input("Index", "Pool these rows of X, as `take_rows` would pick them.", {.types = {i64}, .optional = true})
      .output("Out")
      .never_fails()
      .infer(infer_segment_reduce)
      .cost([](const OpView& op, Cost& cost) {
        const Type read = op.input("X").with_rows(level_of(op).items());
        cost = {read.numel(), read.bytes() + op.output("Out").bytes()};
      })
      .gradient(segment_reduce_gradient)
      .trait(portable<SegmentParams>("pool.h", "segment_reduce_kernel(k, machine)"));
  return with_number_kernels(schema,
                             [](const KernelContext& k, const auto& machine) { segment_reduce_kernel(k, machine); });
}

OpSchema segment_argmax_op() {
  return with_number_kernels(
             OpSchema("segment_argmax",
                      "For each sequence and column, the row of X with the first maximum; -1 if there is none.")
                 .example("x = [(1, 5, 5), (), (2)]; segment_argmax(x, lod=x.0) -> i64[1, -1, 3]")
                 .input("X", "", numbers)
                 .output("Out")
                 .required_attr("lod", AttrKind::lod)
                 .no_gradient("Its result is an index.")
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   context.set_output("Out", pooled_type(context, context.input("X").dim(0)).with_dtype(i64));
                 })
                 .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel(); })
                 .lower([](Lowering& lowering) { lowering.levels = {level_of(lowering)}; }),
             [](const KernelContext& k, const auto& machine) { segment_argmax_kernel(k, machine); })
      .trait(portable("pool.h", "segment_argmax_kernel(k, machine)"));
}

void expand_sequence_pool(Expansion& e) {
  const Var x = e.input("X");
  const auto pool = e.choice<Pool>("pooltype");
  const double pad_value = e.attr<double>("pad_value");
  if (pool == Pool::first || pool == Pool::last) {
    return e.set_output("Out", take_rows(x, sequence_edges(e.builder(), x.lod(), pool == Pool::last), pad_value));
  }
  e.set_output("Out", segment_reduce(x, x.lod(), static_cast<Segment>(pool), pad_value));
  if (pool == Pool::max) e.set_output("MaxIndex", cast(segment_argmax(x, x.lod()), i32));
}

OpSchema sequence_pool_op() {
  return OpSchema("sequence_pool",
                  "One row for each innermost sequence. SQRT is the sum over the square root of the length.")
      .example("x = [((1), (2, 3)), ((4))]; sequence_pool(x, pooltype=SUM) -> [(1, 5), (4)]")
      .input("X", "With a LoD of any depth.")
      .output("Out", "Has X's LoD without its innermost level.")
      .output("MaxIndex",
              "For MAX only: the row of X with the first maximum, which alone gets the gradient; -1 if empty.",
              {.optional = true})
      .choice("pooltype", {pool_types.begin(), pool_types.end()})
      .attr("pad_value", 0.0, "What an empty sequence gives.")
      .expand(expand_sequence_pool);
}

OpSchema square_root_divide_op() {
  return with_float_kernels(
             OpSchema("square_root_divide", "Row i of X times 1 / sqrt(Scale[i]).")
                 .example("x = [[8], [5]]; s = i32[16, 0]; square_root_divide(x, s) -> [[2], [5]]")
                 .input("X", "", floats)
                 .input("Scale",
                        "One entry for each row. 0 leaves the row as it is, and a negative entry fails the run.",
                        {.types = {f32, i32, i64}, .differentiable = false})
                 .output("Out", "Has X's LoD.")
                 .in_place("X", "Out")
                 .infer([](InferShapeContext& context) {
                   require_column(context.input("Scale"), "Scale");
                   context.require_equal(context.input("X").dim(0), context.input("Scale").dim(0),
                                         "the rows of X and Scale");
                   same_type(context);
                 })
                 .gradient([](GradOpMaker& g) {
                   g.set_input_grad("X", square_root_divide(g.output_grad("Out"), g.input("Scale")));
                 }),
             [](const KernelContext& k, const auto& machine) { square_root_divide_kernel(k, machine); })
      .trait(portable("pool.h", "square_root_divide_kernel(k, machine)"));
}

}  // namespace

Type pooled_type(InferShapeContext& context, Dim items) {
  const Level level = level_of(context);
  context.require_equal(items, level.items(), "the rows and the items of the level");
  return context.input("X").with_rows(level.groups(), outer_levels(context.attr<LoD>("lod")));
}

OpSchema& add_segment_attributes(OpSchema& schema, Segment last) {
  return schema
      .required_attr("lod", AttrKind::lod, "It pools by the innermost of these levels, and Out has the others.")
      .choice("pooltype", {pool_types.begin(), pool_types.begin() + std::to_underlying(last) + 1})
      .attr("pad_value", 0.0)
      .lower([](Lowering& lowering) {
        lowering.levels = {level_of(lowering)};
        lowering.params = SegmentParams{lowering.choice<Segment>("pooltype"), lowering.attr<double>("pad_value")};
      });
}

std::vector<OpSchema> pool_ops() {
  return {sequence_pool_op(), square_root_divide_op(), segment_reduce_op(), segment_argmax_op()};
}

Var sequence_pool(const Arg& x, Pool pool, double pad_value) {
  return unary("sequence_pool", x, {{"pooltype", pool_types.at(static_cast<size_t>(pool))}, {"pad_value", pad_value}});
}

Var square_root_divide(const Arg& x, const Var& scale) {
  return append_op("square_root_divide", {{"X", x}, {"Scale", scale}}, {}, x.where);
}

Var segment_reduce(const Arg& x, const LoD& lod, Segment kind, double pad_value, const Var& index) {
  return append_op("segment_reduce", {{"X", x}, {"Index", index}},
                   {{"lod", lod}, {"pooltype", pool_types.at(static_cast<size_t>(kind))}, {"pad_value", pad_value}},
                   x.where);
}

}  // namespace lodc
