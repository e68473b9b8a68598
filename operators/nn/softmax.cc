#include <numeric>

#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

/// An exponential costs about this many additions.
constexpr int64_t softmax_work = 8;

void softmax_cost(const OpView& op, Cost& cost) { cost.operations = op.input("X").numel() * 5; }

int axis_of(const OpView& op) { return op.input("X").axis(op.attr<int64_t>("axis")); }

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
        g.set_input_grad(
            "X", logarithm ? d - exp(out) * reduce_sum(d, {-1}, true) : out * (d - reduce_sum(d * out, {-1}, true)));
      })
      .expand(
          [](Expansion& e) {
            const Var x = e.input("X");
            const int axis = axis_of(e.view());
            const Var out = swap_with_last(unary(e.op().type(), swap_with_last(x, axis)), axis);
            e.set_output("Out", view(out, x.shape(), x.lod()));
          },
          [](const OpView& op) { return axis_of(op) != op.input("X").rank() - 1; })
      .lower([logarithm](Lowering& lowering) { lowering.params = logarithm; });
  return with_float_kernels(schema, []<class T>(const KernelContext& k, const Machine<T>& machine) {
    const Operand x = k.input(0);
    const int64_t width = x.dim(-1);
    const T* in = x.data<T>();
    T* out = k.output(0).data<T>();
    const bool log = k.params<bool>();
    machine.parallel_for(x.numel(0, x.rank() - 1), x.numel() * softmax_work, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) machine.rows.softmax(in + row * width, width, log, out + row * width);
    });
  });
}

/// A reduction over each sequence, repeated for each of the sequence's rows.
Var spread_over_rows(const Var& x, Segment kind) {
  return take_rows(segment_reduce(x, x.lod(), kind), sequence_owners(Builder(x), x.lod()));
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
            g.set_input_grad("X", g.output("Out") * (d - spread_over_rows(d * g.output("Out"), Segment::sum)));
          })
          .expand(
              [](Expansion& e) {
                const Var x = e.input("X");
                const Var powers = exp(x - spread_over_rows(stop_gradient(x), Segment::max));
                e.set_output("Out", powers / spread_over_rows(powers, Segment::sum));
              },
              [](const OpView& op) { return op.input("X").rank() > 1 && op.input("X").with_rows(1).numel() != 1; }),
      []<class T>(const KernelContext& k, const Machine<T>& machine) {
        const auto offsets = k.input(0).offsets();
        const T* in = k.input(0).data<T>();
        T* out = k.output(0).data<T>();
        for_each_sequence(machine, offsets, offsets.back() * softmax_work, [&](int64_t s) {
          machine.rows.softmax(in + offsets[s], offsets[s + 1] - offsets[s], false, out + offsets[s]);
        });
      });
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
