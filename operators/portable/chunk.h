#pragma once

#include <algorithm>

#include "lodc/operators/portable/context.h"

namespace lodc {

inline double chunk_ratio(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

struct Chunking {
  /// A label's type is what is left without so many low bits, since each scheme has 1, 2 or 4 tags.
  int tag_bits;
  /// For each tag, a bit that says whether a chunk can go on after it, and whether one can go on with it.
  unsigned leading, following;
  int64_t types;
  Ints excluded;

  int64_t outside() const { return types << tag_bits; }
  int64_t type(int64_t label) const { return label >> tag_bits; }
  int64_t tag(int64_t label) const { return label & ((1 << tag_bits) - 1); }

  // These give 0 or 1, so that counting needs no branches, which could not be predicted.
  unsigned counts(int64_t label) const {
    if (std::ranges::binary_search(excluded, type(label))) return 0;
    return label != outside() ? 1 : 0;
  }
  unsigned same_type(int64_t a, int64_t b) const { return type(a) == type(b) ? 1 : 0; }
  unsigned continues(int64_t before, int64_t next) const {
    return same_type(before, next) & leading >> tag(before) & following >> tag(next);
  }
};

struct ChunkTally {
  int64_t inferred = 0, labelled = 0, correct = 0;
};

inline void count_chunks(const Chunking& chunking, const int64_t* inference, const int64_t* label, int64_t begin,
                         int64_t end, ChunkTally& counts) {
  // Whether both sides are in a chunk that counts, of one type and with one start.
  unsigned alike = 0;
  for (int64_t row = begin; row < end; ++row) {
    const unsigned inferred_goes_on = row > begin ? chunking.continues(inference[row - 1], inference[row]) : 0;
    const unsigned labelled_goes_on = row > begin ? chunking.continues(label[row - 1], label[row]) : 0;
    const unsigned inferred = ~inferred_goes_on & chunking.counts(inference[row]);
    const unsigned labelled = ~labelled_goes_on & chunking.counts(label[row]);
    counts.inferred += inferred;
    counts.labelled += labelled;
    counts.correct += alike & ~inferred_goes_on & ~labelled_goes_on;
    alike = (alike & inferred_goes_on & labelled_goes_on) |
            (inferred & labelled & chunking.same_type(inference[row], label[row]));
  }
  counts.correct += alike;
}

inline void chunk_kernel(const KernelContext& k) {
  const auto& chunking = k.params<Chunking>();
  for (const char* slot : {"Inference", "Label"}) {
    const auto labels = k.input(slot).values<int64_t>();
    const auto bad = std::ranges::find_if(labels, [&](int64_t x) { return x < 0 || x > chunking.outside(); });
    if (bad != labels.end()) {
      fail("{}[{}] is {}, but labels go from 0 to {}", slot, bad - labels.begin(), *bad, chunking.outside());
    }
  }
  const auto offsets = k.offsets(0);
  ChunkTally counts;
  for (size_t s = 0; s + 1 < offsets.size(); ++s) {
    count_chunks(chunking, k.input(0).data<int64_t>(), k.input(1).data<int64_t>(), offsets[s], offsets[s + 1], counts);
  }
  int slot = 0;
  for (const double score : {chunk_ratio(counts.correct, counts.inferred), chunk_ratio(counts.correct, counts.labelled),
                             chunk_ratio(2 * counts.correct, counts.inferred + counts.labelled)}) {
    *k.output(slot++).data<float>() = static_cast<float>(score);
  }
  for (const int64_t count : {counts.inferred, counts.labelled, counts.correct}) {
    *k.output(slot++).data<int64_t>() = count;
  }
}

}  // namespace lodc
