#pragma once

// Writes a plan as C++: a function for each call, and one that checks the inputs and makes the calls in order.

#include "lodc/formats/export/symbols.h"

namespace lodc::aot {

/// For each op of the plan or its sub-blocks that cannot be exported, its title. Calls before `first_call` do not
/// count.
std::vector<std::string> ops_that_stay(const Plan& plan, int first_call);

class PlanWriter {
 public:
  /// `name` starts those of its functions.
  PlanWriter(Unit& unit, const Layout& layout, Symbols& symbols, std::string name);

  /// For each of the plan's feeds, its place in an array of `count` Inputs. Returns the array's identifier.
  std::string declare_inputs(std::vector<int> places, size_t count);
  /// Adds the functions of the calls to the unit, and returns the statements that run the plan on the Inputs.
  /// `from_caller` says that nothing has checked those yet. Ask the Symbols for any other Tensor in `after_calls`.
  std::string write(bool from_caller, const std::function<void()>& after_calls = {});

 private:
  Dim dim(int size) const { return plan_.sizes[size].dim; }
  std::string input(size_t feed) const { return fmt::format("{}[{}]", inputs_, places_[feed]); }

  std::string learn(Dim extent, int stage, const std::string& value);
  std::string check_lengths(int level);
  std::string bind_feeds();
  std::string compare_feeds(bool from_caller);
  std::string checks(const Plan::Stage& stage);

  /// These add a function to the unit, and return the statement that calls it.
  std::string add_function(const char* kind, int index, const std::string& body);
  std::string add_measure(int index, int next_stage, const std::string& context, const std::string& statement);

  /// Writes the call, or the pair of one that measures and the next, which starts `next_stage`.
  void write_call(int index, int next_stage, std::vector<std::string>& stages);
  std::string write_copy(const Plan::Call& call);
  /// The call's Call, and the constants that it points to.
  std::string call_table(int index);

  struct Statements {
    std::string kernel;
    std::string measure{};
  };
  Statements kernel_statements(int index);
  Statements block_statements(int index);
  std::string add_body(int index, size_t which, const char* attribute);
  std::string room_table(int index, size_t first, size_t count) const;

  Unit& unit_;
  const Layout& layout_;
  const Plan& plan_;
  Symbols& symbols_;
  std::string name_;
  std::string inputs_;
  std::vector<int> places_;
};

}  // namespace lodc::aot
