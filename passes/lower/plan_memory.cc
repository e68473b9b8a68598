// Sizes change with each batch but lifetimes do not. So buffers are placed once, for a typical batch, and the plan
// keeps only which lies above which. That order is valid for any sizes. Several are tried, and the one that wastes
// least over small and large batches is kept.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "lodc/passes/lower/lower.h"

namespace lodc {
namespace {

/// By buffer.
using Bytes = std::vector<int64_t>;

/// The buffers' sizes in a batch of `count` sequences of a dozen items.
Bytes typical_bytes(const Plan& plan, double count) {
  constexpr double length = 12.5;
  std::vector<double> sizes(plan.sizes.size(), count);
  for (const Plan::LevelSlot& level : plan.levels) sizes[level.items] = count * length;
  for (const Plan::LevelSlot& level : plan.levels) sizes[level.groups] = count;
  for (size_t index = 0; index < sizes.size(); ++index) {
    const Plan::Size& size = plan.sizes[index];
    if (size.dim.is_constant()) sizes[index] = static_cast<double>(size.dim.value());
    if (size.left == Plan::none) continue;
    const double a = sizes[size.left];
    const double b = sizes[size.right];
    const std::array<std::pair<Dim::Kind, double>, 5> results{{{Dim::Kind::sum, a + b},
                                                               {Dim::Kind::product, a * b},
                                                               {Dim::Kind::floor_div, b == 0 ? 0 : a / b},
                                                               {Dim::Kind::min, std::min(a, b)},
                                                               {Dim::Kind::max, std::max(a, b)}}};
    sizes[index] =
        std::clamp(std::ranges::find(results, size.kind, &std::pair<Dim::Kind, double>::first)->second, -1e12, 1e12);
  }
  Bytes bytes;
  for (const Plan::Buffer& buffer : plan.buffers)
    bytes.push_back(std::max<int64_t>(1, std::llround(sizes[buffer.bytes])));
  return bytes;
}

/// A best-fit allocator over an imaginary arena that grows at the top.
class Heap {
 public:
  int64_t take(int64_t size) {
    auto fit = by_size_.lower_bound({size, 0});
    if (fit == by_size_.end()) return std::exchange(top_, top_ + size);
    const auto [length, begin] = *fit;
    remove_gap(begin);
    if (length > size) add_gap(begin + size, length - size);
    return begin;
  }

  void give_back(int64_t begin, int64_t size) {
    if (gaps_.contains(begin + size)) size += remove_gap(begin + size);
    if (const auto before = std::reverse_iterator(gaps_.lower_bound(begin));
        before != gaps_.rend() && before->first + before->second == begin) {
      begin = before->first;
      size += remove_gap(begin);
    }
    if (begin + size == top_) {
      top_ = begin;
    } else {
      add_gap(begin, size);
    }
  }

 private:
  void add_gap(int64_t begin, int64_t size) {
    gaps_[begin] = size;
    by_size_.emplace(size, begin);
  }
  int64_t remove_gap(int64_t begin) {
    const int64_t size = gaps_.extract(begin).mapped();
    by_size_.erase({size, begin});
    return size;
  }

  int64_t top_ = 0;
  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

/// For each call, the highest buffer placed so far that is live then.
class Skyline {
 public:
  /// Puts `buffer` on top for its lifetime, and returns those that it covers.
  std::vector<int> cover(int buffer, Lifetime life) {
    const auto begin = cut(life.first);
    const auto end = cut(life.last + 1);
    std::vector<int> covered;
    for (auto run = begin; run != end; ++run) covered.push_back(run->second);
    std::erase(covered, Plan::none);
    std::ranges::sort(covered);
    covered.erase(std::unique(covered.begin(), covered.end()), covered.end());
    tops_.erase(std::next(begin), end);
    begin->second = buffer;
    return covered;
  }

 private:
  std::map<int, int>::iterator cut(int call) {
    return tops_.emplace(call, std::prev(tops_.upper_bound(call))->second).first;
  }

  /// Each entry holds from its call up to the next entry's.
  std::map<int, int> tops_{{0, Plan::none}};
};

/// An order of the buffers, stage by stage, and those that each lies on.
struct Layout {
  std::vector<int> order;
  std::vector<std::vector<int>> below;
  /// The most, over the typical batches, of the arena over the bytes that are live at once.
  double waste = std::numeric_limits<double>::infinity();
};

class Planner {
 public:
  explicit Planner(const Plan& plan) : plan_(&plan), lives_(lifetimes(plan)) {
    for (const Plan::Stage& stage : plan.stages)
      buffers_.insert(buffers_.end(), stage.buffers.begin(), stage.buffers.end());
    for (const double count : {32, 128, 16}) {
      batches_.push_back(typical_bytes(plan, count));
      peaks_.push_back(peak_of_live_bytes(batches_.back()));
    }
  }

  /// For buffers whose sizes are known.
  Planner(std::vector<Lifetime> lives, Bytes bytes) : lives_(std::move(lives)), buffers_(bytes.size()) {
    std::iota(buffers_.begin(), buffers_.end(), 0);
    batches_.push_back(std::move(bytes));
  }

