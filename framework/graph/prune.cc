#include "lodc/framework/graph/prune.h"

#include "lodc/framework/graph/graph.h"
#include "lodc/framework/graph/mentions.h"
#include "lodc/framework/graph/rewriter.h"

namespace lodc {
namespace {

/// Strikes from `needed` what a feed of this type tells, and returns whether that was anything.
bool supply(const Type& feed, Mentions& needed) {
  size_t supplied = 0;
  for (const Dim dim : feed.shape) supplied += needed.symbols.erase(dim);
  for (const Level level : feed.lod) supplied += needed.levels.erase(level) + needed.symbols.erase(level.groups());
  return supplied > 0;
}

void prune_arguments(Program& program) {
  std::vector<bool> used(program.var_count());
  Mentions needed;
  for (const OpDesc& op : program.ops()) {
    for (const VarId input : flatten(op.inputs)) used[index_of(input)] = true;
    needed.add(program, op);
  }
  for (const Check& check : program.assumptions) needed.add(check);
  for (const Output& output : program.outputs) used[index_of(output.var)] = true;
  for (const auto& [target, value] : program.updates) used[index_of(target)] = used[index_of(value)] = true;

  // A feed whose data nothing reads is still needed if no other feed gives an extent or level that is.
  const std::vector<VarId> feeds = program.arguments(VarKind::feed);
  for (bool added = true; added;) {
    for (const VarId feed : feeds) {
      if (used[index_of(feed)]) needed.add(program.var(feed).type);
    }
    for (const VarId feed : feeds) {
      if (used[index_of(feed)]) supply(program.var(feed).type, needed);
    }
    added = false;
    for (const VarId feed : feeds) {
      if (!used[index_of(feed)] && supply(program.var(feed).type, needed)) added = used[index_of(feed)] = true;
    }
  }
  std::erase_if(program.block().arguments, [&](VarId argument) {
    if (!used[index_of(argument)]) program.forget(argument);
    return !used[index_of(argument)];
  });
}

void set_is_test(Program& program, BlockId block) {
  for (OpDesc& op : program.block(block).ops) {
    if (op.schema->has_attribute("is_test")) op.set_attribute("is_test", true);
    for (const Attribute& attribute : op.attributes) {
      if (const auto* body = attribute.get_if<BlockId>()) set_is_test(program, *body);
    }
  }
}

std::vector<Output> resolve(const Program& program, const std::vector<VarRef>& outputs) {
  if (outputs.empty()) return program.default_outputs();
  std::vector<Output> resolved;
  resolved.reserve(outputs.size());
  for (const VarRef& output : outputs) resolved.push_back(output.in(program));
  return resolved;
}

}  // namespace

Program with_outputs(const Program& program, const std::vector<VarRef>& outputs) {
  require(program.cursor.block == BlockId::root, "the program is still inside a sub-block");
  Program copy = program;
  copy.outputs = resolve(program, outputs);
  copy.cursor.provenance.reset();
  return copy;
}

void prune(Program& program) {
  const Graph graph(program);
  keep_ops(program, graph.reachable(graph.roots()));
  for (const OpDesc& op : program.ops()) {
    program.assumptions.insert(program.assumptions.end(), op.checks.begin(), op.checks.end());
  }
  prune_arguments(program);
}

void switch_to_inference(Program& program) {
  program.updates.clear();
  set_is_test(program, BlockId::root);
}

Program for_inference(const Program& program, const std::vector<VarRef>& outputs) {
  Program cut = with_outputs(program, outputs);
  require(!cut.outputs.empty(), "an inference program needs an output");
  switch_to_inference(cut);
  prune(cut);
  cut.assumptions.clear();  // its ops still have their checks, and a later fetch may need fewer of them
  return cut;
}

}  // namespace lodc
