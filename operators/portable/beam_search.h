#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <tuple>

#include "lodc/operators/kernels/beam.h"
#include "lodc/operators/kernels/log_domain.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

/// The inputs of `beam_select`.
template <class T>
class Candidates {
 public:
  explicit Candidates(const KernelContext& k)
      : sources_(k.input(0).offsets()),
        width_(k.input(0).dim(1)),
        scores_(k.input(0).data<T>()),
        pre_ids_(k.input(1).data<int64_t>()),
        pre_scores_(k.input(2).data<T>()),
        ids_(k.input_count(3) > 0 ? k.input(3).data<int64_t>() : nullptr),
        end_id_(k.attr<int64_t>("end_id")),
        drop_impossible_(k.attr<bool>("drop_impossible")) {}

  /// How many `source` has, or `most` if that is fewer.
  int64_t count(int64_t source, int64_t most) const {
    int64_t found = 0;
    for (int64_t prefix = sources_[source]; prefix < sources_[source + 1]; ++prefix) {
      const std::span<const T> row = scores_of(prefix);
      for (size_t c = 0; c < row.size() && found < most; ++c) found += is_allowed(row[c]) ? 1 : 0;
    }
    return found;
  }

  void offer(int64_t source, kernels::Beam<T> beam) const {
    for (int64_t prefix = sources_[source]; prefix < sources_[source + 1]; ++prefix) {
      const std::span<const T> row = scores_of(prefix);
      for (int64_t c = 0; c < std::ssize(row); ++c) {
        if (!beam.may_take(row[c]) || !is_allowed(row[c])) continue;
        require(!std::isnan(row[c]), "candidate {} of prefix {} has the score NaN", c, prefix);
        beam.take(row[c], id_of(prefix, c), prefix);
      }
    }
  }

 private:
  bool has_ended(int64_t prefix) const { return pre_ids_[prefix] == end_id_; }
  bool is_allowed(T score) const { return !drop_impossible_ || score != kernels::impossible<T>; }
  std::span<const T> scores_of(int64_t prefix) const {
    return has_ended(prefix) ? std::span(pre_scores_ + prefix, 1) : std::span(scores_ + prefix * width_, width_);
  }
  int64_t id_of(int64_t prefix, int64_t column) const {
    if (has_ended(prefix)) return end_id_;
    return ids_ == nullptr ? column : ids_[prefix * width_ + column];
  }

  std::span<const int64_t> sources_;
  int64_t width_;
  const T* scores_;
  const int64_t* pre_ids_;
  const T* pre_scores_;
  const int64_t* ids_;
  int64_t end_id_;
  bool drop_impossible_;
};

template <class T>
void count_selected(const KernelContext& k) {
  const Candidates<T> candidates(k);
  const int64_t beam_size = k.attr<int64_t>("beam_size");
  const auto kept = k.new_offsets();
  for (int64_t s = 0; s + 1 < std::ssize(kept); ++s) kept[s + 1] = kept[s] + candidates.count(s, beam_size);
}

inline void measure_beam_select(const KernelContext& k) {
  k.input(0).dtype() == f32 ? count_selected<float>(k) : count_selected<double>(k);
}

template <class T>
void beam_select_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Candidates<T> candidates(k);
  const auto kept = k.output(0).offsets();
  int64_t* ids = k.output(0).data<int64_t>();
  T* scores = k.output(1).data<T>();
  int64_t* parents = k.output(2).data<int64_t>();
  for_each_sequence(machine, k.input(0).offsets(), k.input(0).numel() * 4, [&](int64_t s) {
    const int64_t first = kept[s];
    if (first < kept[s + 1]) candidates.offer(s, {scores + first, ids + first, parents + first, kept[s + 1] - first});
  });
}

