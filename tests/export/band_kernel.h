#pragma once

// The kernel of a user's op, for ops_test.cc.

#include <lodc/operators/portable/context.h>

namespace user {

enum class Side { inside, outside };

struct Band {
  lodc::Reals limits;
  Side side;
  std::array<int32_t, 2> marks;
};

template <class T>
void band_kernel(const lodc::KernelContext& k) {
  const Band& band = k.params<Band>();
  const bool strict = k.attr<lodc::String>("mode") == "strict";
  T* out = k.output("Out").data<T>();
  for (const T x : k.input("X").values<T>()) {
    lodc::require(!strict || x >= 0, "{} is negative", x);
    const bool inside = x >= band.limits[0] && x <= band.limits[1];
    *out++ = static_cast<T>(band.marks[inside == (band.side == Side::inside) ? 1 : 0]);
  }
}

}  // namespace user
