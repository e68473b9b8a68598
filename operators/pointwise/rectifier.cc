#include "lodc/operators/pointwise/rectifier.h"

#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

OpSchema activation(const char* type, const char* summary, const char* onnx, const char* example,
                    Var (*formula)(const Expansion& e, const Var& x)) {
  return OpSchema(type, summary)
      .example(example)
      .onnx(onnx)
      .input("X", "", floats)
      .output("Out")
      .expand([formula](Expansion& e) { e.set_output("Out", formula(e, e.input("X"))); });
}

enum class Slopes : uint8_t { all, channel, element };

Var prelu_formula(const Expansion& e, const Var& x) {
  const auto mode = e.choice<Slopes>("mode");
  Shape shape(x.rank(), 1);
  if (mode == Slopes::channel) shape[x.type().axis(1)] = x.dim(1);
  if (mode == Slopes::element) shape = x.type().with_rows(1).shape;
  const Dim given = e.input("Alpha").type().numel();
  require(!provably_different(given, product(shape)), "in the mode {}, Alpha must have {} elements, not {}",
          e.attr<std::string>("mode"), product(shape), given);
  return where(x > 0, x, x * view(e.input("Alpha"), shape));
}

}  // namespace

std::vector<OpSchema> rectifier_ops() {
  using E = const Expansion&;
  using V = const Var&;
  return {
      activation("relu6", "X limited to the range from 0 to `threshold`.", "", "x = [-1, 2, 7]; relu6(x) -> [0, 2, 6]",
                 [](E e, V x) { return clip(x, 0, e.attr<double>("threshold")); })
          .attr("threshold", 6.0),
      activation("softsign", "X / (1 + abs(X)).", "Softsign", "x = [-1, 3]; softsign(x) -> [-0.5, 0.75]",
                 [](E, V x) { return x / (abs(x) + 1); }),
      activation("logsigmoid", "log(sigmoid(X)), without underflow.", "",
                 "x = [0, -200]; logsigmoid(x) -> [-0.693147, -200]", [](E, V x) { return -softplus(-x); }),
      activation("hard_sigmoid", "slope * X + offset, limited to the range from 0 to 1.", "HardSigmoid",
                 "x = [-3, 1, 3]; hard_sigmoid(x) -> [0, 0.7, 1]",
                 [](E e, V x) { return clip(scale(x, e.attr<double>("slope"), e.attr<double>("offset")), 0, 1); })
          .attr("slope", 0.2)
          .attr("offset", 0.5),
      activation("hard_swish", "X * clip(X + offset, 0, threshold) / scale.", "HardSwish",
                 "x = [-4, 1.5, 4]; hard_swish(x) -> [0, 1.125, 4]",
                 [](E e, V x) {
                   return x * (clip(x + e.attr<double>("offset"), 0, e.attr<double>("threshold")) *
                               (1 / e.attr<double>("scale")));
                 })
          .attr("threshold", 6.0)
          .attr("scale", 6.0)
          .attr("offset", 3.0),
      activation("prelu", "X where it is positive, otherwise Alpha * X.", "PRelu",
                 "x = [[-1, -1], [2, -2]]; a = [0.1, 0.5]; prelu(x, a, mode=\"channel\") -> [[-0.1, -0.5], [2, -1]]",
                 prelu_formula)
          .input("Alpha", "", floats)
          .choice("mode", {"all", "channel", "element"},
                  "Alpha has one slope, one for each channel (axis 1), or one for each element of a row."),
  };
}

Var relu6(const Arg& x, double threshold) { return unary("relu6", x, {{"threshold", threshold}}); }
Var softsign(const Arg& x) { return unary("softsign", x); }
Var logsigmoid(const Arg& x) { return unary("logsigmoid", x); }
Var hard_swish(const Arg& x) { return unary("hard_swish", x); }

Var hard_sigmoid(const Arg& x, double slope, double offset) {
  return unary("hard_sigmoid", x, {{"slope", slope}, {"offset", offset}});
}

Var prelu(const Arg& x, const Var& alpha) {
  const char* mode = "all";
  if (x && alpha && x.rank() > 1 && alpha.type().numel() != 1)
    mode = alpha.type().numel() == x.dim(1) ? "channel" : "element";
  return append_op("prelu", {{"X", x}, {"Alpha", alpha}}, {{"mode", mode}}, x.where);
}

}  // namespace lodc
