#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// The op of this type that gives `var`, if it has a vector of indices, and only the current op reads it.
std::optional<OpVars> sole_lookup(const Rewriter& r, const Var& var, std::string_view type) {
  auto lookup = r.producer(var, type);
  return lookup && lookup->input("Index").rank() == 1 && r.uses(var) == 1 ? lookup : std::nullopt;
}

std::optional<OpVars> sole_gather(const Rewriter& r, const Var& var, double fill) {
  auto gather = sole_lookup(r, var, "take_rows");
  return gather && gather->attr<double>("fill") == fill ? gather : std::nullopt;
}

void pool_through_index(Rewriter& r) {
  if (const auto gather = sole_gather(r, r.input("X"), 0)) {
    r.replace(segment_reduce(gather->input("X"), r.attr<LoD>("lod"), r.choice<Segment>("pooltype"),
                             r.attr<double>("pad_value"), gather->input("Index")));
  } else if (const auto lookup = sole_lookup(r, r.input("X"), "take_quantized_rows")) {
    r.replace(
        append_op("pool_quantized_rows",
                  {{"X", lookup->input("X")}, {"Scale", lookup->input("Scale")}, {"Index", lookup->input("Index")}},
                  r.op().named_attributes())
            .all());
  }
}

void read_through_index(Rewriter& r) {
  if (r.is("take_rows")) {
    const double fill = r.attr<double>("fill");
    const auto gather = sole_gather(r, r.input("X"), fill);
    if (gather) r.replace(take_rows(gather->input("X"), take_rows(gather->input("Index"), r.input("Index"), -1), fill));
  } else if (r.is("segment_reduce") && !r.has_input("Index") && r.choice<Segment>("pooltype") != Segment::max) {
    pool_through_index(r);
  } else if (r.is("scatter_rows") && !r.has_input("Source") && r.input("Index").rank() == 1) {
    const auto gather = sole_gather(r, r.input("Rows"), 0);
    if (!gather) return;
    r.replace(scatter_rows(gather->input("X"), r.input("Index"), r.attr<Dim>("height"),
                           {r.input("Base"), gather->input("Index"), r.input("Factor")}));
  }
}

}  // namespace

void fuse_lookups(Program& program) {
  const auto looks_up = [](const OpDesc& op) { return op.type() == "take_rows" || op.type() == "take_quantized_rows"; };
  if (std::ranges::none_of(program.ops(), looks_up)) return;
  if (rewrite(program, read_through_index)) remove_dead_code(program);
}

}  // namespace lodc
