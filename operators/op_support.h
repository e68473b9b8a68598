#pragma once

// What the definition of a built-in op needs.

#include "lodc/framework/schema/expansion.h"
#include "lodc/framework/schema/grad_op_maker.h"
#include "lodc/framework/schema/infer_shape_context.h"
#include "lodc/framework/schema/lowering.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/operators/builtin_ops.h"
#include "lodc/operators/exportable.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

using AttrKind = Attribute::Kind;

inline constexpr SlotOptions floats{.types = float_types};
inline constexpr SlotOptions numbers{.types = number_types};
inline constexpr SlotOptions integers{.types = integer_types};
inline constexpr SlotOptions indices{.types = {i64}};

/// Registers `[]<class T>(const KernelContext&, const Machine<T>&)` for each of `Ts` on both devices.
template <class... Ts, class Body>
OpSchema with_kernels(OpSchema schema, Body) {
  (schema.kernel(dtype_of<Ts>, [](const KernelContext& k) { Body{}(k, machine_for<Ts>(k, Device::reference)); }), ...);
  (schema.kernel(
       dtype_of<Ts>, [](const KernelContext& k) { Body{}(k, machine_for<Ts>(k, Device::cpu)); }, Device::cpu),
   ...);
  return schema;
}

template <class Body>
OpSchema with_float_kernels(OpSchema schema, Body body) {
  return with_kernels<float, double>(std::move(schema), body);
}

template <class Body>
OpSchema with_number_kernels(OpSchema schema, Body body) {
  return with_kernels<float, double, int32_t, int64_t>(std::move(schema), body);
}

/// The trait of a built-in op whose kernel is in this header of operators/portable/.
template <class Params = void>
Exportable portable(const std::string& header, std::string kernel, std::string measure = "") {
  return exportable<Params>("lodc/operators/portable/" + header, std::move(kernel), std::move(measure));
}

/// Adds an op whose one input is X.
inline OpResult unary(std::string_view type, const Arg& x, const Attributes& attributes = {}) {
  return append_op(type, {{"X", x}}, attributes, x.where);
}

/// Adds an op whose inputs are X and Y.
inline OpResult binary(std::string_view type, const Arg& x, const Var& y, const Attributes& attributes = {}) {
  require(x && y, "{}: {} is given an empty Var", x.where, type);
  return append_op(type, {{"X", x}, {"Y", y}}, attributes, x.where);
}

/// The shape rule of an op whose Out has the type of X.
inline void same_type(InferShapeContext& context) { context.set_output("Out", context.input("X")); }

/// Fails unless `type` holds one number in each row: [rows] or [rows, 1].
inline void require_column(const Type& type, std::string_view slot) {
  require(type.rank() == 1 || (type.rank() == 2 && type.dim(1) == 1), "{} must be [rows] or [rows, 1], not {}", slot,
          type);
}

/// Fails unless `dtype` can hold a number that an attribute gives.
inline void require_representable(double value, DType dtype) {
  visit_dtype(dtype, [&]<class T>(T) { convert_exactly<T>(value); });
}

/// The axis of X that the attribute `axis` names.
inline int axis_of(const OpView& op) { return op.input("X").axis(op.attr<int64_t>("axis")); }

/// The level that an op works within: the innermost of its `lod` attribute.
inline Level level_of(const OpAttributes& op) {
  require(!op.attr<LoD>("lod").empty(), "needs sequences, but there is no LoD");
  return op.attr<LoD>("lod").back();
}

/// The levels around that one, which a result with a row for each sequence keeps.
inline LoD outer_levels(const LoD& lod) { return {lod.begin(), lod.end() - 1}; }

}  // namespace lodc
