#include <numbers>

#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {
namespace {

using In = const FormulaContext&;

/// What the gradient of a function of one tensor is made from.
struct Slope {
  const GradOpMaker& op;
  Var x;
  Var out;
  Var d;
};
using S = const Slope&;

OpSchema unary_schema(const char* type, const char* summary, const char* onnx, const char* example,
                      SlotOptions input = floats) {
  return OpSchema(type, summary).example(example).onnx(onnx).input("X", "", input).output("Out");
}

/// A null `slope` is for a function that is flat wherever it is continuous.
OpSchema function_op(OpSchema schema, Term (*formula)(In), Var (*slope)(S)) {
  schema.in_place("X", "Out");
  if (!schema.rules().infer) schema.infer(same_type);
  if (slope == nullptr) {
    schema.no_gradient("It is flat wherever it is continuous.");
  } else {
    schema.gradient([slope](GradOpMaker& g) {
      g.set_input_grad("X", slope({g, g.input("X"), g.output("Out"), g.output_grad("Out")}));
    });
  }
  return pointwise(std::move(schema), formula);
}

template <Opcode Code>
Term just(In in) {
  return in[0].apply(Code);
}

Term positive(const Term& x) { return x.constant(0).apply(Opcode::less, x); }

void infer_clip(InferShapeContext& context) {
  const double low = context.attr<double>("min");
  const double high = context.attr<double>("max");
  require(low <= high, "min, {}, must not be above max, {}", low, high);
  same_type(context);
}

std::vector<OpSchema> math_ops() {
  return {
      function_op(
          unary_schema("square", "X * X.", "", "x = [(1, -2), (3)]; square(x) -> [(1, 4), (9)]", numbers),
          [](In in) { return in[0] * in[0]; }, [](S s) { return elementwise_mul(s.d, scale(s.x, 2)); }),
      function_op(unary_schema("sqrt", "The square root.", "Sqrt", "x = [4, 9]; sqrt(x) -> [2, 3]"), just<Opcode::sqrt>,
                  [](S s) { return s.d / (s.out * 2); }),
      function_op(
          unary_schema("rsqrt", "1 / sqrt(X).", "", "x = [4, 16]; rsqrt(x) -> [0.5, 0.25]"),
          [](In in) { return in[0].constant(1) / in[0].apply(Opcode::sqrt); },
          [](S s) { return s.d * -0.5 * s.out / s.x; }),
      function_op(
          unary_schema("reciprocal", "1 / X.", "Reciprocal", "x = [2, -4]; reciprocal(x) -> [0.5, -0.25]"),
          [](In in) { return in[0].constant(1) / in[0]; }, [](S s) { return -s.d * square(s.out); }),
      function_op(
          unary_schema("pow", "X to the power `factor`.", "", "x = [2, 3]; pow(x, factor=3) -> [8, 27]")
              .attr("factor", 1.0),
          [](In in) {
            const double factor = in.attr<double>("factor");
            if (factor == 1) return in[0];
            if (factor == 2 || factor == 3) return factor == 2 ? in[0] * in[0] : in[0] * in[0] * in[0];
            return in[0].apply(Opcode::pow, factor);
          },
          [](S s) {
            const double factor = s.op.attr<double>("factor");
            return factor == 0 ? zeros_like(s.x) : s.d * factor * pow(s.x, factor - 1);
          }),
      function_op(unary_schema("exp", "e to the power X.", "Exp", "x = [0, 1]; exp(x) -> [1, 2.718282]"),
                  just<Opcode::exp>, [](S s) { return s.d * s.out; }),
      function_op(unary_schema("log", "The natural logarithm.", "Log", "x = [1, 10]; log(x) -> [0, 2.302585]"),
                  just<Opcode::log>, [](S s) { return s.d / s.x; }),
      function_op(unary_schema("sin", "The sine.", "Sin", "x = [0, 1]; sin(x) -> [0, 0.841471]"), just<Opcode::sin>,
                  [](S s) { return s.d * cos(s.x); }),
      function_op(unary_schema("cos", "The cosine.", "Cos", "x = [0, 1]; cos(x) -> [1, 0.540302]"), just<Opcode::cos>,
                  [](S s) { return -s.d * sin(s.x); }),
      function_op(unary_schema("erf", "The error function.", "Erf", "x = [0, 1]; erf(x) -> [0, 0.842701]"),
                  just<Opcode::erf>, [](S s) { return s.d * (exp(-square(s.x)) * (2 * std::numbers::inv_sqrtpi)); }),
      function_op(unary_schema("abs", "The magnitude. Its gradient at 0 is 0.", "Abs", "x = [-3, 4]; abs(x) -> [3, 4]",
                               numbers),
                  just<Opcode::abs>, [](S s) { return s.d * sign(s.x); }),
      function_op(
          unary_schema("sign", "-1, 0 or 1; 0 for NaN.", "Sign", "x = [-3, 0, 4]; sign(x) -> [-1, 0, 1]", numbers),
          just<Opcode::sign>, nullptr),
      function_op(unary_schema("floor", "Rounds down.", "Floor", "x = [-1.5, 2.5]; floor(x) -> [-2, 2]"),
                  just<Opcode::floor>, nullptr),
      function_op(
          unary_schema("clip", "Limits X to a range. A gradient passes only strictly inside it.", "Clip",
                       "x = [-3, 0.5, 4]; clip(x, min=0, max=1) -> [0, 0.5, 1]")
              .required_attr("min", AttrKind::real)
              .required_attr("max", AttrKind::real)
              .infer(infer_clip),
          [](In in) { return in[0].apply(Opcode::clip, in.attr<double>("min"), in.attr<double>("max")); },
          [](S s) { return where(s.x > s.op.attr<double>("min"), where(s.x < s.op.attr<double>("max"), s.d, 0), 0); }),
  };
}

// (1 + tanh(z)) / 2 is sigmoid(2z).
constexpr double gelu_linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715 * gelu_linear;

Term gelu_formula(In in) {
  const Term x = in[0];
  if (in.attr<bool>("approximate")) return x * (x * (x * x * gelu_cubic + gelu_linear)).apply(Opcode::sigmoid);
  return x * ((x * (std::numbers::sqrt2 / 2)).apply(Opcode::erf) * 0.5 + 0.5);
}

/// From X alone: to keep the forward pass's parts would cost more, in memory and in time, than to work them out again.
Var gelu_slope(S s) {
  if (s.op.attr<bool>("approximate")) {
    const Var gate = sigmoid(s.x * scale(square(s.x), gelu_cubic, gelu_linear));
    return s.d * (gate + s.x * gate * (1 - gate) * scale(square(s.x), 3 * gelu_cubic, gelu_linear));
  }
  const Var z = s.x * (std::numbers::sqrt2 / 2);
  return s.d * (scale(erf(z), 0.5, 0.5) + z * exp(-square(z)) * std::numbers::inv_sqrtpi);
}

std::vector<OpSchema> neuron_ops() {
  return {
      function_op(
          unary_schema("relu", "max(X, 0).", "Relu", "x = [-1, 2]; relu(x) -> [0, 2]"),
          [](In in) { return in[0].apply(Opcode::max, 0); }, [](S s) { return where(s.out > 0, s.d, 0); }),
      function_op(
          unary_schema("leaky_relu", "X where it is positive, otherwise alpha * X.", "LeakyRelu",
                       "x = [-1, 2]; leaky_relu(x, alpha=0.1) -> [-0.1, 2]")
              .attr("alpha", 0.02),
          [](In in) { return in[0].apply(Opcode::leak, in.attr<double>("alpha")); },
          [](S s) { return where(s.x > 0, s.d, s.d * s.op.attr<double>("alpha")); }),
      function_op(
          unary_schema("elu", "X where it is positive, otherwise alpha * (exp(X) - 1).", "Elu",
                       "x = [-1, 2]; elu(x) -> [-0.632121, 2]")
              .attr("alpha", 1.0),
          [](In in) {
            return positive(in[0]).apply(Opcode::select, in[0],
                                         (in[0].apply(Opcode::exp) - 1) * in.attr<double>("alpha"));
          },
          [](S s) { return where(s.x > 0, s.d, s.d * (s.out + s.op.attr<double>("alpha"))); }),
      function_op(unary_schema("sigmoid", "1 / (1 + exp(-X)).", "Sigmoid", "x = [0, 2]; sigmoid(x) -> [0.5, 0.880797]"),
                  just<Opcode::sigmoid>, [](S s) { return s.d * s.out * (1 - s.out); }),
      function_op(unary_schema("tanh", "The hyperbolic tangent.", "Tanh", "x = [0, 1]; tanh(x) -> [0, 0.761594]"),
                  just<Opcode::tanh>, [](S s) { return s.d * (1 - square(s.out)); }),
      function_op(
          unary_schema("softplus", "log(1 + exp(X)), without overflow.", "Softplus",
                       "x = [0, 200]; softplus(x) -> [0.693147, 200]"),
          [](In in) {
            return in[0].apply(Opcode::max, 0) +
                   (in[0].apply(Opcode::abs) * -1).apply(Opcode::exp).apply(Opcode::log1p);
          },
          [](S s) { return s.d * sigmoid(s.x); }),
      unary_schema("swish", "X * sigmoid(beta * X).", "", "x = [0, 2]; swish(x) -> [0, 1.761594]")
          .attr("beta", 1.0)
          .expand(
              [](Expansion& e) { e.set_output("Out", e.input("X") * sigmoid(e.input("X") * e.attr<double>("beta"))); }),
      function_op(unary_schema("gelu", "X times the normal distribution function at X.", "Gelu",
                               "x = [-1, 1]; gelu(x) -> [-0.158655, 0.841345]")
                      .attr("approximate", false, "Use the tanh approximation."),
                  gelu_formula, gelu_slope),
  };
}

}  // namespace

