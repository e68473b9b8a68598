#pragma once

#include <functional>
#include <span>

#include "lodc/framework/schema/infer_shape_context.h"
#include "lodc/operators/pointwise/formula.h"

namespace lodc {

/// What a pointwise op's formula is given: a term for each input, slot after slot.
struct FormulaContext : OpView {
  FormulaContext(const OpView& op, Formula& nodes, std::span<const Term> inputs)
      : OpView(op), formula(nodes), terms(inputs) {}

  Term operator[](size_t input) const { return terms[input]; }

  Formula& formula;
  std::span<const Term> terms;
};

/// The trait of an op each element of whose one result depends on the matching element of each input. Such ops share
/// one kernel, and fuse.
struct Pointwise {
  std::function<Term(const FormulaContext&)> formula;
};

/// Completes `schema` with the trait, its lowering and its kernels.
OpSchema pointwise(OpSchema schema, std::function<Term(const FormulaContext&)> formula);

/// The axis of a result of rank `rank` that the first axis of `input` lines up with.
int broadcast_offset(const OpDesc& op, const Type& input, int rank);

/// The type of `dtype` that all of the op's inputs broadcast to. It has the LoD of those that span its rows.
Type broadcast_type(InferShapeContext& context, DType dtype);

/// The type that a pointwise op computes in. Operands of other types are converted as they are read and written.
DType compute_type(const Program& program, const OpDesc& op);

}  // namespace lodc