inline void measure_groups(const KernelContext& k) {
  const auto offsets = k.new_offsets();
  for (const int64_t group : k.input(0).values<int64_t>()) {
    if (kernels::in_range(group, std::ssize(offsets) - 1)) ++offsets[group + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
}

inline void group_kernel(const KernelContext& k) {
  const auto index = k.input(0).values<int64_t>();
  const auto offsets = k.output(0).offsets();
  int64_t* out = k.output(0).data<int64_t>();
  auto* next = k.scratch<int64_t>();
  std::copy(offsets.begin(), offsets.end() - 1, next);
  for (int64_t place = 0; place < std::ssize(index); ++place) {
    if (kernels::in_range(index[place], std::ssize(offsets) - 1)) out[next[index[place]]++] = place;
  }
}

/// The hypotheses that the steps of a search hold, as rows of those steps.
class Backtrace {
 public:
  void run(const KernelContext& k) {
    const Operand ids = k.input(0);
    const auto steps = ids.offsets(0);
    const int64_t sources = steps.size() > 1 ? steps[1] : 0;
    for (int64_t step = 0; step < std::ssize(steps); ++step)
      require(steps[step] == step * sources, "its steps have different numbers of sources");
    by_source.assign(1, 0);
    by_hypothesis.assign(1, 0);
    rows.clear();
    for (int64_t source = 0; source < sources; ++source) {
      const auto first_row = [&](int64_t step, int64_t past) {
        return ids.offsets(2)[ids.offsets(1)[steps[step] + source + past]];
      };
      int64_t step = std::ssize(steps) - 2;
      while (step > 0 && first_row(step, 0) == first_row(step, 1)) --step;
      ends_.resize(first_row(step, 1) - first_row(step, 0));
      std::iota(ends_.begin(), ends_.end(), first_row(step, 0));
      visit_dtype(k.input(1).dtype(), [&]<class T>(T) {
        const T* scores = k.input(1).data<T>();
        const auto rank = [&](int64_t row) {
          return std::tuple(std::isnan(scores[row]), std::isnan(scores[row]) ? 0 : -scores[row], row);
        };
        std::ranges::sort(ends_, {}, rank);
      });
      for (const int64_t row : ends_) follow(ids, step, row, k.attr<int64_t>("end_id"));
      by_source.push_back(std::ssize(by_hypothesis) - 1);
    }
  }

  WorkList by_source;
  WorkList by_hypothesis;
  WorkList rows;

 private:
  void follow(const Operand& ids, int64_t last_step, int64_t row, int64_t end_id) {
    const auto by_prefix = ids.offsets(2);
    const auto first_prefix = [&](int64_t step) { return ids.offsets(1)[ids.offsets(0)[step]]; };
    for (int64_t step = last_step;; --step) {
      if (step == last_step || ids.data<int64_t>()[row] != end_id) rows.push_back(row);
      if (step == 0) break;
      const int64_t prefix = std::ranges::upper_bound(by_prefix, row) - by_prefix.begin() - 1 - first_prefix(step);
      row = by_prefix[first_prefix(step - 1)] + prefix;
      require(row < by_prefix[first_prefix(step)], "step {} has more prefixes than the step before has rows", step);
    }
    std::reverse(rows.begin() + by_hypothesis.back(), rows.end());
    by_hypothesis.push_back(std::ssize(rows));
  }

  WorkList ends_;
};

inline void measure_backtrace(const KernelContext& k) {
  auto& trace = k.workspace<Backtrace>();
  trace.run(k);
  k.set_new_offsets(0, trace.by_source);
  k.set_new_offsets(1, trace.by_hypothesis);
}

inline void backtrace_kernel(const KernelContext& k) {
  for (const int slot : {0, 1}) {
    visit_dtype(k.input(slot).dtype(), [&]<class T>(T) {
      const T* from = k.input(slot).data<T>();
      std::ranges::transform(k.workspace<Backtrace>().rows, k.output(slot).data<T>(),
                             [&](int64_t row) { return from[row]; });
    });
  }
}

}  // namespace lodc