std::vector<OpSchema> activation_ops() {
  std::vector<OpSchema> schemas = math_ops();
  std::ranges::move(neuron_ops(), std::back_inserter(schemas));
  return schemas;
}

Var square(const Arg& x) { return unary("square", x); }
Var sqrt(const Arg& x) { return unary("sqrt", x); }
Var rsqrt(const Arg& x) { return unary("rsqrt", x); }
Var reciprocal(const Arg& x) { return unary("reciprocal", x); }
Var pow(const Arg& x, double exponent) { return unary("pow", x, {{"factor", exponent}}); }
Var exp(const Arg& x) { return unary("exp", x); }
Var log(const Arg& x) { return unary("log", x); }
Var sin(const Arg& x) { return unary("sin", x); }
Var cos(const Arg& x) { return unary("cos", x); }
Var erf(const Arg& x) { return unary("erf", x); }
Var abs(const Arg& x) { return unary("abs", x); }
Var sign(const Arg& x) { return unary("sign", x); }
Var floor(const Arg& x) { return unary("floor", x); }
Var clip(const Arg& x, double min, double max) { return unary("clip", x, {{"min", min}, {"max", max}}); }
Var relu(const Arg& x) { return unary("relu", x); }
Var leaky_relu(const Arg& x, double alpha) { return unary("leaky_relu", x, {{"alpha", alpha}}); }
Var elu(const Arg& x, double alpha) { return unary("elu", x, {{"alpha", alpha}}); }
Var sigmoid(const Arg& x) { return unary("sigmoid", x); }
Var tanh(const Arg& x) { return unary("tanh", x); }
Var softplus(const Arg& x) { return unary("softplus", x); }
Var swish(const Arg& x, double beta) { return unary("swish", x, {{"beta", beta}}); }
Var gelu(const Arg& x, bool approximate) { return unary("gelu", x, {{"approximate", approximate}}); }

}  // namespace lodc
