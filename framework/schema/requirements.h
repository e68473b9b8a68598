#pragma once

#include <string_view>
#include <vector>

#include "lodc/framework/ir/op_desc.h"

namespace lodc {

/// What a shape rule or an expansion needs of its inputs.
class Requirements {
 public:
  // Each of these fails now if it is provably false, and becomes a check on each batch if it cannot be proved.
  // `what` names the things compared, as in "the rows of X and Scale".
  void require_equal(Dim a, Dim b, std::string_view what);
  void require_at_most(Dim a, Dim b, std::string_view what);
  void require_same_shape(const Shape& a, const Shape& b, std::string_view what);
  void require_same_lod(const LoD& a, const LoD& b, std::string_view what);
  static void require_same_dtype(const Type& a, const Type& b);

  const std::vector<Check>& checks() const { return checks_; }

 private:
  std::vector<Check> checks_;
};

}  // namespace lodc
