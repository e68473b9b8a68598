#pragma once

// Finds the ops that read weights. A weight is a parameter, or any value that follows from parameters alone, such as
// the part of a GRU's matrix that its gates use.

#include <optional>
#include <set>
#include <unordered_map>

#include "lodc/framework/ir/builder.h"

namespace lodc {

struct WeightUse {
  enum class Kind : uint8_t { product, convolution, lookup, storage };

  Kind kind;
  /// The weight's place among the op's inputs.
  size_t input;
  /// Its channels are its columns.
  bool transposed = false;
};

class WeightUses {
 public:
  /// Expands the composite ops that read weights, and moves work on weights alone out of every block. The parameters
  /// that `keep` names give no weights.
  WeightUses(Program& program, const std::vector<std::string>& keep);

  /// For an op as `rewrite_nested` shows it. Empty unless int8 can serve it, in at most half the memory.
  std::optional<WeightUse> of(const OpDesc& op, const std::vector<Var>& inputs) const;
  /// That of a parameter that it follows from.
  const std::string& name_of(const Var& weight) const { return program_.var(*sources_.at(weight.id()).begin()).name; }

 private:
  bool is_weight(const Var& var) const;
  bool is_fixed(const OpDesc& op, const std::vector<Var>& inputs) const;
  void note(const std::vector<Var>& inputs, const std::vector<Var>& results);
  void find_fixed_values();
  std::vector<Var> open_up(const OpDesc& op, const std::vector<Var>& inputs);

  Program& program_;
  std::set<std::string> keep_;
  /// For each value of the root block that is the same in every run, the parameters that it follows from.
  std::unordered_map<VarId, std::set<VarId>> sources_;
};

}  // namespace lodc
