#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/broadcast_gradient.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {
namespace {

/// Given x, y, the result and its gradient.
using Partial = Var (*)(const Var& x, const Var& y, const Var& out, const Var& d);

struct BinaryOp {
  const char* type;
  const char* summary;
  const char* onnx;
  const char* example;
  Opcode opcode;
  SlotOptions slots;
  Partial dx;
  Partial dy;
};

OpSchema binary_op(const BinaryOp& op) {
  return pointwise(
      OpSchema(op.type, op.summary)
          .example(op.example)
          .onnx(op.onnx)
          .input("X", "", op.slots)
          .input("Y", "Of X's type. Dimensions that are a literal 1, on either side, broadcast.", op.slots)
          .output("Out", "Has the LoD of the operands that span its rows; if both do, they must be grouped alike.")
          .attr("axis", -1, "Where the operand of lower rank lines up with the other; -1 is at the end.")
          .in_place("X", "Out")
          .in_place("Y", "Out")
          .infer([](InferShapeContext& context) {
            context.require_same_dtype(context.input("X"), context.input("Y"));
            context.set_output("Out", broadcast_type(context, context.input("X").dtype));
          })
          .gradient([op](GradOpMaker& g) {
            const Var x = aligned_input(g, "X");
            const Var y = aligned_input(g, "Y");
            if (g.wants("X")) set_broadcast_grad(g, "X", op.dx(x, y, g.output("Out"), g.output_grad("Out")));
            if (g.wants("Y")) set_broadcast_grad(g, "Y", op.dy(x, y, g.output("Out"), g.output_grad("Out")));
          }),
      [opcode = op.opcode](const FormulaContext& in) { return in[0].apply(opcode, in[1]); });
}

std::vector<OpSchema> binary_ops() {
  using V = const Var&;
  const Partial same = [](V, V, V, V d) { return d; };
  const std::vector<BinaryOp> table{
      {"elementwise_add", "X + Y.", "Add",
       "x = [([1, 2]), ([3, 4])]; y = [10, 20]; elementwise_add(x, y) -> [([11, 22]), ([13, 24])]", Opcode::add,
       numbers, same, same},
      {"elementwise_sub", "X - Y.", "Sub",
       "x = [(5, 6), (7)]; y = [(1, 2), (3)]; elementwise_sub(x, y) -> [(4, 4), (4)]", Opcode::sub, numbers, same,
       [](V, V, V, V d) { return -d; }},
      {"elementwise_mul", "X * Y.", "Mul",
       "x = [[1, 2], [3, 4]]; y = [10, 20]; elementwise_mul(x, y, axis=0) -> [[10, 20], [60, 80]]", Opcode::mul,
       numbers, [](V, V y, V, V d) { return d * y; }, [](V x, V, V, V d) { return d * x; }},
      {"elementwise_div", "X / Y.", "Div", "x = [1, 6]; y = [2, 3]; elementwise_div(x, y) -> [0.5, 2]", Opcode::div,
       floats, [](V, V y, V, V d) { return d / y; }, [](V, V y, V out, V d) { return -(d / y) * out; }},
      {"elementwise_max", "The larger of X and Y, or NaN if either is. On a tie, the gradient goes to Y.", "Max",
       "x = [1, 6]; y = [2, 3]; elementwise_max(x, y) -> [2, 6]", Opcode::max, numbers,
       [](V x, V y, V, V d) { return where(x > y, d, 0); }, [](V x, V y, V, V d) { return where(x > y, 0, d); }},
      {"elementwise_min", "The smaller of X and Y, or NaN if either is. On a tie, the gradient goes to Y.", "Min",
       "x = [1, 6]; y = [2, 3]; elementwise_min(x, y) -> [1, 3]", Opcode::min, numbers,
       [](V x, V y, V, V d) { return where(x < y, d, 0); }, [](V x, V y, V, V d) { return where(x < y, 0, d); }},
      {"elementwise_pow", "X to the power Y.", "Pow", "x = [2, 9]; y = [3, 0.5]; elementwise_pow(x, y) -> [8, 3]",
       Opcode::pow, floats,
       // The two `where`s keep 0 to a power from giving 0 times infinity.
       [](V x, V y, V, V d) { return d * y * elementwise_pow(x, where(equal(y, 0), 1, y - 1)); },
       [](V x, V, V out, V d) { return d * out * log(where(equal(x, 0), 1, x)); }},
  };
  std::vector<OpSchema> schemas;
  std::ranges::transform(table, std::back_inserter(schemas), binary_op);
  return schemas;
}

OpSchema scale_op() {
  return pointwise(OpSchema("scale", "scale * X + bias.")
                       .example("x = [1, 2]; scale(x, scale=3, bias=1) -> [4, 7]")
                       .input("X", "If it holds integers, the two numbers must be whole.", numbers)
                       .output("Out")
                       .attr("scale", 1.0)
                       .attr("bias", 0.0)
                       .attr("bias_after_scale", true, "If false, the result is scale * (X + bias).")
                       .in_place("X", "Out")
                       .infer([](InferShapeContext& context) {
                         require_representable(context.attr<double>("scale"), context.input("X").dtype);
                         require_representable(context.attr<double>("bias"), context.input("X").dtype);
                         same_type(context);
                       })
                       .gradient([](GradOpMaker& g) {
                         g.set_input_grad("X", scale(g.output_grad("Out"), g.attr<double>("scale")));
                       }),
                   [](const FormulaContext& in) {
                     const double factor = in.attr<double>("scale");
                     const double bias = in.attr<double>("bias");
                     if (bias == 0) return in[0] * factor;
                     if (factor == 1) return in[0] + bias;
                     return in.attr<bool>("bias_after_scale") ? in[0] * factor + bias : (in[0] + bias) * factor;
                   });
}

constexpr size_t widest_sum = 32;

void sum_in_parts(Expansion& e) {
  const std::vector<Var> xs = e.inputs("X");
  // A chain, not a tree: the order of additions stays left to right, and few terms are live at once.
  Var total = xs.front();
  for (size_t next = 1; next < xs.size();) {
    std::vector<Var> part{total};
    while (part.size() < widest_sum && next < xs.size()) part.push_back(xs[next++]);
    total = sum(part);
  }
  e.set_output("Out", total);
}

OpSchema sum_op() {
  return pointwise(
      OpSchema("sum", "Adds tensors of one shape and type. To add up the elements of one tensor, see `reduce_sum`.")
          .example("a = [(1, 2), (3)]; b = [10, 20, 30]; sum(a, b) -> [(11, 22), (33)]")
          .onnx("Sum")
          .input("X", "Each may have a LoD or not. Their LoDs are never compared.",
                 {.types = number_types, .list = true})
          .output("Out", "Shares the LoD of the first input.")
          .in_place("X", "Out")
          .infer([](InferShapeContext& context) {
            const Type& first = context.input("X");
            for (const Type& other : context.inputs("X")) {
              context.require_same_dtype(first, other);
              context.require_same_shape(first.shape, other.shape, "the inputs");
            }
            context.set_output("Out", {first.dtype, first.shape});
            context.share_lod("X", "Out");
          })
          .gradient([](GradOpMaker& g) {
            for (size_t k = 0; k < g.op().input("X").size(); ++k) {
              if (g.wants("X", k)) g.set_input_grad("X", scale(g.output_grad("Out"), 1), k);
            }
          })
          .expand(sum_in_parts, [](const OpView& op) { return op.op().input("X").size() > widest_sum; }),
      [](const FormulaContext& in) {
        Term total = in[0];
        for (const Term& term : in.terms.subspan(1)) total = total + term;
        return total;
      });
}

Term first_input(const FormulaContext& in) { return in[0]; }

OpSchema assign_op() {
  return pointwise(OpSchema("assign", "A copy of X. Named after a parameter, it updates that parameter.")
                       .example("x = i64[(1), (2, 3)]; assign(x) -> i64[(1), (2, 3)]")
                       .onnx("Identity")
                       .input("X", "", {.types = storable_types})
                       .output("Out")
                       .in_place("X", "Out")
                       .infer(same_type)
                       .gradient([](GradOpMaker& g) { g.set_input_grad("X", g.output_grad("Out")); }),
                   first_input)
      .kernel(i8, [](const KernelContext& k) {
        std::ranges::copy(k.input(0).values<int8_t>(), k.output(0).data<int8_t>());
      });
}

void infer_broadcast_to(InferShapeContext& context) {
  const Type& x = context.input("X");
  Type out{x.dtype, context.attr<Shape>("shape")};
  require(x.rank() <= out.rank(), "cannot broadcast to the lower rank of {}", out);
  const int offset = broadcast_offset(context.op(), x, out.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] != 1) context.require_equal(x.shape[axis], out.shape[offset + axis], "X and the shape");
  }
  if (!x.lod.empty() && offset == 0 && x.dim(0) == out.dim(0)) out.lod = x.lod;
  context.set_output("Out", out);
}

