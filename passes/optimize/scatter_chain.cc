#include "lodc/passes/optimize/scatter_chain.h"

#include <map>

#include "lodc/operators/basic_ops.h"
#include "lodc/operators/nn/sparse_rows.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {
namespace {

/// True for an op that folds within rows, and so keeps a row of zeros.
bool folds_within_rows(const OpVars& op) {
  if (op.op().type() != "reduce_max" && op.op().type() != "reduce_sum") return false;
  const Var x = op.input("X");
  const Dim width = x.type().numel(1, x.rank());
  return op.output("Out").rank() == x.rank() && x.rank() > 1 && op.output("Out").dim(0) == x.dim(0) &&
         width.is_constant() && width != 0;
}

bool is_zero(const Rewriter& r, const Var& var) {
  const auto fill = r.producer(var, "fill_constant");
  return fill && fill->attr<double>("value") == 0;
}

/// The sparse tensor outside whose rows `var` is zero or false, if there is one.
Var sparse_source(const Rewriter& r, Var var) {
  constexpr int longest_path = 8;
  for (int length = 0; length < longest_path && scatters_of(r, var).empty(); ++length) {
    const auto op = r.producer(var);
    if (!op) return {};
    const std::string& type = op->op().type();
    const bool tests = type == "not_equal" && is_zero(r, op->input("Y")) && op->input("X").shape() == var.shape();
    if (!tests && type != "abs" && type != "square" && !folds_within_rows(*op)) return {};
    var = op->input("X");
  }
  return scatters_of(r, var).empty() ? Var() : var;
}

class RowRestrictor {
 public:
  void operator()(Rewriter& r) {
    if (!r.is("where")) return;
    const Var out = r.output("Out");
    const Var sparse = sparse_source(r, r.input("Condition"));
    if (!sparse || sparse.rank() != out.rank() || sparse.dim(0) != out.dim(0) || out.dim(0) == 1) return;
    if (r.input("Y").type() != out.type() || !is_float(out.dtype())) return;
    const Var index = merged_(r, sparse).index;
    r.replace(put_rows(r.input("Y"), index, clone_on_rows(r, r, index, 0)));
  }

 private:
  /// The rows of `var` that `index` names. Where it names none, they hold anything.
  Var rows_of(const Rewriter& r, const Var& var, const Var& index, int depth) {
    constexpr int deepest = 32;
    const std::pair key(var.id(), index.id());
    if (const auto known = rows_.find(key); known != rows_.end()) return known->second;
    if (!scatters_of(r, var).empty() && merged_(r, var).index.id() == index.id()) return merged_(r, var).rows;
    const auto op = r.producer(var);
    const bool by_row = op && depth < deepest && (folds_within_rows(*op) || is_plain_pointwise(*op));
    return rows_[key] = by_row ? clone_on_rows(r, *op, index, depth + 1) : take_rows(var, index);
  }

  /// True if the op takes its shape from its inputs, and each of those either spans its rows or is alike for all.
  static bool is_plain_pointwise(const OpVars& view) {
    const OpDesc& op = view.op();
    if (op.schema->find_trait<Pointwise>() == nullptr || op.inputs.empty() || op.schema->has_attribute("shape"))
      return false;
    const int rank = view.program().var(op.outputs[0][0]).type.rank();
    return std::ranges::all_of(flatten(op.inputs), [&](VarId input) {
      const Type& type = view.program().var(input).type;
      return type.rank() == rank || type.rank() == 0 || broadcast_offset(op, type, rank) > 0;
    });
  }

  Var clone_on_rows(const Rewriter& r, const OpVars& op, const Var& index, int depth) {
    const int rank = r.program().var(op.op().outputs[0][0]).type.rank();
    std::vector<Var> inputs = vars_of(r.program(), flatten(op.op().inputs));
    for (Var& input : inputs) {
      if (input.rank() == rank && input.dim(0) != 1) input = rows_of(r, input, index, depth);
    }
    return r.builder().clone_op(op.op(), inputs);
  }

  RowMerger merged_;
  std::map<std::pair<VarId, VarId>, Var> rows_;
};

}  // namespace

ScatterChain scatters_ending_in(const Rewriter& r, const OpVars& last) {
  constexpr size_t longest_chain = 256;  // the sum of their lengths must fit in one size expression
  ScatterChain chain{last};
  while (const Var base = chain.back().input("Base")) {
    const auto scatter = r.producer(base, "scatter_rows");
    if (!scatter || chain.size() == longest_chain) return {};
    chain.push_back(*scatter);
  }
  // The scatters that merge rows fill a small tensor, which is best left dense.
  const auto distinct = r.producer(last.input("Index"), "distinct_index");
  return distinct && distinct->output("Out").id() != last.input("Index").id() ? ScatterChain() : chain;
}

ScatterChain scatters_of(const Rewriter& r, const Var& var) {
  const auto last = r.producer(var, "scatter_rows");
  return last ? scatters_ending_in(r, *last) : ScatterChain();
}

bool is_merged(const Rewriter& r, const ScatterChain& chain) {
  const OpVars& scatter = chain.front();
  const auto distinct = r.producer(scatter.input("Index"), "distinct_index");
  return chain.size() == 1 && !scatter.has_input("Source") && distinct &&
         distinct->attr<Dim>("height") == scatter.attr<Dim>("height");
}

MergedRows merge_rows(const Rewriter& r, const ScatterChain& chain) {
  if (is_merged(r, chain)) {
    const Var rows = chain.front().input("Rows");
    const Var factor = chain.front().input("Factor");
    return {chain.front().input("Index"), factor ? rows * view(factor, {}) : rows};
  }
  std::vector<Var> indices;
  for (const OpVars& scatter : chain) indices.push_back(scatter.input("Index"));
  const DistinctIndex distinct = distinct_index(indices, chain.front().attr<Dim>("height"));
  Var rows;
  for (size_t k = chain.size(); k-- > 0;) {
    rows = scatter_rows(chain[k].input("Rows"), distinct.slots[k], distinct.rows.dim(0),
                        {rows, chain[k].input("Source"), chain[k].input("Factor")});
  }
  return {distinct.rows, rows};
}

const MergedRows& RowMerger::operator()(const Rewriter& r, const Var& sparse) {
  if (!merged_.contains(sparse.id())) merged_[sparse.id()] = merge_rows(r, scatters_of(r, sparse));
  return merged_.at(sparse.id());
}

bool restrict_to_touched_rows(Program& program) { return rewrite(program, RowRestrictor()); }

}  // namespace lodc
