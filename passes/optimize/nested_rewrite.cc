#include "lodc/passes/optimize/nested_rewrite.h"

#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/control/block_support.h"
#include "lodc/operators/control/branch.h"

namespace lodc {
namespace {

class NestedRewrite {
 public:
  NestedRewrite(Program& program, const OpCopier& rule) : builder_(program), rule_(rule) {}

  /// Empty if the op stays as it is.
  std::vector<Var> visit(const OpDesc& op, const std::vector<Var>& inputs) const {
    if (op.type() == "scan" || op.type() == "while") return copy_loop(op, inputs);
    if (op.type() != "cond") return rule_(op, inputs);
    const std::vector<Var> arguments(inputs.begin() + 1, inputs.end());
    return cond(
        inputs.front(), [&] { return copy_block(op, "if_true", arguments); },
        [&] { return copy_block(op, "if_false", arguments); });
  }

 private:
  std::vector<Var> copy_block(const OpDesc& owner, const char* attribute, const std::vector<Var>& arguments) const {
    return builder_.inline_block(owner.attr<BlockId>(attribute), arguments, [&](const OpDesc& op, const auto& inputs) {
      const ProvenanceScope scope(builder_.program(), derived_from(op), true);
      const std::vector<Var> results = visit(op, inputs);
      return results.empty() ? builder_.clone_op(op, inputs).all() : results;
    });
  }

  /// The last slot of either kind is Whole.
  std::vector<Var> copy_loop(OpDesc op, const std::vector<Var>& inputs) const {
    Program& program = builder_.program();
    const size_t whole_count = op.inputs.back().size();
    Dealer<Var> dealer(inputs);
    const std::vector<Var> others = dealer.take(inputs.size() - whole_count);
    const std::vector<Var> whole = dealer.rest();
    std::vector<Type> types = types_of(vars_of(program, program.block(op.attr<BlockId>("body")).arguments));
    types.resize(types.size() - whole_count);
    const BuiltBlock body = builder_.block(
        types, [&](const std::vector<Var>& own) { return copy_block(op, "body", joined({own, whole})); });
    op.set_attribute("body", body.id);
    op.inputs.back().resize(body.captures.size());
    return builder_.clone_op(op, joined({others, body.captures})).all();
  }

  Builder builder_;
  const OpCopier& rule_;
};

}  // namespace

void rewrite_nested(Program& program, const OpCopier& rule) {
  const NestedRewrite nested(program, rule);
  rewrite(program, [&](Rewriter& r) {
    const std::vector<Var> results = nested.visit(r.op(), vars_of(program, flatten(r.op().inputs)));
    if (!results.empty()) r.replace(results);
  });
}

}  // namespace lodc
