#include "lodc/operators/portable/random.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

OpSchema source_schema(const char* type, const char* summary, const char* example) {
  return OpSchema(type, summary)
      .example(example)
      .output("Out")
      .required_attr("shape", AttrKind::shape)
      .attr("dtype", f32)
      .random()
      .no_gradient("It has no input.");
}

void infer_source(InferShapeContext& context) {
  context.set_output("Out", {context.attr<DType>("dtype"), context.attr<Shape>("shape")});
}

OpSchema uniform_random_op() {
  return with_float_kernels(source_schema("uniform_random", "Numbers drawn evenly from min to max.",
                                          "uniform_random(shape=[2], min=3, max=3) -> [3, 3]")
                                .onnx("RandomUniform")
                                .attr("min", -1.0)
                                .attr("max", 1.0)
                                .never_fails()
                                .infer([](InferShapeContext& context) {
                                  require(context.attr<double>("min") <= context.attr<double>("max"),
                                          "min must not be above max");
                                  infer_source(context);
                                }),
                            [](const KernelContext& k, const auto& machine) { uniform_random_kernel(k, machine); })
      .trait(portable("random.h", "uniform_random_kernel(k, machine)"));
}

OpSchema gaussian_random_op() {
  return with_float_kernels(source_schema("gaussian_random", "Normally distributed numbers.",
                                          "gaussian_random(shape=[2], mean=3, std=0) -> [3, 3]")
                                .onnx("RandomNormal")
                                .attr("mean", 0.0)
                                .attr("std", 1.0)
                                .never_fails()
                                .infer(infer_source),
                            [](const KernelContext& k, const auto& machine) { gaussian_random_kernel(k, machine); })
      .trait(portable("random.h", "gaussian_random_kernel(k, machine)").with(&Exportable::uses_tiles, true));
}

Var uniform_at(const Expansion& e, const Shape& shape, DType dtype, double min, double max) {
  return e.builder().append_op(
      "uniform_random", {},
      {{"shape", shape}, {"dtype", dtype}, {"min", min}, {"max", max}, {"site", e.attr<int64_t>("site")}});
}

OpSchema xavier_uniform_op() {
  return source_schema("xavier_uniform",
                       "Glorot's initialiser: uniform within sqrt(6 / (fan in + fan out)). The fans are the first two "
                       "dimensions, each times the product of any others.",
                       "xavier_uniform(shape=[2], gain=0) -> [0, 0]")
      .attr("gain", 1.0)
      .expand([](Expansion& e) {
        const auto& shape = e.attr<Shape>("shape");
        check_limits({f32, shape});
        const Dims dims = constant_dims(shape);
        const int64_t fans = dims.size() < 2 ? 2 * dims.numel() : (dims[0] + dims[1]) * dims.numel(2);
        const double limit = e.attr<double>("gain") * std::sqrt(6.0 / static_cast<double>(std::max<int64_t>(fans, 1)));
        e.set_output("Out", uniform_at(e, shape, e.attr<DType>("dtype"), -limit, limit));
      });
}

void expand_dropout(Expansion& e) {
  const Var x = e.input("X");
  const double p = e.attr<double>("dropout_prob");
  require(p >= 0 && p <= 1, "dropout_prob must be from 0 to 1, not {}", p);
  const bool upscale = e.attr<std::string>("dropout_implementation") == "upscale_in_train";
  if (e.attr<bool>("is_test")) {
    e.set_output("Out", upscale ? assign(x) : x * (1 - p));
    e.set_output("Mask", fill_constant(e.builder(), x.shape(), boolean, 1));
    return;
  }
  const Var mask = uniform_at(e, x.shape(), f32, 0, 1) >= p;
  e.set_output("Out", where(mask, upscale && p < 1 ? x * (1 / (1 - p)) : x, 0));
  e.set_output("Mask", mask);
}

OpSchema dropout_op() {
  return OpSchema("dropout", "Zeroes each element with the probability `dropout_prob`.")
      .example("x = [2, 4]; dropout(x, dropout_prob=0.25, is_test=true) -> [1.5, 3], bool[1, 1]")
      .onnx("Dropout")
      .input("X", "", floats)
      .output("Out")
      .output("Mask", "True for the elements that are kept.")
      .attr("dropout_prob", 0.5)
      .attr("is_test", false, "Drop nothing. Compiling or saving for inference sets it.")
      .choice(
          "dropout_implementation", {"downgrade_in_infer", "upscale_in_train"},
          "Whether to multiply by 1 - p in inference, or divide by it in training. The C++ function does the latter.")
      .random()
      .expand(expand_dropout);
}

}  // namespace

std::vector<OpSchema> random_ops() {
  return {uniform_random_op(), gaussian_random_op(), xavier_uniform_op(), dropout_op()};
}

Var uniform_random(const Builder& builder, const Shape& shape, DType dtype, double min, double max, Location where) {
  return builder.append_op("uniform_random", {}, {{"shape", shape}, {"dtype", dtype}, {"min", min}, {"max", max}}, {},
                           where);
}

Var gaussian_random(const Builder& builder, const Shape& shape, DType dtype, double mean, double std, Location where) {
  return builder.append_op("gaussian_random", {}, {{"shape", shape}, {"dtype", dtype}, {"mean", mean}, {"std", std}},
                           {}, where);
}

Var dropout(const Arg& x, double probability) {
  return unary("dropout", x, {{"dropout_prob", probability}, {"dropout_implementation", "upscale_in_train"}});
}

}  // namespace lodc
