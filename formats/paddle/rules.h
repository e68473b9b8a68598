#pragma once

// How each of Paddle's ops is translated. An op that lodc has under the same name needs a rule only where they differ.

#include "lodc/formats/paddle/call.h"

namespace lodc::paddle {

using Rule = std::function<void(Call&)>;
using Rules = std::map<std::string, Rule, std::less<>>;

/// Empty if lodc cannot run the op.
Rule find_rule(std::string_view type);

/// True if an attribute that no rule reads may have this value, which is spelt with commas between its items.
bool changes_nothing(std::string_view attribute, std::string_view value);

Rules tensor_rules();
Rules layer_rules();
Rules array_rules();
Rules control_flow_rules();

/// Translates a `while` that DynamicRNN made as a `scan`. Returns false if the loop is anything else.
bool translate_as_scan(Call& loop, size_t block);

Var without_lod(const Var& x);

/// Many of Paddle's ops give the LoD of one input and never look at the others'. This is `other`, so that lodc does
/// not.
Var unchecked_beside(const Var& first, const Var& other);

}  // namespace lodc::paddle
