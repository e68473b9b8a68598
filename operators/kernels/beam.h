#pragma once

#include <cstdint>

namespace lodc::kernels {

/// The best `capacity` candidates offered so far, best first, in the caller's arrays. Prefixes are offered in order.
template <class T>
struct Beam {
  T* scores;
  int64_t* ids;
  int64_t* parents;
  int64_t capacity;
  int64_t size = 0;

  /// The quick test that most candidates fail. A NaN passes it.
  bool may_take(T score) const { return size < capacity || !(score < scores[capacity - 1]); }

  /// Adds a candidate that `may_take`, in place of the last if the beam is full. Among equal scores, it goes before
  /// those of earlier prefixes and after those of its own.
  void take(T score, int64_t id, int64_t parent) {
    int64_t place = size < capacity ? size++ : capacity - 1;
    for (; place > 0; --place) {
      if (scores[place - 1] > score || (scores[place - 1] == score && parents[place - 1] == parent)) break;
      scores[place] = scores[place - 1];
      ids[place] = ids[place - 1];
      parents[place] = parents[place - 1];
    }
    scores[place] = score;
    ids[place] = id;
    parents[place] = parent;
  }
};

}  // namespace lodc::kernels
