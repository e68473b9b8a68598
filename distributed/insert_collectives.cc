#include "lodc/distributed/collective_ops.h"
#include "lodc/distributed/passes.h"
#include "lodc/distributed/placement.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc::mpi {
namespace {

/// What a size comes to for the whole batch, as an f64.
Var whole_extent(const Builder& builder, const Placement& placement, Dim size) {
  if (!placement.is_split(size)) return extent(builder, size, f64);
  if (size.kind() == Dim::Kind::symbol) return all_reduce(extent(builder, size, f64));
  Var total = whole_extent(builder, placement, size.operands().front());
  for (const Dim operand : size.operands().subspan(1)) {
    const Var next = whole_extent(builder, placement, operand);
    if (size.kind() == Dim::Kind::sum) total = total + next;
    if (size.kind() == Dim::Kind::product) total = total * next;
    if (size.kind() == Dim::Kind::floor_div) total = where(equal(next, 0), 0, floor(total / next));
    if (size.kind() == Dim::Kind::min) total = elementwise_min(total, next);
    if (size.kind() == Dim::Kind::max) total = elementwise_max(total, next);
  }
  return total;
}

/// The fold of the ranks' own extremes. MPI's own maximum would treat a NaN differently.
Var whole_extreme(const std::string& type, const Var& own) {
  const Var row = view(own, {1, own.type().numel()});
  const Var all = all_gather_rows(fill_constant(Builder(own), {1}, i64, 0), row).rows;
  return view(append_op(type, {{"X", all}}), own.shape());
}

void add_collective(Rewriter& r, Placement& placement) {
  const OpView op = r.view();
  if (!placement.reads_batch(op)) return;
  const auto own_results = [&] { return r.builder().clone_op(r.op(), vars_of(r.program(), flatten(r.op().inputs))); };
  if (r.is("extent")) {
    r.replace(cast(whole_extent(r.builder(), placement, r.attr<Dim>("size")), r.output("Out").dtype()));
  } else if ((r.is("reduce_max") || r.is("reduce_min")) && !placement.is_split(op.output("Out"))) {
    r.replace(whole_extreme(r.op().type(), own_results()));
  } else if (r.is("accuracy")) {
    const OpResult own = own_results();
    const Var correct = all_reduce(own["Correct"]);
    const Var total = all_reduce(own["Total"]);
    const Var divisor = cast(total, f64);
    r.replace({cast(cast(correct, f64) / where(divisor > 0, divisor, 1), f32), correct, total});
  } else {
    const std::vector<VarId> terms = placement.terms_of(op, [&](VarId var) { return r.uses({r.program(), var}) > 0; });
    if (terms.empty()) return;
    const std::vector<VarId> old = flatten(r.op().outputs);
    std::vector<Var> results = own_results().all();
    for (size_t k = 0; k < old.size(); ++k) {
      if (std::ranges::contains(terms, old[k])) results[k] = all_reduce(results[k]);
    }
    r.replace(results);
  }
}

/// Gives each rank random numbers of its own for its examples. Those for a whole tensor stay the same on all.
void separate_draws(Program& program, BlockId block, const Placement& placement, int64_t rank) {
  constexpr int bits_of_site = 40;
  for (OpDesc& op : program.block(block).ops) {
    if (op.schema->is_random() && placement.reads_batch(OpView(program, op)))
      op.set_attribute("site", op.attr<int64_t>("site") | rank << bits_of_site);
    for (const Attribute& attribute : op.attributes) {
      if (const auto* body = attribute.get_if<BlockId>()) separate_draws(program, *body, placement, rank);
    }
  }
}

}  // namespace

void insert_collectives(Program& program, const Options& options, int rank) {
  Placement placement(program, options);
  rewrite(program, [&](Rewriter& r) { add_collective(r, placement); });
  remove_dead_code(program);
  separate_draws(program, BlockId::root, placement, rank);
}

}  // namespace lodc::mpi
