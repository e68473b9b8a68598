#include <numeric>

#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

OpSchema index_map(const char* type, const char* summary, const char* example) {
  return OpSchema(type, summary)
      .example(example)
      .output("Out")
      .required_attr("lod", AttrKind::lod, "It works within the innermost of these levels.")
      .no_gradient("It has no input.")
      .never_fails()
      .lower([](Lowering& lowering) { lowering.levels = {level_of(lowering)}; });
}

void one_for_each_sequence(InferShapeContext& context) {
  const Dim groups = level_of(context).groups();
  context.set_output("Out", {i64, {groups}, outer_levels(context.attr<LoD>("lod"))});
}

void one_for_each_item(InferShapeContext& context) {
  context.set_output("Out", {i64, {level_of(context).items()}, context.attr<LoD>("lod")});
}

/// Calls `body(out, s, begin, end)` for each sequence.
template <class Body>
void each_sequence(const KernelContext& k, const Body& body) {
  const auto offsets = k.offsets(0);
  int64_t* out = k.output(0).data<int64_t>();
  for (int64_t s = 0; s + 1 < std::ssize(offsets); ++s) body(out, s, offsets[s], offsets[s + 1]);
}

/// Calls `body(s, first, end, limit)` on the threads, where the items from `first` up to `end` are of sequence `s`.
/// The same thread goes on in order up to the item `limit`.
template <class Body>
void each_run(const KernelContext& k, Body body) {
  const auto offsets = k.offsets(0);
  k.parallel_for(offsets.back(), k.output(0).numel() * 2, [offsets, body](int64_t first, int64_t limit) {
    for (int64_t s = std::ranges::upper_bound(offsets, first) - offsets.begin() - 1; first < limit; ++s) {
      const int64_t end = std::min(offsets[s + 1], limit);
      body(s, first, end, limit);
      first = end;
    }
  });
}

OpSchema lengths_op() {
  return index_map("sequence_lengths", "The length of each sequence.",
                   "x = [(1, 2), (), (3)]; sequence_lengths(lod=x.0) -> i64[2, 0, 1]")
      .infer(one_for_each_sequence)
      .kernel(i64, [](const KernelContext& k) {
        each_sequence(k, [](int64_t* out, int64_t s, int64_t begin, int64_t end) { out[s] = end - begin; });
      });
}

OpSchema owners_op() {
  return index_map("sequence_owners", "For each item, the number of its sequence.",
                   "x = [(1, 2), (), (3)]; sequence_owners(lod=x.0) -> i64[(0, 0), (), (2)]")
      .infer(one_for_each_item)
      .kernel(i64, [](const KernelContext& k) {
        each_run(k, [out = k.output(0).data<int64_t>()](int64_t s, int64_t first, int64_t end, int64_t limit) {
          // Whole blocks take fewer branches. What one writes past the end, the next sequences replace.
          constexpr int64_t block = 16;
          for (; first < end && first + block <= limit; first += block) {
#pragma GCC unroll 16
            for (int64_t j = 0; j < block; ++j) out[first + j] = s;
          }
          for (; first < end; ++first) out[first] = s;
        });
      });
}

OpSchema positions_op() {
  return index_map("sequence_positions", "For each item, its place in its sequence.",
                   "x = [(5, 5), (), (5)]; sequence_positions(lod=x.0) -> i64[(0, 1), (), (0)]")
      .infer(one_for_each_item)
      .kernel(i64, [](const KernelContext& k) {
        each_sequence(k, [](int64_t* out, int64_t, int64_t begin, int64_t end) {
          std::iota(out + begin, out + end, int64_t{0});
        });
      });
}

OpSchema mirror_op() {
  return index_map("sequence_mirror", "For each item, the number of the one as far from the other end of its sequence.",
                   "x = [(1, 2), (), (3)]; sequence_mirror(lod=x.0) -> i64[(1, 0), (), (2)]")
      .infer(one_for_each_item)
      .kernel(i64, [](const KernelContext& k) {
        each_sequence(k, [](int64_t* out, int64_t, int64_t begin, int64_t end) {
          std::iota(std::reverse_iterator(out + end), std::reverse_iterator(out + begin), begin);
        });
      });
}

OpSchema edges_op() {
  return index_map("sequence_edges", "For each sequence, the number of its first or last item; -1 if it is empty.",
                   "x = [(1, 2), (), (3)]; sequence_edges(lod=x.0, last=true) -> i64[1, -1, 2]")
      .attr("last", false)
      .infer(one_for_each_sequence)
      .kernel(i64, [](const KernelContext& k) {
        each_sequence(k, [last = k.attr<bool>("last")](int64_t* out, int64_t s, int64_t begin, int64_t end) {
          const int64_t edge = last ? end - 1 : begin;
          out[s] = begin == end ? -1 : edge;
        });
      });
}

struct WindowParams {
  int64_t start;
  int64_t length;
  bool padded;
};

