#pragma once

#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/control/scan_parts.h"

namespace lodc {

/// Rebuilds the current op, a scan, with some changes.
struct ScanCopy {
  explicit ScanCopy(Rewriter& rewriter) : r(rewriter), spec(scan_spec(rewriter)) {}

  Rewriter& r;
  /// Its step inputs may be replaced, with their arguments' types.
  ScanSpec spec;
  /// Makes the new body's arguments into what the old body's ops read.
  std::function<void(ScanParts<Var>&)> adapt_arguments{};
  OpCopier copier{};
  /// Variables of the old body to give for each item, after its own results.
  std::vector<VarId> more_results{};

  /// Replaces the op, and returns the further results. Whole inputs that nothing reads any more are dropped.
  std::vector<Var> replace();
};

/// Replaces the current op, a `while`, by one with another body. That is given the carried values and then the whole
/// inputs, of which the new loop has those that it reads.
void replace_loop(Rewriter& r, const BlockBody& body);

}  // namespace lodc
