#pragma once

// The C++ that stands for a plan's sizes, levels and tensors. Each is declared when it is first asked for.

#include "lodc/formats/export/layout.h"
#include "lodc/formats/export/unit.h"

namespace lodc::aot {

class Symbols {
 public:
  /// Gives the array that holds a buffer which is neither in the arena nor fed, such as a parameter's.
  using Stored = std::function<std::string(int buffer)>;

  /// The plan's arena starts at `base`.
  Symbols(Unit& unit, const Layout& layout, int64_t base, Stored stored = {});

  /// Has a sub-block use the variables of the plan around it for what it imports.
  void import_from(Symbols& outer, const Plan::Body& body);

  /// The variable for an extent that `stage` learns.
  std::string declare(Dim extent, int stage);
  std::string expression(Dim dim);
  /// A pointer to a variable that holds the size.
  std::string size_pointer(Dim dim);
  /// The statements that set those variables, for the sizes that become known in a stage.
  const std::string& assignments(int stage) const { return assignments_.at(stage); }

  std::string level(int index);
  int64_t base() const { return base_; }
  std::string place(int64_t offset) const { return fmt::format("arena + {}", base_ + offset); }
  std::string address(int buffer);
  /// The variable that holds a feed's address.
  std::string declare_feed(const Plan::Feed& feed);
  /// A pointer to the value's Tensor.
  std::string tensor(int value);
  std::string name_of(int value) const { return plan_.program.name_of(plan_.values[value].var); }

 private:
  std::string operand(Dim dim);

  Unit& unit_;
  const Layout& layout_;
  const Plan& plan_;
  int64_t base_;
  Stored stored_;
  std::unordered_map<Dim, std::string> sizes_;
  std::unordered_map<Dim, int> stages_;
  std::vector<std::string> assignments_;
  std::map<int, std::string> levels_;
  std::map<int, std::string> addresses_;
  std::set<int> fed_;
  std::map<int, std::string> tensors_;
};

/// The elements of an `assign_value`.
inline const LoDTensor& listed_value(const Plan::Call& call) { return std::any_cast<const LoDTensor&>(call.params); }

}  // namespace lodc::aot
