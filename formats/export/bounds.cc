#include "lodc/formats/export/bounds.h"

#include <unordered_set>

#include "lodc/framework/base/arithmetic.h"
#include "lodc/framework/base/names.h"
#include "lodc/operators/exportable.h"

namespace lodc::aot {
namespace {

constexpr int64_t lowest = std::numeric_limits<int64_t>::min();

Range hull(const std::vector<int64_t>& values) { return {std::ranges::min(values), std::ranges::max(values)}; }

Range quotient(Range a, Range b) {
  if (a.low == lowest) return {lowest, unbounded};
  // The extremes are at the corners, or beside a divisor of 0.
  std::vector<int64_t> values;
  for (const int64_t divisor : {b.low, b.high, int64_t{-1}, int64_t{0}, int64_t{1}}) {
    if (divisor < b.low || divisor > b.high) continue;
    values.push_back(floor_divide(a.low, divisor));
    values.push_back(a.high == unbounded && divisor > 0 ? unbounded : floor_divide(a.high, divisor));
  }
  return hull(values);
}

Range combined(Dim::Kind kind, Range a, Range b) {
  switch (kind) {
    case Dim::Kind::sum:
      return {a.low == lowest || b.low == lowest ? lowest : add_sizes(a.low, b.low),
              a.high == unbounded || b.high == unbounded ? unbounded : add_sizes(a.high, b.high)};
    case Dim::Kind::product:
      return hull({multiply_sizes(a.low, b.low), multiply_sizes(a.low, b.high), multiply_sizes(a.high, b.low),
                   multiply_sizes(a.high, b.high)});
    case Dim::Kind::floor_div:
      return quotient(a, b);
    default:
      return {combine(kind, a.low, b.low), combine(kind, a.high, b.high)};
  }
}

template <class Key>
bool lower_to(std::unordered_map<Key, int64_t>& bounds, Key key, int64_t most) {
  int64_t& bound = bounds.try_emplace(key, unbounded).first->second;
  return most < std::exchange(bound, std::min(bound, most));
}

}  // namespace

int64_t add_sizes(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? lowest : unbounded;
}

int64_t multiply_sizes(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) != (b < 0) ? lowest : unbounded;
}

int64_t StatedBounds::find(const std::string& name) {
  const auto entry = max.find(max.contains(name) ? name : spell(name));
  if (entry == max.end()) return unbounded;
  used.insert(entry->first);
  return entry->second;
}

std::vector<Dim> fed_extents(const Plan& plan) {
  std::vector<Dim> extents;
  for (const Plan::Feed& feed : plan.feeds) {
    const Type& type = type_of(plan, feed.value);
    for (size_t k = 0; k < type.lod.size(); ++k) {
      if (feed.sets_groups[k]) extents.push_back(type.lod[k].groups());
    }
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (feed.sets_dim[axis]) extents.push_back(type.shape[axis]);
    }
  }
  return extents;
}

Range Bounds::range(Dim dim) const {
  if (dim.is_constant()) return {dim.value(), dim.value()};
  if (dim.kind() == Dim::Kind::symbol) return {0, most_.contains(dim) ? most_.at(dim) : unbounded};
  Range result = range(dim.operands().front());
  for (const Dim operand : dim.operands().subspan(1)) result = combined(dim.kind(), result, range(operand));
  return result;
}

int64_t Bounds::most_bytes(const Type& type) const {
  // Multiplied out, a product such as (height - 2) * (width - 2) would get a looser bound.
  int64_t bytes = size_of(type.dtype);
  for (const Dim dim : type.shape) bytes = multiply_sizes(bytes, most(dim));
  return bytes;
}

int64_t Bounds::longest(Level level) const {
  return std::min(most(level.items()), longest_.contains(level) ? longest_.at(level) : unbounded);
}

bool Bounds::limit(Dim dim, int64_t most) { return dim.kind() == Dim::Kind::symbol && lower_to(most_, dim, most); }

bool Bounds::limit(Level level, int64_t longest) { return lower_to(longest_, level, longest); }

bool Bounds::limit_items(const LoD& levels) {
  bool fell = false;
  for (const Level level : levels) fell |= limit(level.items(), multiply_sizes(most(level.groups()), longest(level)));
  return fell;
}

bool Bounds::apply(const Plan& plan, const Plan::Comparison& check, const std::vector<Dim>& extents) {
  const auto take = [&](Dim to, Dim from) { return std::ranges::contains(extents, to) && limit(to, most(from)); };
  bool fell = false;
  for (const auto& [to, from] : {std::pair(check.left, check.right), std::pair(check.right, check.left)}) {
    if (!check.of_levels) {
      fell |= take(plan.sizes[to].dim, plan.sizes[from].dim);
      continue;
    }
    const Level a = plan.levels[to].level;
    const Level b = plan.levels[from].level;
    fell |= take(a.groups(), b.groups());
    fell |= take(a.items(), b.items());
    fell |= limit(a, longest(b));
  }
  return fell;
}