void windows_kernel(const KernelContext& k) {
  const WindowParams p = k.params<WindowParams>();
  // Padding rows follow the items: first those for before a sequence, then those for after it.
  const int64_t after = k.offsets(0).back() + std::max<int64_t>(0, -p.start);
  const auto offsets = k.offsets(0);
  int64_t* out = k.output(0).data<int64_t>();
  each_run(k, [=](int64_t s, int64_t first, int64_t last, int64_t) {
    const int64_t begin = offsets[s];
    const int64_t end = offsets[s + 1];
    for (int64_t item = first; item < last; ++item) {
      int64_t* row = out + item * p.length;
      if (item + p.start >= begin && item + p.start + p.length <= end) {
        std::iota(row, row + p.length, item + p.start);
        continue;
      }
      for (int64_t j = 0; j < p.length; ++j) {
        const int64_t place = item + p.start + j;
        const int64_t padding = after + place - (place < begin ? begin : end);
        const int64_t outside = p.padded ? padding : -1;
        row[j] = place >= begin && place < end ? place : outside;
      }
    }
  });
}

OpSchema windows_op() {
  return index_map(
             "sequence_windows", "For each item, the numbers of `length` neighbours; -1 outside its sequence.",
             "x = [(1, 2), (3)]; sequence_windows(lod=x.0, start=-1, length=2) -> i64[([-1, 0], [0, 1]), ([-1, 2])]")
      .required_attr("start", AttrKind::integer, "Where the first neighbour is, relative to the item.")
      .required_attr("length", AttrKind::integer)
      .attr("padded", false, "In place of -1, number `sequence_conv`'s padding rows as if they followed the items.")
      .infer([](InferShapeContext& context) {
        constexpr int64_t farthest = 1 << 30;
        const int64_t start = context.attr<int64_t>("start");
        const int64_t length = context.attr<int64_t>("length");
        require(length > 0 && length < farthest && start > -farthest && start < farthest,
                "a window cannot have the length {} and the start {}", length, start);
        context.set_output("Out", {i64, {level_of(context).items(), length}, context.attr<LoD>("lod")});
      })
      .lower([](Lowering& lowering) {
        lowering.levels = {level_of(lowering)};
        lowering.params = WindowParams{lowering.attr<int64_t>("start"), lowering.attr<int64_t>("length"),
                                       lowering.attr<bool>("padded")};
      })
      .kernel(i64, windows_kernel);
}

Level counts_of(const OpAttributes& op) {
  require(op.attr<LoD>("counts").size() == 1, "counts must be one level");
  return op.attr<LoD>("counts").front();
}

/// Calls `body(copy, begin, end)` for each copy of each sequence.
template <class Body>
void each_copy(const KernelContext& k, const Body& body) {
  const auto offsets = k.offsets(0);
  const auto counts = k.offsets(1);
  for (size_t s = 0; s + 1 < offsets.size(); ++s) {
    for (int64_t copy = counts[s]; copy < counts[s + 1]; ++copy) body(copy, offsets[s], offsets[s + 1]);
  }
}

OpSchema repeats_op() {
  return index_map(
             "sequence_repeats", "The items of each sequence, as a new sequence for each time that it is repeated.",
             "x = [(1, 2), (3)]; y = [(0, 0), (0)]; sequence_repeats(lod=x.0, counts=y.0) -> i64[(0, 1), (0, 1), (2)]")
      .required_attr("counts", AttrKind::lod, "A level whose lengths say how often.")
      .infer([](InferShapeContext& context) {
        const Level level = level_of(context);
        const Level counts = counts_of(context);
        context.require_equal(level.groups(), counts.groups(), "the numbers of sequences and of counts");
        const Level copies =
            context.derived_level("repeat", {level, counts}, counts.items(), level.items() * counts.items());
        context.set_output("Out", {i64, {copies.items()}, {copies}});
      })
      .lower([](Lowering& lowering) {
        lowering.levels = {level_of(lowering), counts_of(lowering)};
      })
      .measure([](const KernelContext& k) {
        const auto made = k.new_offsets();
        each_copy(k, [&](int64_t copy, int64_t begin, int64_t end) { made[copy + 1] = made[copy] + end - begin; });
      })
      .kernel(i64, [](const KernelContext& k) {
        int64_t* out = k.output(0).data<int64_t>();
        each_copy(k, [&](int64_t, int64_t begin, int64_t end) {
          std::iota(out, out + (end - begin), begin);
          out += end - begin;
        });
      });
}

}  // namespace

std::vector<OpSchema> index_map_ops() {
  return {lengths_op(), owners_op(), positions_op(), mirror_op(), edges_op(), windows_op(), repeats_op()};
}

Var sequence_lengths(const Builder& builder, const LoD& lod, Location where) {
  return builder.append_op("sequence_lengths", {}, {{"lod", lod}}, {}, where);
}

Var sequence_owners(const Builder& builder, const LoD& lod, Location where) {
  return builder.append_op("sequence_owners", {}, {{"lod", lod}}, {}, where);
}

Var sequence_edges(const Builder& builder, const LoD& lod, bool last, Location where) {
  return builder.append_op("sequence_edges", {}, {{"lod", lod}, {"last", last}}, {}, where);
}

Var sequence_windows(const Builder& builder, const LoD& lod, int64_t start, int64_t length, bool padded,
                     Location where) {
  return builder.append_op("sequence_windows", {},
                           {{"lod", lod}, {"start", start}, {"length", length}, {"padded", padded}}, {}, where);
}

}  // namespace lodc
