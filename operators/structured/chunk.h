#pragma once

#include "lodc/framework/ir/builder.h"
#include "lodc/framework/runtime/executor.h"

namespace lodc {

/// How labels mark chunks. Each type has n tags: B and I; I and E; B, I, E and S; or just one. Tag k of type t is the
/// label t * n + k, and the label after the last of these means "outside".
enum class ChunkScheme : uint8_t { iob, ioe, iobes, plain };

struct ChunkOptions {
  ChunkScheme scheme = ChunkScheme::iob;
  std::vector<int64_t> excluded_types{};
};

/// One batch's scores and numbers of chunks, each of one element.
struct ChunkScores {
  Var precision, recall, f1;
  Var inferred, labelled, correct;
};

/// Compares the chunks of each innermost sequence. One is correct if its start, end and type are.
ChunkScores chunk_eval(const Arg& inference, const Var& label, int64_t chunk_types, const ChunkOptions& options = {});

/// Numbers of chunks, to total over batches. A ratio of nothing is 0.
struct ChunkCounts {
  int64_t inferred = 0;
  int64_t labelled = 0;
  int64_t correct = 0;

  /// Adds a run that fetched the three counts of `scores`.
  void add(const Results& results, const ChunkScores& scores);

  double precision() const;
  double recall() const;
  double f1() const;
};

}  // namespace lodc
