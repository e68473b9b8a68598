#pragma once

#include <span>
#include <string>
#include <vector>

#include "lodc/framework/types/dim.h"
#include "lodc/framework/types/dtype.h"
#include "lodc/framework/types/level.h"

namespace lodc {

inline constexpr int max_rank = 8;
inline constexpr int max_lod_depth = 64;

using Shape = std::vector<Dim>;

Dim product(std::span<const Dim> dims);

/// What is known of a variable before any batch: `f32[words.rows, 128] over words.0`.
struct Type {
  DType dtype = f32;
  Shape shape{};
  LoD lod{};

  int rank() const { return static_cast<int>(shape.size()); }
  /// The position of `axis`, which counts from the end if negative. Fails if there is no such axis.
  int axis(int64_t axis) const;
  Dim dim(int64_t index) const { return shape[axis(index)]; }
  Dim numel() const { return product(shape); }
  /// The product of the dimensions from `begin` up to `end`.
  Dim numel(int begin, int end) const { return product(std::span(shape).subspan(begin, end - begin)); }
  Dim bytes() const { return numel() * size_of(dtype); }
  /// The innermost level. Fails if there is no LoD.
  Level level() const;

  Type with_dtype(DType other) const { return {other, shape, lod}; }
  /// The same rows' shape, with `rows` of them grouped by `levels`.
  Type with_rows(Dim rows, LoD levels = {}) const;

  bool operator==(const Type&) const = default;
};

/// Fails if no tensor can have this rank, depth or size.
void check_limits(const Type& type);

/// Levels named `NAME.0`, `NAME.1` and so on, as the feed NAME has them.
LoD fed_lod(const std::string& name, int depth, Dim rows);

std::string to_string(const Type& type);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::Type> : lodc::TextFormatter {};
