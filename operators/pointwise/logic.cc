#include <cstring>

#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/broadcast_gradient.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {
namespace {

using In = const FormulaContext&;

constexpr SlotOptions booleans{.types = {boolean}};
constexpr const char* no_gradient_of_truth = "Its result is a truth value.";

OpSchema predicate_op(const char* type, const char* summary, const char* onnx, const char* result, Term (*formula)(In),
                      SlotOptions slots = {}) {
  const char* operands = slots.types.contains(f32) ? "x = [1, 2, 3]; y = [2]" : "x = bool[0, 1, 1]; y = bool[0, 0, 1]";
  return pointwise(OpSchema(type, summary)
                       .example(fmt::format("{}; {}(x, y) -> bool{}", operands, type, result))
                       .onnx(onnx)
                       .input("X", "", slots)
                       .input("Y", "Of X's type. The two broadcast.", slots)
                       .output("Out")
                       .no_gradient(no_gradient_of_truth)
                       .infer([](InferShapeContext& context) {
                         context.require_same_dtype(context.input("X"), context.input("Y"));
                         context.set_output("Out", broadcast_type(context, boolean));
                       }),
                   formula);
}

Term negation(const Term& x) { return x.apply(Opcode::equal, 0); }

/// A map widens each truth value to a number. A lone op on operands of one shape can work on the bytes instead, since
/// each is 0 or 1. `Combine` takes words of the first and the last input.
template <class Combine>
OpSchema with_bytewise_kernel(OpSchema schema, Combine) {
  static const Kernel broadcasting = schema.find_kernel(Device::cpu, boolean);
  static const int last = static_cast<int>(schema.inputs().size()) - 1;
  return schema.kernel(
      boolean,
      [](const KernelContext& k) {
        const int64_t count = k.output(0).numel();
        if (k.input(0).numel() != count || k.input(last).numel() != count) return broadcasting(k);
        const auto combine = [x = k.input(0).data<bool>(), y = k.input(last).data<bool>(),
                              out = k.output(0).data<bool>()](int64_t at, size_t bytes) {
          uint64_t a = 0;
          uint64_t b = 0;
          std::memcpy(&a, x + at, bytes);
          std::memcpy(&b, y + at, bytes);
          const uint64_t result = Combine{}(a, b);
          std::memcpy(out + at, &result, bytes);
        };
        k.parallel_for(count, count / 4, [combine](int64_t begin, int64_t end) {
          const auto local = combine;  // which the stores cannot alias
#pragma GCC unroll 4
          for (; begin + 8 <= end; begin += 8) local(begin, 8);
          for (; begin < end; ++begin) local(begin, 1);
        });
      },
      Device::cpu);
}

OpSchema where_op() {
  return pointwise(OpSchema("where", "X where Condition holds, otherwise Y. The three broadcast.")
                       .example("c = bool[1, 0]; x = [1, 2]; y = [9]; where(c, x, y) -> [1, 9]")
                       .onnx("Where")
                       .input("Condition", "", booleans)
                       .input("X")
                       .input("Y")
                       .output("Out")
                       .in_place("X", "Out")
                       .in_place("Y", "Out")
                       .infer([](InferShapeContext& context) {
                         context.require_same_dtype(context.input("X"), context.input("Y"));
                         context.set_output("Out", broadcast_type(context, context.input("X").dtype));
                       })
                       .gradient([](GradOpMaker& g) {
                         set_broadcast_grad(g, "X", where(g.input("Condition"), g.output_grad("Out"), 0));
                         set_broadcast_grad(g, "Y", where(g.input("Condition"), 0, g.output_grad("Out")));
                       }),
                   [](In in) { return in[0].apply(Opcode::select, in[1], in[2]); });
}

OpSchema cast_op() {
  return pointwise(
      OpSchema("cast",
               "X as another type. A float becomes an integer by rounding towards 0 and saturating, with NaN as 0. "
               "A gradient passes between float types only.")
          .example("x = [1.7, -1.7]; cast(x, out_dtype=i64) -> i64[1, -1]")
          .onnx("Cast")
          .input("X")
          .output("Out")
          .required_attr("out_dtype", AttrKind::dtype)
          .infer([](InferShapeContext& context) {
            context.set_output("Out", context.input("X").with_dtype(context.attr<DType>("out_dtype")));
          })
          .gradient([](GradOpMaker& g) { g.set_input_grad("X", cast(g.output_grad("Out"), g.input("X").dtype())); }),
      [](In in) { return in.attr<DType>("out_dtype") == boolean ? negation(negation(in[0])) : in[0]; });
}

}  // namespace

