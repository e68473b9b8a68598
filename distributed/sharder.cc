#include "lodc/distributed/sharder.h"

#include <numeric>

#include "lodc/distributed/ranks.h"
#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/mentions.h"
#include "lodc/framework/runtime/kernel_context.h"

namespace lodc::mpi {
namespace {

uint64_t with_bytes(uint64_t digest, std::span<const std::byte> bytes) {
  return random_bits(digest,
                     std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

/// How many things there are at a depth: 0 for the outermost sequences, and the number of levels for the rows.
int64_t count_at(const LoDTensor& tensor, size_t depth) {
  return depth < tensor.lod().size() ? std::ssize(tensor.lod()[depth]) - 1 : tensor.dims()[0];
}

Dim extent_at(const Type& type, size_t depth) {
  return depth < type.lod.size() ? type.lod[depth].groups() : type.dim(0);
}

using Range = std::pair<int64_t, int64_t>;

/// What a run of things holds, this many levels further in.
Range descend(Range range, std::span<const Offsets> levels) {
  for (const Offsets& offsets : levels) range = {offsets[range.first], offsets[range.second]};
  return range;
}

/// Copies these runs of the outermost things of `whole`.
void copy_ranges(const LoDTensor& whole, std::vector<Range> ranges, LoDTensor& part) {
  std::vector<Offsets> lod;
  for (const Offsets& offsets : whole.lod()) {
    Offsets& kept = lod.emplace_back(1, 0);
    for (Range& range : ranges) {
      for (int64_t k = range.first; k < range.second; ++k) kept.push_back(kept.back() + offsets[k + 1] - offsets[k]);
      range = descend(range, {&offsets, 1});
    }
  }
  int64_t rows = 0;
  for (const auto& [begin, end] : ranges) rows += end - begin;
  Dims dims = whole.dims();
  dims.set_rows(rows);
  part.resize(whole.dtype(), dims);
  part.set_lod(std::move(lod));
  const int64_t row_bytes = dims.numel(1) * size_of(whole.dtype());
  std::byte* next = part.mutable_data();
  for (const auto& [begin, end] : ranges)
    next = std::copy_n(whole.data() + begin * row_bytes, (end - begin) * row_bytes, next);
}

}  // namespace

Sharder::Sharder(const Plan& plan, const Options& options) {
  const Placement placement(plan.program, options);
  Mentions shared;
  for (const Plan::Feed& feed : plan.feeds) {
    const Type& type = plan.program.var(plan.values[feed.value].var).type;
    Column& column = columns_.emplace_back(Column{feed.name, type, placement.is_split(type)});
    for (const Dim dim : type.shape) {
      column.split_axes.push_back(placement.is_split(dim));
      if (!placement.is_split(dim)) shared.add(dim);
    }
    if (!column.is_split) shared.add(type);
  }
  for (const Plan::Fetch& fetch : plan.fetches) {
    const Dim count = plan.program.var(plan.values[fetch.value].var).type.numel();
    if (!std::ranges::all_of(count.symbols(), [&](Dim symbol) { return shared.symbols.contains(symbol); }))
      split_fetch_ = fetch.name;
  }
}

int Sharder::find(const Feed& feed) const {
  const auto column = std::ranges::find(columns_, feed.name, &Column::name);
  const bool fits = column != columns_.end() && feed.tensor->dims().size() == column->type.shape.size() &&
                    feed.tensor->lod().size() == column->type.lod.size();
  return fits ? static_cast<int>(column - columns_.begin()) : -1;
}

uint64_t Sharder::digest(const Feeds& feeds, bool whole) const {
  uint64_t total = whole ? 1 : 0;
  feeds.for_each([&](const Feed& feed) {
    const int place = find(feed);
    if (place < 0) return;
    const Column& column = columns_[place];
    uint64_t own = random_bits(0, place);
    for (size_t axis = 0; axis < column.split_axes.size(); ++axis) {
      if (whole || !column.split_axes[axis]) own = random_bits(own, feed.tensor->dims()[axis]);
    }
    if (whole || !column.is_split) {
      own = with_bytes(own, {feed.tensor->data(), feed.tensor->bytes()});
      for (const Offsets& offsets : feed.tensor->lod()) own = with_bytes(own, std::as_bytes(std::span(offsets)));
    }
    total += own;  // in any order
  });
  return total;
}

const std::vector<Feed>& Sharder::shard(const Feeds& feeds, int rank, int ranks) {
  shard_.clear();
  std::vector<std::pair<Column*, const LoDTensor*>> dealt;
  feeds.for_each([&](const Feed& feed) {
    const int place = find(feed);
    if (place < 0 || !columns_[place].is_split) return shard_.push_back(feed);
    require(columns_[place].split_axes.front(), "the examples of the feed {} are not its rows; use run_shard",
            spell(feed.name));
    dealt.emplace_back(&columns_[place], feed.tensor);
    shard_.emplace_back(feed.name, columns_[place].part);
  });
  if (dealt.empty()) return shard_;

  // The deepest feed says what an example is. Another may have something for each of its sentences, or for each word.
  std::ranges::sort(dealt, {}, [](const auto& each) { return std::pair(-std::ssize(each.second->lod()), each.first); });
  const Column& lead = *dealt.front().first;
  const LoDTensor& lead_tensor = *dealt.front().second;
  const auto levels_above = [&](const Column& column, const LoDTensor& tensor) {
    for (const bool by_name : {true, false}) {
      for (size_t depth = 0; depth <= lead.type.lod.size(); ++depth) {
        const bool named_alike = extent_at(lead.type, depth) == extent_at(column.type, 0);
        if (count_at(lead_tensor, depth) == count_at(tensor, 0) && (named_alike || !by_name))
          return lead_tensor.lod().first(depth);
      }
    }
    fail("the feed {} has {} examples, but {} has {}", spell(column.name), count_at(tensor, 0), spell(lead.name),
         count_at(lead_tensor, 0));
  };

  std::vector<int64_t> lengths(count_at(lead_tensor, 0));
  for (const auto& [column, tensor] : dealt) {
    const std::span<const Offsets> above = levels_above(*column, *tensor);
    for (int64_t example = 0; example < std::ssize(lengths); ++example) {
      const auto [begin, end] = descend(descend({example, example + 1}, above), tensor->lod());
      lengths[example] += end - begin;
    }
  }
  const std::vector<int64_t> hand = deal(lengths, ranks)[rank];
  for (const auto& [column, tensor] : dealt) {
    const std::span<const Offsets> above = levels_above(*column, *tensor);
    std::vector<Range> ranges;
    ranges.reserve(hand.size());
    for (const int64_t example : hand) ranges.push_back(descend({example, example + 1}, above));
    copy_ranges(*tensor, std::move(ranges), column->part);
  }
  return shard_;
}

}  // namespace lodc::mpi
