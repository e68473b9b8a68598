#pragma once

#include <string>
#include <string_view>

#include "lodc/framework/ir/inference.h"
#include "lodc/framework/schema/op_view.h"
#include "lodc/framework/schema/requirements.h"

namespace lodc {

/// What a shape rule works with. To reject the op, call `lodc::require` or `lodc::fail` with the reason; the op, its
/// input types and the source line are added for you.
class InferShapeContext : public OpView, public Requirements {
 public:
  InferShapeContext(const Program& program, const OpDesc& op);

  /// On a list slot, each call adds a result.
  void set_output(std::string_view slot, Type type);
  /// Gives a result that is already set the LoD of an input.
  void share_lod(std::string_view from_input, std::string_view to_output);

  /// A level whose offsets depend on the data: `groups` sequences of at most `bound` items in all. The op needs a
  /// `site`, and a `measure` kernel that writes the offsets.
  Level fresh_level(std::string_view stem, Dim groups, Dim bound, bool takes_bound = false);
  /// A level that `measure` works out from the offsets of `sources` alone, so that one recipe on the same sources
  /// gives the same level. `exact` says that it has just `bound` items.
  Level derived_level(std::string_view recipe, const LoD& sources, Dim groups, Dim bound, bool exact = false);

  /// For an op that runs a sub-block once: the levels that `inner` makes are its own.
  void adopt_levels(const OpDesc& inner) {
    result_.new_levels.insert(result_.new_levels.end(), inner.new_levels.begin(), inner.new_levels.end());
  }

  Inference finish() &&;

 private:
  Level add_level(const NewLevel& level);

  Inference result_;
};

}  // namespace lodc
