#pragma once

// What the code of an exported model is written in.

#include "lodc/formats/export/device/context.h"
#include "lodc/framework/base/arithmetic.h"
#include "lodc/framework/tensor/offsets.h"

namespace lodc {

/// A tensor that the caller gives a model, or an op its sub-block.
struct Input {
  const void* data;
  int64_t dims[LODC_MOST_AXES];
  /// Innermost first, since a sub-block may take only the inner levels.
  LevelOffsets lod[LODC_MOST_LEVELS];
};

inline int64_t sequences(LevelOffsets offsets) { return std::ssize(offsets) - 1; }

// Checks. Every address in the arena was worked out from the bounds, so these are what keeps a run inside it.

inline int64_t bounded(int64_t size, int64_t bound, const char* name) {
  if (size < 0) refuse(Status::bad_shape, "{} is {}", name, size);
  if (size > bound) refuse(Status::too_large, "{} is {}, but its bound is {}", name, size, bound);
  return size;
}

inline void check_lengths(LevelOffsets offsets, int64_t bound, const char* name) {
  for (size_t s = 0; s + 1 < offsets.size(); ++s) {
    const int64_t length = offsets[s + 1] - offsets[s];
    if (length > bound)
      refuse(Status::too_large, "sequence {} of {} has length {}, but the bound is {}", s, name, length, bound);
  }
}

inline void check_equal(int64_t a, int64_t b, const char* what) {
  if (a != b) refuse(Status::bad_shape, "{}, but this batch has {} and {}", what, a, b);
}

inline void check_equal(LevelOffsets a, LevelOffsets b, const char* what) {
  if (!std::equal(a.begin(), a.end(), b.begin(), b.end())) refuse(Status::bad_offsets, "{}, but they differ", what);
}

inline void check_dimension(int64_t size, const char* name) {
  if (size < 0) refuse(Status::bad_shape, "this batch makes a dimension negative: {} = {}", name, size);
}

inline LevelOffsets checked_level(LevelOffsets offsets, int64_t groups, int64_t items) {
  require(sequences(offsets) == groups, "a new level has the wrong number of sequences");
  check_offsets(offsets, items);
  return offsets;
}

// The caller's inputs.

/// The offsets are not read until `check_input`, by when their number is known to be within its bound.
inline LevelOffsets given_level(const int64_t* offsets, int64_t count, const char* name) {
  if (offsets == nullptr) refuse(Status::bad_argument, "the offsets of {} are null", name);
  if (count < 0) refuse(Status::bad_offsets, "{} has {} sequences", name, count);
  if (count >= PTRDIFF_MAX / 8) refuse(Status::too_large, "{} has {} sequences", name, count);
  return {offsets, static_cast<size_t>(count) + 1};
}

inline void check_input(const Input& input, int rank, int depth, const char* name, std::span<const std::byte> arena) {
  const auto check_place = [&](const void* data) {
    if (data == nullptr) refuse(Status::bad_argument, "the values of {} are null", name);
    if (reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(arena.data()) < arena.size())
      refuse(Status::bad_argument, "{} lies in the arena, which the run would overwrite; copy it", name);
  };
  if (std::find(input.dims, input.dims + rank, 0) == input.dims + rank) check_place(input.data);
  Failure::place = name;
  Failure::blame = Status::bad_offsets;
  for (int level = 0; level < depth; ++level) {
    check_place(input.lod[level].data());
    check_offsets(input.lod[level], level == 0 ? input.dims[0] : sequences(input.lod[level - 1]));
  }
}

// Loops over elements.

using Index = std::ptrdiff_t;
using kernels::convert;
using kernels::Opcode;

template <Opcode Code, class T>
[[gnu::always_inline]] inline T apply(T a, T b = {}, T c = {}) {
  return kernels::apply_scalar<Code>(a, b, c);
}

inline void copy_bytes(const void* from, int64_t bytes, void* to) {
  std::copy_n(elements<std::byte>(from), bytes, elements<std::byte>(to));
}

}  // namespace lodc
