#pragma once

// Gives everything that a plan holds a fixed place in the arena, for the largest batch within the bounds.

#include <memory>

#include "lodc/formats/export/bounds.h"

namespace lodc::aot {

/// Where a sub-block's op copies a tensor to. Places are from the start of the call's own block.
struct RoomLayout {
  int64_t data = 0, bytes = 0, offsets = 0, entries = 0;
  /// For messages.
  std::string bounds{};
};

struct Layout;

/// What a call needs beyond the plan's buffers, in one block that lasts from its measuring to its end.
struct CallLayout {
  int64_t start = 0;
  int64_t bytes = 0;
  /// The block starts with the sub-blocks' arena, which they share, and the WorkLists.
  std::vector<std::unique_ptr<Layout>> bodies;
  int64_t list_entries = 0;
  std::vector<RoomLayout> rooms;
  /// Of a scan: how many sequences go side by side, and where their order is kept.
  int64_t width = 0;
  int64_t order = 0;
  /// For each level that it measures, where the offsets are in the plan's arena.
  std::vector<int64_t> levels;
};

struct Layout {
  /// With `prepares`, the plan's prepared values are worked out in each run, and not at export.
  Layout(const Plan& given, Bounds known, bool prepares);

  const Plan& plan;
  Bounds bounds;
  int first_call;
  /// By buffer: where it starts, or `Plan::none` if it is not in the arena.
  std::vector<int64_t> starts;
  /// By call. A call that measures has its share in the next.
  std::vector<CallLayout> calls;
  int64_t bytes = 0;
};

}  // namespace lodc::aot
