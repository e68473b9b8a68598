#include <unordered_map>

#include "lodc/framework/graph/mentions.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/control/block_support.h"
#include "lodc/passes/optimize/passes.h"
#include "lodc/passes/optimize/scan_copy.h"

namespace lodc {
namespace {

/// Rebuilds one `while`. Its body is held as a program of its own, whose variables are called inner.
class LoopRewrite {
 public:
  explicit LoopRewrite(Rewriter& r) : r_(r), body_(extract_block(r.program(), r.attr<BlockId>("body"))) {
    for (const VarId input : flatten(r.op().inputs)) known_outside_.add(r.program().var(input).type);
  }

  void run() {
    // A block has nowhere to keep the checks of ops that are gone.
    expand_composites_where(body_, [](const OpDesc& op) { return op.checks.empty(); });
    if (!body_.assumptions.empty()) return;
    find_unchanged_arguments();
    hoist();
    rebuild();
  }

 private:
  /// The whole inputs, and the carried values that each pass gives back as they are.
  void find_unchanged_arguments() {
    std::unordered_map<VarId, VarId> originals;
    const auto original = [&](VarId var) { return originals.contains(var) ? originals.at(var) : var; };
    for (const OpDesc& op : body_.ops()) {
      if (op.type() == "assign" || op.type() == "view") originals[op.outputs[0][0]] = original(op.inputs[0][0]);
    }
    const std::vector<Var> given = joined({r_.inputs("Init"), r_.inputs("Whole")});
    for (size_t k = 0; k < given.size(); ++k) {
      const VarId argument = body_.block().arguments[k];
      const auto fits = [&](VarId var) { return original(var) == argument && body_.var(var).type == given[k].type(); };
      if (k >= r_.op().input("Init").size() || (fits(argument) && fits(body_.outputs[k + 1].var)))
        outside_[argument] = given[k];
    }
  }

  /// It must not fail, since the loop may make no pass.
  bool is_invariant(const OpDesc& op) const {
    const OpSchema& schema = *op.schema;
    if (schema.can_fail() && !schema.is_alias()) return false;
    if (schema.is_random() || schema.has_bodies() || !op.checks.empty() || !op.new_levels.empty()) return false;
    Mentions needed;
    needed.add(body_, op);
    return std::ranges::all_of(flatten(op.inputs), [&](VarId input) { return outside_.contains(input); }) &&
           std::ranges::all_of(needed.symbols, [&](Dim symbol) { return known_outside_.symbols.contains(symbol); }) &&
           std::ranges::all_of(needed.levels, [&](Level level) { return known_outside_.levels.contains(level); });
  }

  /// Emits the invariant ops in front of the loop.
  void hoist() {
    for (const OpDesc& op : body_.ops()) {
      if (!is_invariant(op)) continue;
      std::vector<Var> inputs;
      for (const VarId input : flatten(op.inputs)) inputs.push_back(outside_.at(input));
      const std::vector<Var> results = r_.builder().import_op(body_, op, inputs).all();
      for (size_t k = 0; const VarId output : flatten(op.outputs)) outside_[output] = results[k++];
    }
  }

  void rebuild() {
    replace_loop(r_, [&](std::vector<Var> arguments) {
      for (size_t k = 0; const VarId inner : body_.block().arguments) {
        if (outside_.contains(inner)) arguments[k] = outside_.at(inner);
        ++k;
      }
      return r_.builder().inline_block(body_, BlockId::root, arguments, [&](const OpDesc& op, const auto& inputs) {
        // A constant stays too, where it fuses.
        if (op.type() == "fill_constant" || !outside_.contains(op.outputs[0][0]))
          return r_.builder().import_op(body_, op, inputs).all();
        std::vector<Var> results;
        for (const VarId output : flatten(op.outputs)) results.push_back(outside_.at(output));
        return results;
      });
    });
  }

  Rewriter& r_;
  Program body_;
  Mentions known_outside_;
  /// The value of each inner variable that is the same in every pass.
  std::unordered_map<VarId, Var> outside_;
};

}  // namespace

void hoist_from_loops(Program& program) {
  if (std::ranges::none_of(program.ops(), [](const OpDesc& op) { return op.type() == "while"; })) return;
  rewrite(program, [](Rewriter& r) {
    if (r.is("while")) LoopRewrite(r).run();
  });
  remove_dead_code(program);
}

}  // namespace lodc