  Bytes lowest_offsets() const {
    const Bytes& bytes = batches_.front();
    const auto top = [&](const Bytes& offsets) {
      int64_t highest = 0;
      for (const int buffer : buffers_) highest = std::max(highest, offsets[buffer] + bytes[buffer]);
      return highest;
    };
    std::vector<Bytes> tried{in_order_of_birth(bytes)};
    for (const double span_power : span_powers) {
      if (buffers_.size() <= most_buffers) tried.push_back(largest_first(bytes, span_power));
    }
    return *std::ranges::min_element(tried, {}, top);
  }

  Layout best() const {
    Layout best = layout_at(in_order_of_birth(batches_.front()));
    constexpr double good_enough = 1.05;
    if (buffers_.size() > most_buffers) return best;
    for (const double span_power : span_powers) {
      for (const Bytes& bytes : batches_) {
        if (best.waste <= good_enough) return best;
        Layout other = layout_at(largest_first(bytes, span_power));
        if (other.waste < best.waste) best = std::move(other);
      }
    }
    return best;
  }

 private:
  static constexpr size_t most_buffers = 1000;  // `largest_first` takes quadratic time
  static constexpr std::array span_powers{0.0, 0.5, 2.0};

  /// One more than the last call during which a buffer is live.
  size_t calls() const {
    int last = 0;
    for (const int buffer : buffers_) last = std::max({last, lives_[buffer].first, lives_[buffer].last});
    return last + 1;
  }

  int64_t peak_of_live_bytes(const Bytes& bytes) const {
    std::vector<int64_t> live(calls() + 1);
    for (const int buffer : buffers_) {
      live[lives_[buffer].first] += bytes[buffer];
      live[lives_[buffer].last + 1] -= bytes[buffer];
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    return std::max<int64_t>(1, std::ranges::max(live));
  }

  /// Offsets, as an allocator would give them.
  Bytes in_order_of_birth(const Bytes& bytes) const {
    std::vector<std::vector<int>> born(calls());
    std::vector<std::vector<int>> dying(calls());
    for (const int buffer : buffers_) {
      born[lives_[buffer].first].push_back(buffer);
      dying[lives_[buffer].last].push_back(buffer);
    }
    Heap heap;
    Bytes offsets(bytes.size());
    for (size_t call = 0; call < born.size(); ++call) {
      for (const int buffer : born[call]) offsets[buffer] = heap.take(bytes[buffer]);
      for (const int buffer : dying[call]) heap.give_back(offsets[buffer], bytes[buffer]);
    }
    return offsets;
  }

  /// Offsets, each as low as it fits, in order of size times a power of the lifetime.
  Bytes largest_first(const Bytes& bytes, double span_power) const {
    std::vector<std::pair<double, int>> queue;
    queue.reserve(buffers_.size());
    for (const int buffer : buffers_) {
      const int span = lives_[buffer].last - lives_[buffer].first + 1;
      queue.emplace_back(-static_cast<double>(bytes[buffer]) * std::pow(span, span_power), buffer);
    }
    std::ranges::sort(queue);
    Bytes offsets(bytes.size());
    std::vector<int> placed;  // lowest first
    for (const auto& [priority, buffer] : queue) {
      int64_t& offset = offsets[buffer];
      for (const int other : placed) {
        if (offsets[other] >= offset + bytes[buffer]) break;
        if (lives_[other].first <= lives_[buffer].last && lives_[buffer].first <= lives_[other].last)
          offset = std::max(offset, offsets[other] + bytes[other]);
      }
      placed.insert(std::ranges::upper_bound(placed, offset, {}, [&](int other) { return offsets[other]; }), buffer);
    }
    return offsets;
  }

  Layout layout_at(const Bytes& offsets) const {
    Layout layout{buffers_, std::vector<std::vector<int>>(offsets.size()), 0};
    // Stage by stage, because a buffer cannot lie above one whose size is not yet known.
    std::ranges::stable_sort(layout.order, {},
                             [&](int buffer) { return std::pair(plan_->buffers[buffer].stage, offsets[buffer]); });
    Skyline skyline;
    for (const int buffer : layout.order) layout.below[buffer] = skyline.cover(buffer, lives_[buffer]);
    for (size_t batch = 0; batch < batches_.size(); ++batch) {
      Bytes ends(offsets.size());
      for (const int buffer : layout.order) {
        for (const int other : layout.below[buffer]) ends[buffer] = std::max(ends[buffer], ends[other]);
        ends[buffer] += batches_[batch][buffer];
        layout.waste = std::max(layout.waste, static_cast<double>(ends[buffer]) / static_cast<double>(peaks_[batch]));
      }
    }
    return layout;
  }

  const Plan* plan_ = nullptr;
  std::vector<Lifetime> lives_;
  /// Those of the arena.
  std::vector<int> buffers_;
  std::vector<Bytes> batches_;
  std::vector<int64_t> peaks_;
};

}  // namespace

std::vector<int64_t> tightest_offsets(std::vector<Lifetime> lives, std::vector<int64_t> bytes) {
  return Planner(std::move(lives), std::move(bytes)).lowest_offsets();
}

void plan_memory(Plan& plan) {
  Layout layout = Planner(plan).best();
  for (Plan::Stage& stage : plan.stages) stage.buffers.clear();
  for (const int buffer : layout.order) {
    plan.stages[plan.buffers[buffer].stage].buffers.push_back(buffer);
    plan.buffers[buffer].below = std::move(layout.below[buffer]);
  }
}

}  // namespace lodc
