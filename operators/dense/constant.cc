#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/operators/portable/sources.h"

namespace lodc {
namespace {

constexpr const char* no_input = "It has no input.";

OpSchema fill_constant_op() {
  return pointwise(OpSchema("fill_constant", "One value in every element.")
                       .example("x = [(1), (2, 3)]; fill_constant(shape=[3], lod=x.0, value=7) -> [(7), (7, 7)]")
                       .onnx("ConstantOfShape")
                       .output("Out")
                       .required_attr("shape", AttrKind::shape)
                       .attr("lod", LoD{})
                       .attr("dtype", f32)
                       .attr("value", 0.0)
                       .no_gradient(no_input)
                       .infer([](InferShapeContext& context) {
                         const DType dtype = context.attr<DType>("dtype");
                         require_representable(context.attr<double>("value"), dtype);
                         context.set_output("Out", {dtype, context.attr<Shape>("shape"), context.attr<LoD>("lod")});
                       }),
                   [](const FormulaContext& in) { return Term::constant(in.formula, in.attr<double>("value")); });
}

LoDTensor listed_values(const OpAttributes& op) {
  const Dims dims = constant_dims(op.attr<Shape>("shape"));
  const auto& whole = op.attr<Ints>("int_values");
  const auto& reals = op.attr<std::vector<double>>("values");
  require(whole.empty() || reals.empty(), "give values or int_values, not both");
  return (whole.empty() ? LoDTensor::from(reals, dims) : LoDTensor::from(whole, dims))
      .converted(op.attr<DType>("dtype"));
}

OpSchema assign_value_op() {
  return OpSchema("assign_value", "A tensor whose elements are listed in the program.")
      .example("assign_value(shape=[2, 1], values=[1, 2]) -> [[1], [2]]")
      .onnx("Constant")
      .output("Out")
      .required_attr("shape", AttrKind::shape)
      .attr("dtype", f32)
      .attr("values", std::vector<double>{})
      .attr("int_values", Ints{}, "In place of `values`, for integers that a double cannot hold.")
      .no_gradient(no_input)
      .never_fails()
      .infer([](InferShapeContext& context) {
        context.set_output("Out", {listed_values(context).dtype(), context.attr<Shape>("shape")});
      })
      .lower([](Lowering& lowering) { lowering.params = listed_values(lowering); })
      .kernel(any_type, [](const KernelContext& k) {
        const auto& value = k.params<LoDTensor>();
        std::copy_n(value.data(), value.bytes(), k.output(0).data<std::byte>());
      });
}

OpSchema extent_op() {
  return OpSchema("extent", "What a size comes to in the batch at hand.")
      .example("x = [(1), (2, 3)]; extent(size=x.0.count * 10) -> i64 20")
      .output("Out", "Of rank 0.")
      .required_attr("size", AttrKind::dim)
      .attr("dtype", i64)
      .no_gradient(no_input)
      .never_fails()
      .infer([](InferShapeContext& context) { context.set_output("Out", {context.attr<DType>("dtype")}); })
      .lower([](Lowering& lowering) { lowering.sizes = {lowering.attr<Dim>("size")}; })
      .kernels<float, double, int32_t, int64_t>([]<class T>(const KernelContext& k) { extent_kernel<T>(k); })
      .trait(portable("sources.h", "extent_kernel<T>(k)"));
}

}  // namespace

std::vector<OpSchema> constant_ops() { return {fill_constant_op(), assign_value_op(), extent_op()}; }

Var fill_constant(const Builder& builder, const Shape& shape, DType dtype, double value, Location where) {
  return builder.append_op("fill_constant", {}, {{"shape", shape}, {"dtype", dtype}, {"value", value}}, {}, where);
}

Var full_like(const Arg& x, double value) {
  const ProvenanceScope scope(x);
  return Builder(x).append_op("fill_constant", {},
                              {{"shape", x.shape()}, {"lod", x.lod()}, {"dtype", x.dtype()}, {"value", value}});
}

Var scalar_like(const Arg& x, double value) {
  const ProvenanceScope scope(x);
  return fill_constant(Builder(x), {}, x.dtype(), value);
}

Attributes value_attributes(const LoDTensor& value) {
  require(value.lod().empty(), "a constant cannot have a LoD");
  if (is_float(value.dtype())) return {{"values", value.to_vector<double>()}};
  return {{"int_values", value.to_vector<int64_t>()}};
}

Var constant(const Builder& builder, const LoDTensor& value, Location where) {
  Attributes attributes = with_place(where, [&] { return value_attributes(value); });
  attributes.push_back({"shape", Shape(value.dims().begin(), value.dims().end())});
  attributes.push_back({"dtype", value.dtype()});
  return builder.append_op("assign_value", {}, attributes, {}, where);
}

Var extent(const Builder& builder, Dim size, DType dtype, Location where) {
  return builder.append_op("extent", {}, {{"size", size}, {"dtype", dtype}}, {}, where);
}

}  // namespace lodc
