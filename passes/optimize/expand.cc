#include "lodc/framework/graph/rewriter.h"
#include "lodc/framework/schema/expansion.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {

void expand_composites(Program& program) {
  expand_composites_where(program, [](const OpDesc&) { return true; });
}

void expand_composites_where(Program& program, bool (*wanted)(const OpDesc&)) {
  constexpr int deepest = 256;
  const auto is_composite = [&](const OpDesc& op) { return wanted(op) && op.schema->expands(OpView(program, op)); };
  for (int depth = 0;; ++depth) {
    const auto left = std::ranges::find_if(program.ops(), is_composite);
    if (left == program.ops().end()) return;
    require(depth < deepest, "{}: its expansion does not end", title(*left));
    rewrite(program, [&](Rewriter& r) {
      if (!is_composite(r.op())) return;
      const Expansion expansion(program, r.op());
      for (Check check : expansion.checks()) {
        check.op = title(r.op());
        program.assumptions.push_back(std::move(check));
      }
      r.replace(expansion.flat_results());
    });
    // An expansion gives every result, and those that nothing reads must not run, or fail, even at -O0.
    remove_dead_code(program);
  }
}

}  // namespace lodc
