#pragma once

// How each of Paddle's ops is translated. One with no rule runs as the registered op of that name, such as a user's.

#include "lodc/formats/paddle/import/call.h"

namespace lodc::paddle {

using Rule = std::function<void(Call&)>;
using Rules = std::map<std::string, Rule, std::less<>>;

/// Empty if lodc cannot run the op.
Rule find_rule(std::string_view type);

/// True if an attribute that no rule reads may have this value, which is spelt with commas between its items.
bool changes_nothing(std::string_view attribute, std::string_view value);

Rules math_rules();
Rules tensor_rules();
Rules image_rules();
Rules sequence_rules();
Rules array_rules();
Rules control_flow_rules();

/// Translates a `while` that DynamicRNN made as a `scan`. Returns false if the loop is anything else.
bool translate_as_scan(Call& loop, size_t block);

/// `types` has spaces between them.
void add(Rules& rules, std::string_view types, const Rule& rule);

/// The rule for an op that lodc has just as it is.
void same_name(Call& call);

/// The rule for an op whose result, Out, is a function of X.
Rule of_x(const std::function<Var(Call&, const Var&)>& function);

/// The rule for an op that lodc has, as `type` or under the same name, but that in Paddle heeds the LoD of one input
/// alone. If `slot` is empty, it heeds none.
Rule lod_from(const std::string& slot, const std::string& type = "");
/// The inputs that such a rule gives to `type`.
Inputs inputs_with_lod_from(Call& call, std::string_view type, std::string_view slot);

/// True for a program from before that release of Paddle. Some changed what an op computes.
bool is_before(const Call& call, int64_t major, int64_t minor = 0);

Var without_lod(const Var& x);

/// `result` with the LoD of `x` if it provably has its rows, and otherwise with none.
Var keeping_lod_of(const Var& x, const Var& result);

/// Many of Paddle's ops give the LoD of one input and never look at the others'. This is `other`, so that lodc does
/// not.
Var unchecked_beside(const Var& first, const Var& other);

}  // namespace lodc::paddle