std::vector<OpSchema> logic_ops() {
  return {
      predicate_op("less_than", "X < Y.", "Less", "[1, 0, 0]", [](In in) { return in[0].apply(Opcode::less, in[1]); }),
      predicate_op("less_equal", "X <= Y.", "LessOrEqual", "[1, 1, 0]",
                   [](In in) { return in[0].apply(Opcode::less_equal, in[1]); }),
      predicate_op("greater_than", "X > Y.", "Greater", "[0, 0, 1]",
                   [](In in) { return in[1].apply(Opcode::less, in[0]); }),
      predicate_op("greater_equal", "X >= Y.", "GreaterOrEqual", "[0, 1, 1]",
                   [](In in) { return in[1].apply(Opcode::less_equal, in[0]); }),
      predicate_op("equal", "X == Y.", "Equal", "[0, 1, 0]", [](In in) { return in[0].apply(Opcode::equal, in[1]); }),
      predicate_op("not_equal", "X != Y.", "", "[1, 0, 1]",
                   [](In in) { return negation(in[0].apply(Opcode::equal, in[1])); }),
      with_bytewise_kernel(
          predicate_op(
              "logical_and", "X and Y.", "And", "[0, 0, 1]", [](In in) { return in[0] * in[1]; }, booleans),
          std::bit_and()),
      with_bytewise_kernel(predicate_op(
                               "logical_or", "X or Y.", "Or", "[0, 1, 1]",
                               [](In in) { return in[0].apply(Opcode::max, in[1]); }, booleans),
                           std::bit_or()),
      with_bytewise_kernel(pointwise(OpSchema("logical_not", "Not X.")
                                         .example("x = bool[0, 1]; logical_not(x) -> bool[1, 0]")
                                         .onnx("Not")
                                         .input("X", "", booleans)
                                         .output("Out")
                                         .no_gradient(no_gradient_of_truth)
                                         .infer(same_type),
                                     [](In in) { return negation(in[0]); }),
                           [](uint64_t a, uint64_t) { return a ^ 0x0101010101010101; }),
      where_op(),
      cast_op(),
  };
}

Var VarOrNumber::beside(const Arg& other) const { return number_ ? scalar_like(other, *number_) : var_; }

Var less_than(const Arg& x, const VarOrNumber& y) { return binary("less_than", x, y.beside(x)); }
Var less_equal(const Arg& x, const VarOrNumber& y) { return binary("less_equal", x, y.beside(x)); }
Var greater_than(const Arg& x, const VarOrNumber& y) { return binary("greater_than", x, y.beside(x)); }
Var greater_equal(const Arg& x, const VarOrNumber& y) { return binary("greater_equal", x, y.beside(x)); }
Var equal(const Arg& x, const VarOrNumber& y) { return binary("equal", x, y.beside(x)); }
Var not_equal(const Arg& x, const VarOrNumber& y) { return binary("not_equal", x, y.beside(x)); }
Var logical_and(const Arg& x, const Var& y) { return binary("logical_and", x, y); }
Var logical_or(const Arg& x, const Var& y) { return binary("logical_or", x, y); }
Var logical_not(const Arg& x) { return unary("logical_not", x); }

Var where(const Arg& condition, const VarOrNumber& x, const VarOrNumber& y) {
  const ProvenanceScope scope(condition);
  Var typed = x.var() ? x.var() : y.var();
  if (!typed) typed = fill_constant(Builder(condition), {}, f32, 0);
  return append_op("where", {{"Condition", condition}, {"X", x.beside(typed)}, {"Y", y.beside(typed)}});
}

Var cast(const Arg& x, DType dtype) { return unary("cast", x, {{"out_dtype", dtype}}); }

}  // namespace lodc