void Bounds::settle(const Plan& plan, const Plan::Stage& stage, const std::vector<Dim>& extents, const LoD& levels) {
  const auto is_new = [&](Dim dim) { return std::ranges::contains(extents, dim); };
  for (const Dim extent : extents) limit(extent, stated_->find(extent.name()));
  for (const Level level : levels) limit(level, stated_longest(level));
  // An older extent has been checked against its bound already, and must keep it.
  LoD sized;
  std::ranges::copy_if(levels, std::back_inserter(sized), [&](Level level) { return is_new(level.items()); });
  // Checks that no batch passes could lower bounds for ever.
  for (size_t round = 0; round <= 2 * (extents.size() + levels.size()); ++round) {
    bool fell = limit_items(sized);
    for (const Plan::Comparison& check : stage.checks) fell |= apply(plan, check, extents);
    if (fell) continue;
    // With nothing else to go by, a level may have as many sequences as items.
    const auto open = std::ranges::find_if(levels, [&](Level level) {
      return is_new(level.groups()) && most(level.groups()) == unbounded && most(level.items()) != unbounded;
    });
    if (open == levels.end()) break;
    limit(open->groups(), std::max<int64_t>(1, most(open->items())));
  }
  for (const Dim extent : extents) {
    if (most(extent) != unbounded) continue;
    stated_->missing.push_back(spell(extent.name()));
    limit(extent, 1);  // so that what follows from it is not reported too
  }
}

void Bounds::add_feeds(const Plan& plan) {
  LoD levels;
  for (const Plan::Feed& feed : plan.feeds)
    std::ranges::copy(type_of(plan, feed.value).lod, std::back_inserter(levels));
  settle(plan, plan.stages.front(), fed_extents(plan), levels);
}

void Bounds::add_levels(const Plan& plan, const Plan::Call& call, const Plan::Stage& next) {
  // An op with no better bound gives the largest that it can work with.
  constexpr int64_t only_a_limit = std::numeric_limits<int32_t>::max();
  const auto* rule = call.op->schema->find_trait<Exportable>();
  std::vector<Dim> extents;
  LoD levels;
  for (const Plan::Measured& measured : call.measures) {
    const Level level = levels.emplace_back(plan.levels[measured.level].level);
    if (measured.sets_items) {
      const Dim bound = plan.sizes[measured.bound].dim;
      const bool is_known = !bound.is_constant() || bound.value() < only_a_limit;
      most_[extents.emplace_back(level.items())] = is_known ? most(bound) : unbounded;
    }
    if (rule == nullptr || rule->longest == nullptr) continue;
    // An extent for each length keeps the rule's arithmetic from overflowing.
    Bounds lengths = *this;
    const Dim length = rule->longest(OpView(plan.program, *call.op), [&](Level source) {
      const Dim extent = Dim::symbol(source.name() + "#longest");
      lengths.most_[extent] = longest(source);
      return extent;
    });
    limit(level, lengths.most(length));
  }
  settle(plan, next, extents, levels);
}

Bounds Bounds::inside(const std::vector<Type>& arguments, const std::vector<std::vector<Type>>& sources) const {
  Bounds inner = *this;
  std::unordered_set<Dim> seen;
  const auto set = [&](Dim dim, int64_t most) {
    if (dim.kind() != Dim::Kind::symbol) return;
    if (const int64_t stated = most_.contains(dim) ? unbounded : stated_->find(dim.name()); stated != unbounded)
      most = stated;
    if (seen.insert(dim).second) inner.most_.erase(dim);
    inner.limit(dim, most);
  };
  for (size_t k = 0; k < arguments.size(); ++k) {
    const auto largest = [&](const auto& of) {
      int64_t most = 0;
      for (const Type& source : sources[k]) most = std::max(most, of(source));
      return most;
    };
    const Type& type = arguments[k];
    for (int axis = 0; axis < type.rank(); ++axis)
      set(type.shape[axis], largest([&](const Type& source) { return most(source.shape[axis]); }));
    for (int back = 1; back <= std::ssize(type.lod); ++back) {
      const Level level = type.lod.end()[-back];
      set(level.groups(), largest([&](const Type& source) { return most(source.lod.end()[-back].groups()); }));
      // A loop's values may be longer on the way than at either end.
      inner.longest_[level] = sources[k].size() == 1 ? longest(sources[k].front().lod.end()[-back]) : unbounded;
    }
  }
  return inner;
}

}  // namespace lodc::aot
