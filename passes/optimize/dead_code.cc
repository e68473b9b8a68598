#include "lodc/framework/graph/graph.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {

void remove_dead_code(Program& program) {
  const Graph graph(program);
  keep_ops(program, graph.reachable(graph.roots()));
}

}  // namespace lodc
