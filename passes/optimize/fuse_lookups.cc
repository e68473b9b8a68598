#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// The gather that gives `var`, if it has a vector of indices and this fill, and only the current op reads it.
std::optional<OpVars> sole_gather(const Rewriter& r, const Var& var, double fill) {
  auto gather = r.producer(var, "take_rows");
  const bool fits =
      gather && gather->input("Index").rank() == 1 && gather->attr<double>("fill") == fill && r.uses(var) == 1;
  return fits ? gather : std::nullopt;
}

void read_through_index(Rewriter& r) {
  if (r.is("take_rows")) {
    const double fill = r.attr<double>("fill");
    const auto gather = sole_gather(r, r.input("X"), fill);
    if (gather) r.replace(take_rows(gather->input("X"), take_rows(gather->input("Index"), r.input("Index"), -1), fill));
  } else if (r.is("segment_reduce") && !r.has_input("Index") && r.choice<Segment>("pooltype") != Segment::max) {
    const auto gather = sole_gather(r, r.input("X"), 0);
    if (!gather) return;
    r.replace(segment_reduce(gather->input("X"), r.attr<LoD>("lod"), r.choice<Segment>("pooltype"),
                             r.attr<double>("pad_value"), gather->input("Index")));
  } else if (r.is("scatter_rows") && !r.has_input("Source") && r.input("Index").rank() == 1) {
    const auto gather = sole_gather(r, r.input("Rows"), 0);
    if (!gather) return;
    r.replace(scatter_rows(gather->input("X"), r.input("Index"), r.attr<Dim>("height"),
                           {r.input("Base"), gather->input("Index"), r.input("Factor")}));
  }
}

}  // namespace

void fuse_lookups(Program& program) {
  if (std::ranges::none_of(program.ops(), [](const OpDesc& op) { return op.type() == "take_rows"; })) return;
  if (rewrite(program, read_through_index)) remove_dead_code(program);
}

}  // namespace lodc
