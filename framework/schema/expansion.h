#pragma once

#include <string_view>
#include <vector>

#include "lodc/framework/schema/op_view.h"
#include "lodc/framework/schema/requirements.h"

namespace lodc {

/// What a composite op's rule works with: it builds the results from the inputs, out of other ops.
class Expansion : public OpVars, public Requirements {
 public:
  /// Runs the op's rule, which adds its ops at the cursor.
  Expansion(Program& program, const OpDesc& op);

  /// On a list slot, each call adds a result.
  void set_output(std::string_view slot, const Var& value) {
    results_[op().schema->output_index(slot)].push_back(value);
  }

  /// What stands for each of the op's results, by slot.
  const std::vector<std::vector<Var>>& results() const { return results_; }
  std::vector<Var> flat_results() const;

 private:
  std::vector<std::vector<Var>> results_;
};

}  // namespace lodc
