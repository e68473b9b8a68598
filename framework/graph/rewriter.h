#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lodc/framework/schema/op_view.h"

namespace lodc {

class Rewriter;
using RewriteRule = std::function<void(Rewriter&)>;

/// Shows `rule` each op of the root block in turn, and returns whether it changed any. It is the one way in which a
/// pass edits a program. Ops that the rule adds go in front of the current op, and the rule does not see them until
/// the next call. `order`, if given, lists by position the ops to keep, in their new order.
bool rewrite(Program& program, const RewriteRule& rule, std::optional<std::span<const int>> order = std::nullopt);

/// Drops the ops whose entry in `keep` is false.
void keep_ops(Program& program, const std::vector<bool>& keep);

/// The op that a rule is looking at, with earlier replacements already made in its inputs.
class Rewriter : public OpVars {
 public:
  /// Where the op stood before this rewrite.
  int position() const { return position_; }
  bool is(std::string_view type) const { return op().type() == type; }

  /// The op that gives `var`, if there is one and it has this type. An empty type matches any.
  std::optional<OpVars> producer(const Var& var, std::string_view type = {}) const;
  /// How many inputs, outputs and updates read `var`. May overcount after a replacement.
  int uses(const Var& var) const;

  /// Drops the op, and has later ops read these values of the same types in place of its results, slot after slot.
  void replace(const std::vector<Var>& values);
  void replace(const Var& value) { replace(std::vector{value}); }
  /// Has later ops read `value` in place of `old`, which an op that was already dropped gave.
  void redirect(VarId old, const Var& value);
  /// Drops the op. Each result that is still read must be redirected.
  void erase() { erased_ = true; }

 private:
  friend bool rewrite(Program&, const RewriteRule&, std::optional<std::span<const int>>);

  Rewriter(Program& program, const OpDesc& first);
  bool visit(OpDesc& op, int position, const RewriteRule& rule);
  void index_new_ops() const;
  VarId resolve(VarId var) const;

  int position_ = 0;
  bool erased_ = false;
  size_t first_new_var_ = 0;
  std::vector<VarId> replacements_;
  std::vector<bool> inherited_;
  // Kept up to date on demand, since a rule adds ops through the ordinary Builder.
  mutable std::vector<const OpDesc*> producers_;
  mutable std::vector<int> uses_;
  mutable size_t indexed_ops_ = 0;
};

}  // namespace lodc