OpSchema broadcast_to_op() {
  return pointwise(OpSchema("broadcast_to", "Repeats X along the axes that it lacks or has a literal 1 for.")
                       .example("x = [1, 2]; broadcast_to(x, shape=[2, 2], axis=0) -> [[1, 1], [2, 2]]")
                       .onnx("Expand")
                       .input("X")
                       .output("Out", "Keeps the LoD if it keeps the rows.")
                       .required_attr("shape", AttrKind::shape)
                       .attr("axis", -1, "Where X's first axis lines up with the shape; -1 puts its last at the end.")
                       .infer(infer_broadcast_to)
                       .gradient([](GradOpMaker& g) { set_broadcast_grad(g, "X", g.output_grad("Out")); }),
                   first_input);
}

}  // namespace

std::vector<OpSchema> arithmetic_ops() {
  std::vector<OpSchema> schemas = binary_ops();
  schemas.insert(schemas.end(), {scale_op(), sum_op(), assign_op(), broadcast_to_op()});
  return schemas;
}

Var elementwise_add(const Arg& x, const Var& y, int axis) { return binary("elementwise_add", x, y, {{"axis", axis}}); }
Var elementwise_sub(const Arg& x, const Var& y, int axis) { return binary("elementwise_sub", x, y, {{"axis", axis}}); }
Var elementwise_mul(const Arg& x, const Var& y, int axis) { return binary("elementwise_mul", x, y, {{"axis", axis}}); }
Var elementwise_div(const Arg& x, const Var& y, int axis) { return binary("elementwise_div", x, y, {{"axis", axis}}); }
Var elementwise_max(const Arg& x, const Var& y, int axis) { return binary("elementwise_max", x, y, {{"axis", axis}}); }
Var elementwise_min(const Arg& x, const Var& y, int axis) { return binary("elementwise_min", x, y, {{"axis", axis}}); }
Var elementwise_pow(const Arg& x, const Var& y, int axis) { return binary("elementwise_pow", x, y, {{"axis", axis}}); }

Var scale(const Arg& x, double factor, double bias) { return unary("scale", x, {{"scale", factor}, {"bias", bias}}); }

Var sum(const std::vector<Var>& xs, Location where) { return append_op("sum", {{"X", xs}}, {}, where); }

Var assign(const Arg& x) { return unary("assign", x); }

Var broadcast_to(const Arg& x, const Shape& shape, int axis) {
  return unary("broadcast_to", x, {{"shape", shape}, {"axis", axis}});
}

Var operator/(const Arg& x, double y) { return x / scalar_like(x, y); }

Var operator/(double x, const Arg& y) { return Arg(scalar_like(y, x), y.where) / y; }

}  // namespace lodc
