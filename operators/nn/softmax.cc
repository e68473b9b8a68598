#include <numeric>

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/softmax.h"

namespace lodc {
namespace {

void softmax_cost(const OpView& op, Cost& cost) { cost.operations = op.input("X").numel() * 5; }

/// Going down columns leaves most lanes idle if there are only a few.
bool too_narrow(Dim columns) { return columns.is_constant() && columns.value() > 1 && columns.value() < 8; }

OpSchema row_softmax_op(OpSchema schema, bool logarithm) {
  schema.input("X", "", floats)
      .output("Out")
      .attr("axis", -1)
      .in_place("X", "Out")
      .never_fails()
      .infer(same_type)
      .cost(softmax_cost)
      .gradient([logarithm](GradOpMaker& g) {
        const Var out = g.output("Out");
        const Var d = g.output_grad("Out");
        const Var total = reduce_sum(logarithm ? d : d * out, {axis_of(g.view())}, true);
        g.set_input_grad("X", logarithm ? d - exp(out) * total : out * (d - total));
      })
      .expand(
          [](Expansion& e) {
            const Var x = e.input("X");
            const int axis = axis_of(e.view());
            const Var out = swap_with_last(unary(e.op().type(), swap_with_last(x, axis)), axis);
            e.set_output("Out", view(out, x.shape(), x.lod()));
          },
          [](const OpView& op) { return too_narrow(op.input("X").numel(axis_of(op) + 1, op.input("X").rank())); })
      .lower([logarithm](Lowering& lowering) { lowering.params = SoftmaxParams{axis_of(lowering), logarithm}; });
  return with_float_kernels(schema, [](const KernelContext& k, const auto& machine) { softmax_kernel(k, machine); })
      .trait(portable<SoftmaxParams>("softmax.h", "softmax_kernel(k, machine)"));
}

/// The sum over each sequence, repeated for each of the sequence's rows.
Var spread_sums(const Var& x) {
  return take_rows(segment_reduce(x, x.lod(), Segment::sum), sequence_owners(Builder(x), x.lod()));
}

OpSchema sequence_softmax_op() {
  return with_float_kernels(
             OpSchema("sequence_softmax", "Softmax over the rows of each innermost sequence, for each column apart.")
                 .example("x = [(1000, 1000), (), (5)]; sequence_softmax(x) -> [(0.5, 0.5), (), (1)]")
                 .input("X", "", floats)
                 .output("Out")
                 .in_place("X", "Out")
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   context.input("X").level();
                   same_type(context);
                 })
                 .cost(softmax_cost)
                 .gradient([](GradOpMaker& g) {
                   const Var d = g.output_grad("Out");
                   g.set_input_grad("X", g.output("Out") * (d - spread_sums(d * g.output("Out"))));
                 }),
             [](const KernelContext& k, const auto& machine) { sequence_softmax_kernel(k, machine); })
      .trait(portable("softmax.h", "sequence_softmax_kernel(k, machine)"));
}

}  // namespace

std::vector<OpSchema> softmax_ops() {
  return {
      row_softmax_op(OpSchema("softmax", "exp(X) over its sum along an axis, without overflow.")
                         .example("x = [[0, 0], [1000, 0]]; softmax(x) -> [[0.5, 0.5], [1, 0]]")
                         .onnx("Softmax"),
                     false),
      row_softmax_op(OpSchema("log_softmax", "The logarithm of softmax, without overflow or underflow.")
                         .example("x = [[0, 0], [1000, 0]]; log_softmax(x) -> [[-0.693147, -0.693147], [0, -1000]]")
                         .onnx("LogSoftmax"),
                     true),
      sequence_softmax_op(),
  };
}

Var softmax(const Arg& x, int axis) { return unary("softmax", x, {{"axis", axis}}); }

Var log_softmax(const Arg& x, int axis) { return unary("log_softmax", x, {{"axis", axis}}); }

Var sequence_softmax(const Arg& x) { return unary("sequence_softmax", x); }

Var swap_with_last(const Arg& x, int axis) {
  const int first = x.type().axis(axis);
  if (first == x.rank() - 1) return x;
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[first], axes.back());
  return transpose(x, axes);
}

}  // namespace lodc
