#pragma once

#include <string_view>
#include <vector>

#include "lodc/framework/schema/op_view.h"

namespace lodc {

/// What an op's gradient rule works with. The rule adds ordinary ops; those that nothing needs are dropped again.
/// The driver sums fan-in and gives each gradient its variable's LoD.
class GradOpMaker : public OpVars {
 public:
  using OpVars::OpVars;
  GradOpMaker(const GradOpMaker&) = delete;
  GradOpMaker& operator=(const GradOpMaker&) = delete;
  virtual ~GradOpMaker() = default;

  /// The gradient of a result: zeros if nothing used the result.
  Var output_grad(std::string_view slot, size_t index = 0) { return gradient_of(output(slot, index)); }
  bool has_output_grad(std::string_view slot, size_t index = 0) const { return has_gradient(output(slot, index)); }
  /// False if the input is absent or nothing asks for its gradient.
  bool wants(std::string_view slot, size_t index = 0) const {
    const OpSchema& schema = *op().schema;
    return has_input(slot) && schema.inputs()[schema.input_index(slot)].differentiable && is_wanted(input(slot, index));
  }
  /// Ignored unless `wants(slot, index)`.
  void set_input_grad(std::string_view slot, const Var& gradient, size_t index = 0) {
    if (wants(slot, index)) contribute(input(slot, index), gradient);
  }

  /// For an op with a sub-block. Adds at the cursor the ops that take the gradients of the block's results, `seeds`,
  /// to those of its `arguments`. An empty Var stands for a result with no gradient, and for an argument that is not
  /// `wanted` or not a float.
  virtual std::vector<Var> block_gradients(BlockId block, const std::vector<Var>& arguments,
                                           const std::vector<Var>& seeds, const std::vector<bool>& wanted) = 0;

 protected:
  virtual Var gradient_of(const Var& output) = 0;
  virtual bool has_gradient(const Var& output) const = 0;
  virtual bool is_wanted(const Var& input) const = 0;
  virtual void contribute(const Var& input, const Var& gradient) = 0;
};

}  // namespace lodc
