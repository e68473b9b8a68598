#include "lodc/distributed/collective_ops.h"
#include "lodc/distributed/passes.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/passes/optimize/passes.h"
#include "lodc/passes/optimize/scatter_chain.h"

namespace lodc::mpi {
namespace {

/// This rank's term of `var`, if that is a sum over the ranks which only the current op reads.
Var own_term(const Rewriter& r, const Var& var) {
  const auto reduce = r.producer(var, "all_reduce");
  return reduce && r.uses(var) == 1 ? reduce->input("X") : Var();
}

/// A parameter that is used several times is then sent once.
void add_before_sending(Rewriter& r) {
  if (r.is("view")) {
    if (const Var term = own_term(r, r.input("X"))) r.replace(all_reduce(r.builder().clone_op(r.op(), {term})));
  } else if (r.is("sum")) {
    std::vector<Var> terms;
    std::vector<Var> whole;
    for (const Var& x : r.inputs("X")) {
      const Var term = own_term(r, x);
      term ? terms.push_back(term) : whole.push_back(x);
    }
    if (terms.size() < 2) return;
    whole.push_back(all_reduce(sum(terms)));
    r.replace(whole.size() == 1 ? whole.front() : sum(whole));
  }
}

/// Adds the scatters that `var` is the sum of to `chain`. False if any part of it is dense.
bool find_scatters(const Rewriter& r, const Var& var, ScatterChain& chain) {
  if (const auto total = r.producer(var, "sum"))
    return std::ranges::all_of(total->inputs("X"), [&](const Var& x) { return find_scatters(r, x, chain); });
  const ScatterChain own = scatters_of(r, var);
  chain.insert(chain.end(), own.begin(), own.end());
  return !own.empty();
}

/// Each id once, with the sum of its rows.
MergedRows distinct_rows(const Rewriter& r, const ScatterChain& chain) {
  const OpVars& first = chain.front();
  const auto distinct = r.producer(first.input("Index"), "distinct_ids");
  const bool merged = chain.size() == 1 && flatten(first.op().inputs).size() == 2 && distinct &&
                      distinct->output("Out").id() == first.input("Index").id();
  return merged ? MergedRows{first.input("Index"), first.input("Rows")} : merge_rows(r, chain);
}

void send_rows(Rewriter& r) {
  constexpr size_t most_lookups = 256;  // as for any sparse gradient
  ScatterChain chain;
  if (!r.is("all_reduce") || !find_scatters(r, r.input("X"), chain) || chain.size() > most_lookups) return;
  const MergedRows own = distinct_rows(r, chain);
  const GatheredRows all = all_gather_rows(own.index, own.rows);
  r.replace(scatter_rows(all.rows, all.index, r.input("X").dim(0)));
}

}  // namespace

void shrink_collectives(Program& program) {
  if (!std::ranges::contains(program.ops(), "all_reduce", &OpDesc::type)) return;
  for (const auto rule : {add_before_sending, send_rows}) {
    if (rewrite(program, rule)) remove_dead_code(program);
  }
}

}  // namespace lodc::mpi
