// A lookup's gradient is `scatter_rows` into zeros. That is a dense tensor in meaning, so any op can read it; these
// rules see to it that an optimiser never needs it in memory.

#include <unordered_map>

#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/operators/pointwise/region.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// The scatters that add up to `var`, last first; empty unless they start from zeros.
std::vector<OpVars> scatters_of(const Rewriter& r, Var var) {
  constexpr size_t longest_chain = 256;
  std::vector<OpVars> chain;
  while (var) {
    const auto scatter = r.producer(var, "scatter_rows");
    if (!scatter || chain.size() == longest_chain) return {};
    var = chain.emplace_back(*scatter).input("Base");
  }
  return chain;
}

/// True if `var` is sparse, and the current op, which alone reads it, keeps its shape.
bool is_movable(const Rewriter& r, const Var& var) {
  return var.shape() == r.output("Out").shape() && r.uses(var) == 1 && !scatters_of(r, var).empty();
}

/// `base + factor * sparse`, as scatters. Either of the first two may be empty.
Var scatter_onto(const Rewriter& r, Var base, const Var& factor, const Var& sparse) {
  const std::vector<OpVars> chain = scatters_of(r, sparse);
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
  for (const Var& term : sparse) total = scatter_onto(r, total, subtracts ? scalar_like(term, -1) : Var(), term);
  return total;
}

/// SGD: sums and multiples of scatters are scatters, and so is adding them to the table.
void fold_into_scatters(Rewriter& r) {
  Var folded;
  if (r.is("scale") || r.is("elementwise_mul") || r.is("elementwise_div")) folded = scaled(r);
  if (r.is("sum") || r.is("elementwise_add") || r.is("elementwise_sub")) folded = added(r);
  if (folded) r.replace(view(folded, r.output("Out").shape(), r.output("Out").lod()));
}

/// The same value as a gather from the summed rows, which fuses into whatever reads it.
Var as_gather(const std::vector<OpVars>& chain, const Var& sparse) {
  Var total;
  for (const OpVars& scatter : chain) {
    const Var index = scatter.input("Index");
    const Var slots = first_occurrence(index, sparse.dim(0));
    const Var merged = scatter_rows(scatter.input("Rows"), take_rows(slots, index, -1), index.type().numel(),
                                    {.source = scatter.input("Source"), .factor = scatter.input("Factor")});
    total = total ? total + take_rows(merged, slots) : take_rows(merged, slots);
  }
  return view(total, sparse.shape(), sparse.lod());
}

}  // namespace

void keep_gradients_sparse(Program& program) {
  if (std::ranges::none_of(program.ops(), [](const OpDesc& op) { return op.type() == "scatter_rows"; })) return;
  rewrite(program, fold_into_scatters);

  // Adam: every row moves, so its one pass over the table reads the gradient through an index.
  std::unordered_map<VarId, Var> gathers;
  rewrite(program, [&](Rewriter& r) {
    if (r.op().provenance.role != Role::update || r.is("take_rows") || !fits_region(program, r.op())) return;
    std::vector<Var> inputs = vars_of(program, flatten(r.op().inputs));
    bool changed = false;
    for (Var& input : inputs) {
      const std::vector<OpVars> chain = scatters_of(r, input);
      if (chain.empty() || input.rank() != 2 || !is_float(input.dtype())) continue;
      if (!gathers.contains(input.id())) gathers[input.id()] = as_gather(chain, input);
      input = gathers.at(input.id());
      changed = true;
    }
    if (changed) r.replace(r.builder().clone_op(r.op(), inputs));
  });
  remove_dead_code(program);
}

}  // namespace lodc
