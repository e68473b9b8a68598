// A max pool picks one element in each sequence and column, so only those need an activation, and only those get a
// gradient: a `scatter_elements` into zeros, which these rules carry back through pointwise ops and into products.

#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// `values` has a row for each sequence, and this is `other` where that is empty.
Var unless_empty(const Var& values, const LoD& lod, double other) {
  const Var lengths = sequence_lengths(Builder(values), lod);
  return where(view(lengths, {lengths.dim(0), 1}) > 0, values, other);
}

/// A rising function of X alone, or X plus one row.
bool keeps_order(const OpVars& op) {
  const std::string& type = op.op().type();
  if (type != "elementwise_add") return type == "tanh" || type == "sigmoid" || type == "relu";
  const Var y = op.input("Y");
  return op.input("X").shape() == op.output("Out").shape() && y.rank() == 1 &&
         broadcast_offset(op.op(), y.type(), 2) == 1;
}

/// The maximum of `x` in each sequence that has one. Empty if nothing can move behind it.
Var pooled_early(const Rewriter& r, const Var& x, const LoD& lod) {
  const auto op = r.producer(x);
  if (!op || r.uses(x) != 1 || !keeps_order(*op)) return {};
  std::vector<Var> inputs = vars_of(r.program(), flatten(op->op().inputs));
  const Var earlier = pooled_early(r, inputs.front(), lod);
  inputs.front() = earlier ? earlier : segment_reduce(inputs.front(), lod, Segment::max);
  return r.builder().clone_op(op->op(), inputs);
}

Var pool(const Rewriter& r) {
  const Var x = r.input("X");
  if (r.choice<Segment>("pooltype") != Segment::max || x.rank() != 2 || !is_float(x.dtype())) return {};
  const Var pooled = pooled_early(r, x, r.attr<LoD>("lod"));
  return pooled ? unless_empty(pooled, r.attr<LoD>("lod"), r.attr<double>("pad_value")) : Var();
}

/// The gradient of a max pool over a matrix, or what these rules made of one.
struct Sparse {
  Var values;
  Var index;
  Dim height;
  LoD lod;

  Var with(const Var& other) const { return scatter_elements(other, index, height); }
};

std::optional<Sparse> as_sparse(const Rewriter& r, const Var& var) {
  const auto relabelling = r.producer(var, "view");
  const auto scatter = r.producer(relabelling ? relabelling->input("X") : var, "scatter_elements");
  if (!scatter || var.rank() != 2 || scatter->output("Out").shape() != var.shape()) return std::nullopt;
  const auto argmax = r.producer(scatter->input("Index"), "segment_argmax");
  if (!argmax || !is_float(var.dtype()) || argmax->input("X").dim(0) != var.dim(0)) return std::nullopt;
  return Sparse{scatter->input("X"), scatter->input("Index"), var.dim(0), argmax->attr<LoD>("lod")};
}

/// The elements of `var` at the places of `sparse`, worked out from those of its inputs where it alone needs them.
Var picked(const Rewriter& r, const Var& var, const Sparse& sparse, int depth = 0) {
  if (var.type().numel() == 1 && var.lod().empty()) return var;
  constexpr int deepest = 8;
  const auto op = r.producer(var);
  std::vector<Var> inputs = op ? vars_of(r.program(), flatten(op->op().inputs)) : std::vector<Var>();
  const auto is_elementwise = [&](const Var& input) { return input.shape() == var.shape() || input.rank() == 0; };
  if (inputs.empty() || depth == deepest || r.uses(var) != 1 || op->op().schema->find_trait<Pointwise>() == nullptr ||
      op->op().schema->has_attribute("shape") || !std::ranges::all_of(inputs, is_elementwise))
    return take_elements(var, sparse.index);
  for (Var& input : inputs) input = picked(r, input, sparse, depth + 1);
  return r.builder().clone_op(op->op(), inputs);
}

/// A product with a sparse factor, or a choice between a sparse value and 0, is as sparse.
Var pointwise(const Rewriter& r) {
  const bool chooses = r.is("where");
  const auto sparse = as_sparse(r, r.input("X"));
  const Var other = r.input(chooses ? "Condition" : "Y");
  if (!sparse || other.shape() != r.input("X").shape()) return {};
  if (!chooses) return sparse->with(sparse->values * picked(r, other, *sparse));
  const auto zero = r.producer(r.input("Y"), "fill_constant");
  if (!zero || zero->attr<double>("value") != 0 || r.output("Out").shape() != other.shape()) return {};
  return sparse->with(where(picked(r, other, *sparse), sparse->values, 0));
}

Var column_sums(const Rewriter& r) {
  const auto sparse = as_sparse(r, r.input("X"));
  if (!sparse || r.attr<std::vector<int64_t>>("dim") != std::vector<int64_t>{0} || r.attr<bool>("reduce_all"))
    return {};
  return reduce_sum(unless_empty(sparse->values, sparse->lod, 0), {0});
}

Var sparse_product(const Sparse& sparse, const Var& y, bool transposed) {
  return append_op("sparse_matmul", {{"X", sparse.values}, {"Index", sparse.index}, {"Y", y}},
                   {{"height", sparse.height}, {"transpose_X", transposed}});
}

/// The two gradients of a product with fixed weights.
Var product(const Rewriter& r) {
  const Var x = r.input("X");
  const Var y = r.input("Y");
  if (r.attr<double>("alpha") != 1 || r.attr<bool>("transpose_X") == r.attr<bool>("transpose_Y")) return {};
  const bool of_weights = r.attr<bool>("transpose_X");
  const auto sparse = as_sparse(r, of_weights ? y : x);
  if (!sparse) return {};
  return of_weights ? transpose(sparse_product(*sparse, x, true), {1, 0})
                    : sparse_product(*sparse, transpose(y, {1, 0}), false);
}

void narrow(Rewriter& r) {
  Var result;
  if (r.is("segment_reduce")) result = pool(r);
  if (r.is("elementwise_mul") || r.is("where")) result = pointwise(r);
  if (r.is("reduce_sum")) result = column_sums(r);
  if (r.is("matmul")) result = product(r);
  if (result) r.replace(view(result, r.output("Out").shape(), r.output("Out").lod()));
}

}  // namespace

void narrow_to_maxima(Program& program) {
  const auto pools_maxima = [](const OpDesc& op) {
    return op.type() == "segment_argmax" ||
           (op.type() == "segment_reduce" && op.attr<std::string>("pooltype") == "MAX");
  };
  if (std::ranges::any_of(program.ops(), pools_maxima) && rewrite(program, narrow)) remove_dead_code(program);
}

}  // namespace lodc
