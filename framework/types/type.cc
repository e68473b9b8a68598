#include "lodc/framework/types/type.h"

#include "lodc/framework/base/arithmetic.h"

namespace lodc {

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = result * dim;
  return result;
}

int Type::axis(int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "{} has no axis {}", *this, axis);
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Level Type::level() const {
  require(!lod.empty(), "needs sequences, but {} has no LoD", *this);
  return lod.back();
}

Type Type::with_rows(Dim rows, LoD levels) const {
  Type result{dtype, shape, std::move(levels)};
  result.shape[axis(0)] = rows;
  return result;
}

void check_limits(const Type& type) {
  require(type.rank() <= max_rank, "rank {} is above the limit of {}", type.rank(), max_rank);
  require(type.lod.size() <= max_lod_depth, "LoD depth {} is above the limit of {}", type.lod.size(), max_lod_depth);
  require(type.lod.empty() || type.rank() > 0, "{} has a LoD but no rows", type);
  int64_t bytes = size_of(type.dtype);
  for (const Dim dim : type.shape) {
    if (!dim.is_constant()) continue;
    require(dim.value() >= 0, "{} has a negative dimension; a size that varies needs a name", type);
    bytes = checked_multiply(bytes, std::max<int64_t>(dim.value(), 1));
  }
}

LoD fed_lod(const std::string& name, int depth, Dim rows) {
  require(depth >= 0 && depth <= max_lod_depth, "LoD depth must be from 0 to {}, not {}", max_lod_depth, depth);
  LoD lod;
  for (int k = depth - 1; k >= 0; --k) {
    lod.insert(lod.begin(), Level::fed(fmt::format("{}.{}", name, k), lod.empty() ? rows : lod.front().groups()));
  }
  return lod;
}

std::string to_string(const Type& type) {
  std::string text = fmt::format("{}[{}]", type.dtype, fmt::join(type.shape, ", "));
  if (type.lod.size() == 1) return fmt::format("{} over {}", text, type.lod.front());
  if (type.lod.size() > 1) return fmt::format("{} over ({})", text, fmt::join(type.lod, ", "));
  return text;
}

}  // namespace lodc
