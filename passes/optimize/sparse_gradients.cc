// A lookup's gradient is `scatter_rows` into zeros. That is a dense tensor in meaning, so any op can read it; these
// rules see to it that an optimiser never needs it in memory.

#include <unordered_map>

#include "lodc/operators/basic_ops.h"
#include "lodc/operators/nn/sparse_rows.h"
#include "lodc/operators/pointwise/region.h"
#include "lodc/passes/optimize/passes.h"
#include "lodc/passes/optimize/scatter_chain.h"

namespace lodc {
namespace {

/// True if `var` is sparse, and the current op, which alone reads it, keeps its shape.
bool is_movable(const Rewriter& r, const Var& var) {
  return var.shape() == r.output("Out").shape() && r.uses(var) == 1 && !scatters_of(r, var).empty();
}

/// `base + factor * sparse`, as scatters. Either of the first two may be empty.
Var scatter_onto(const Rewriter& r, Var base, const Var& factor, const Var& sparse) {
  const ScatterChain chain = scatters_of(r, sparse);
  for (auto scatter = chain.rbegin(); scatter != chain.rend(); ++scatter) {
    Var total = scatter->input("Factor");
    if (factor) total = total ? view(total, {}) * view(factor, {}) : factor;
    base = scatter_rows(scatter->input("Rows"), scatter->input("Index"), sparse.dim(0),
                        {base, scatter->input("Source"), total});
  }
  return base;
}

Var scaled(Rewriter& r) {
  const Var x = r.input("X");
  if (r.is("scale")) {
    if (r.attr<double>("bias") != 0 || !is_movable(r, x)) return {};
    return scatter_onto(r, {}, scalar_like(x, r.attr<double>("scale")), x);
  }
  const Var y = r.input("Y");
  if (y.type().numel() == 1 && is_movable(r, x))
    return scatter_onto(r, {}, r.is("elementwise_div") ? reciprocal(y) : y, x);
  return r.is("elementwise_mul") && x.type().numel() == 1 && is_movable(r, y) ? scatter_onto(r, {}, x, y) : Var();
}

Var added(Rewriter& r) {
  const std::vector<Var> terms = vars_of(r.program(), flatten(r.op().inputs));
  const bool subtracts = r.is("elementwise_sub");
  std::vector<Var> dense;
  std::vector<Var> sparse;
  for (const Var& term : terms) {
    if (term.shape() != r.output("Out").shape()) return {};
    const bool is_minuend = subtracts && &term == terms.data();
    (!is_minuend && is_movable(r, term) ? sparse : dense).push_back(term);
  }
  if (sparse.empty()) return {};
  Var total;
  if (!dense.empty()) total = dense.size() == 1 ? dense.front() : sum(dense);
  for (const Var& term : sparse) {
    total = total ? scatter_onto(r, total, subtracts ? scalar_like(term, -1) : Var(), term) : term;
  }
  return total;
}

/// SGD: sums and multiples of scatters are scatters, and so is adding them to the table.
void fold_into_scatters(Rewriter& r) {
  Var folded;
  if (r.is("scale") || r.is("elementwise_mul") || r.is("elementwise_div")) folded = scaled(r);
  if (r.is("sum") || r.is("elementwise_add") || r.is("elementwise_sub")) folded = added(r);
  if (folded) r.replace(view(folded, r.output("Out").shape(), r.output("Out").lod()));
}

/// For each variable, whether it would need its rows summed if it were sparse: a norm reads it, or an update reads it
/// more than once, as all but the linear ones do.
std::vector<bool> needs_merging(const Program& program) {
  std::vector<bool> needs(program.var_count());
  std::vector<bool> seen(program.var_count());
  for (const OpDesc& op : program.ops()) {
    const bool is_norm = op.type() == "global_norm";
    if (!is_norm && (op.provenance.role != Role::update || op.type() == "require_finite")) continue;
    for (const VarId input : flatten(op.inputs)) {
      if (is_norm || seen[index_of(input)]) needs[index_of(input)] = true;
      seen[index_of(input)] = true;
    }
  }
  return needs;
}

/// One number that is finite if all that the chain adds is.
Var probe(const Rewriter& r, const ScatterChain& chain) {
  std::vector<Var> probes;
  for (const OpVars& scatter : chain) {
    Var rows = scatter.input("Rows");
    Var source = scatter.input("Source");
    // The gradient of a pooled lookup repeats a row for each sequence. Reading those keeps the repeat out of memory.
    if (const auto gather = r.producer(rows, "take_rows");
        gather && !source && gather->attr<double>("fill") == 0 &&
        gather->input("Index").shape() == scatter.input("Index").shape()) {
      rows = gather->input("X");
      source = gather->input("Index");
    }
    probes.push_back(probe_rows(rows, scatter.input("Index"), scatter.attr<Dim>("height"), source));
    if (const Var factor = scatter.input("Factor")) probes.back() = probes.back() * view(factor, {});
  }
  return probes.size() == 1 ? probes.front() : sum(probes);
}

/// Replaces the op by a copy that reads `substitute(x)` for each input x for which that is not empty.
template <class Substitute>
void substitute_inputs(Rewriter& r, const Substitute& substitute) {
  std::vector<Var> inputs = vars_of(r.program(), flatten(r.op().inputs));
  bool changed = false;
  for (Var& input : inputs) {
    const Var other = substitute(input);
    if (other) input = other;
    changed = changed || other;
  }
  if (changed) r.replace(r.builder().clone_op(r.op(), inputs));
}

/// Merges the sparse tensors that need it, and has norms and checks read only the rows that were used.
bool read_touched_rows(Program& program) {
  const std::vector<bool> needs = needs_merging(program);
  RowMerger merged;
  return rewrite(program, [&](Rewriter& r) {
    if (r.is("scatter_rows") && needs[index_of(r.output("Out").id())]) {
      const ScatterChain chain = scatters_ending_in(r, r);
      if (chain.empty() || is_merged(r, chain)) return;
      const MergedRows rows = merge_rows(r, chain);
      r.replace(scatter_rows(rows.rows, rows.index, r.attr<Dim>("height")));
    } else if (r.is("global_norm")) {
      substitute_inputs(r, [&](const Var& x) { return scatters_of(r, x).empty() ? Var() : merged(r, x).rows; });
    } else if (r.is("require_finite")) {
      substitute_inputs(r, [&](const Var& x) {
        const ScatterChain chain = scatters_of(r, x);
        return chain.empty() || x.id() == r.input("Value").id() ? Var() : probe(r, chain);
      });
    }
  });
}

/// Adam: every row moves, so its one pass over the table reads the gradient through an index, as a gather that fuses.
bool gather_from_touched_rows(Program& program) {
  std::unordered_map<VarId, Var> gathers;
  return rewrite(program, [&](Rewriter& r) {
    if (r.op().provenance.role != Role::update || r.is("take_rows") || !fits_region(program, r.op())) return;
    substitute_inputs(r, [&](const Var& x) {
      const ScatterChain chain = scatters_of(r, x);
      if (chain.empty() || x.rank() != 2 || !is_float(x.dtype())) return Var();
      Var& gather = gathers[x.id()];
      if (!gather) {
        const MergedRows merged = merge_rows(r, chain);
        gather = view(take_rows(merged.rows, first_occurrence(merged.index, x.dim(0))), x.shape(), x.lod());
      }
      return gather;
    });
  });
}

}  // namespace

void keep_gradients_sparse(Program& program) {
  if (std::ranges::none_of(program.ops(), [](const OpDesc& op) { return op.type() == "scatter_rows"; })) return;
  const auto tidied = [&](bool changed) {
    if (changed) remove_dead_code(program);
    return changed;
  };
  // Once a norm or a check no longer reads a gradient, what scales the gradient is its only reader, and can be folded.
  do {
    tidied(rewrite(program, fold_into_scatters));
  } while (tidied(read_touched_rows(program)));
  tidied(restrict_to_touched_rows(program));
  tidied(gather_from_touched_rows(program));
}

}  // namespace lodc
