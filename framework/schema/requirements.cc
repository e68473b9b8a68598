#include "lodc/framework/schema/requirements.h"

namespace lodc {

void Requirements::require_equal(Dim a, Dim b, std::string_view what) {
  if (a == b) return;
  require(!provably_different(a, b), "{} must agree, but are {} and {}", what, a, b);
  checks_.push_back({std::pair(a, b), fmt::format("{} must agree", what)});
}

void Requirements::require_at_most(Dim a, Dim b, std::string_view what) {
  const Dim larger = max(a, b);
  if (larger == b) return;
  require(!provably_different(larger, b), "{} must be at most {}, not {}", what, b, a);
  checks_.push_back({std::pair(larger, b), fmt::format("{} must be at most {}", what, b)});
}

void Requirements::require_same_shape(const Shape& a, const Shape& b, std::string_view what) {
  if (a == b) return;
  require(a.size() == b.size(), "{} must have one shape, but have ranks {} and {}", what, a.size(), b.size());
  for (size_t axis = 0; axis < a.size(); ++axis)
    require_equal(a[axis], b[axis], fmt::format("axis {} of {}", axis, what));
}

void Requirements::require_same_lod(const LoD& a, const LoD& b, std::string_view what) {
  require(a.size() == b.size(), "{} must be grouped alike, but have {} and {} LoD levels", what, a.size(), b.size());
  for (size_t k = 0; k < a.size(); ++k) {
    if (a[k] == b[k]) continue;
    require(!provably_different(a[k].groups(), b[k].groups()) && !provably_different(a[k].items(), b[k].items()),
            "{} must be grouped alike, but the levels {} and {} differ in size", what, a[k], b[k]);
    checks_.push_back({std::pair(a[k], b[k]), fmt::format("{} must be grouped alike", what)});
  }
}

void Requirements::require_same_dtype(const Type& a, const Type& b) {
  require(a.dtype == b.dtype, "{} and {} do not mix; cast one of them", a.dtype, b.dtype);
}

}  // namespace lodc
