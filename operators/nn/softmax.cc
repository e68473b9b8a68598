#include <numeric>

#include "lodc/operators/kernels/softmax.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

/// An exponential costs about this many additions.
constexpr int64_t softmax_work = 8;

void softmax_cost(const OpView& op, Cost& cost) { cost.operations = op.input("X").numel() * 5; }

/// Going down columns leaves most lanes idle if there are only a few.
bool too_narrow(Dim columns) { return columns.is_constant() && columns.value() > 1 && columns.value() < 8; }

struct SoftmaxParams {
  int axis;
  bool logarithm;
};

template <class T>
void softmax_kernel(const KernelContext& k, const Machine<T>& machine) {
  const SoftmaxParams p = k.params<SoftmaxParams>();
  const auto& loops = kernels::softmax_kernels<T>(machine.device == Device::cpu);
  const Operand x = k.input(0);
  if (x.numel() == 0) return;
  const int64_t count = x.dim(p.axis);
  const int64_t inner = x.numel(p.axis + 1, x.rank());
  const T* in = x.data<T>();
  T* out = k.output(0).data<T>();
  constexpr int64_t block = 64;
  const int64_t blocks = (inner + block - 1) / block;
  machine.parallel_for(x.numel(0, p.axis) * blocks, x.numel() * softmax_work, [&](int64_t begin, int64_t end) {
    if (inner == 1) return loops.runs(in, {nullptr, count}, begin, end, p.logarithm, out);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % blocks * block;
      const int64_t first = task / blocks * count * inner + column;
      loops.columns({in + first, count, std::min(block, inner - column), inner}, p.logarithm, out + first);
    }
  });
}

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
      .lower([logarithm](Lowering& lowering) {
        lowering.params = SoftmaxParams{axis_of(lowering), logarithm};
      });
  return with_float_kernels(schema, [](const KernelContext& k, const auto& machine) { softmax_kernel(k, machine); });
}

/// The sum over each sequence, repeated for each of the sequence's rows.
Var spread_sums(const Var& x) {
  return take_rows(segment_reduce(x, x.lod(), Segment::sum), sequence_owners(Builder(x), x.lod()));
}

template <class T>
void sequence_softmax_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto& loops = kernels::softmax_kernels<T>(machine.device == Device::cpu);
  const auto offsets = k.input(0).offsets();
  const int64_t width = k.input(0).width();
  const T* in = k.input(0).data<T>();
  T* out = k.output(0).data<T>();
  // A thread takes the sequences that start in its share of the rows.
  const auto first_from = [&](int64_t row) { return std::ranges::lower_bound(offsets, row) - offsets.begin(); };
  machine.parallel_for(offsets.back(), offsets.back() * width * softmax_work, [&](int64_t begin, int64_t end) {
    if (width == 1) return loops.runs(in, {offsets.data(), 0}, first_from(begin), first_from(end), false, out);
    for (int64_t s = first_from(begin), last = first_from(end); s < last; ++s) {
      const int64_t first = offsets[s] * width;
      loops.columns({in + first, offsets[s + 1] - offsets[s], width, width}, false, out + first);
    }
  });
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
      [](const KernelContext& k, const auto& machine) { sequence_softmax_kernel(k, machine); });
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
