#pragma once

#include <any>
#include <memory>
#include <string>
#include <vector>

#include "lodc/framework/ir/program.h"
#include "lodc/framework/schema/op_schema.h"

namespace lodc {

/// A compiled program: kernel calls, and the expressions from which each batch gets its sizes and addresses. It is
/// plain data that never changes, so Executors on any number of threads can share it.
///
/// An `int` member is a position in the table that its name suggests, or `none`.
struct Plan {
  static constexpr int none = -1;

  /// A constant, an extent, or `kind` applied to two earlier sizes.
  struct Size {
    Dim dim;
    Dim::Kind kind;
    int left = none;
    int right = none;
    /// It is a tensor's dimension, so it must not come out negative.
    bool is_dimension = false;
  };

  struct LevelSlot {
    Level level;
    int groups;
    int items;
  };

  /// A tensor. Several share a buffer where one is a view of another or overwrites it.
  struct Value {
    VarId var;
    DType dtype;
    std::vector<int> shape;
    int numel;
    std::vector<int> lod;
    int buffer;
  };

  struct Buffer {
    int bytes;
    /// False for the memory of a feed, a parameter or a prepared value.
    bool in_arena = true;
    /// The stage that places it.
    int stage = 0;
    /// It starts where the highest of these ends.
    std::vector<int> below{};
    /// The fetch that it holds when the run ends.
    int fetch = none;
  };

  /// A level that a call measures.
  struct Measured {
    int level;
    int bound;
    /// False where something earlier gave the offsets, or the count of items; then they are compared instead.
    bool sets_offsets;
    bool sets_items;
    bool from_data;
    /// False if its number of sequences comes from a level that the same call measures.
    bool has_groups;
  };

  /// A compiled sub-block.
  struct Body {
    std::shared_ptr<const Plan> plan;
    /// For each of the block's arguments, its feed in that plan; `none` if it is not read.
    std::vector<int> feeds{};
    // Pairs of a size or level of this plan, and the one of that plan that takes its value.
    std::vector<std::pair<int, int>> sizes{};
    std::vector<std::pair<int, int>> levels{};
  };

  struct Call {
    Kernel kernel;
    const OpDesc* op;
    // Values, by slot.
    std::vector<std::vector<int>> inputs{};
    std::vector<std::vector<int>> outputs{};
    // What the op's lowering rule asked for.
    std::vector<int> sizes{};
    std::vector<int> levels{};
    std::any params{};
    int scratch = none;
    /// Pairs of an input value and a result that may take its memory.
    std::vector<std::pair<int, int>> overwrites{};
    /// Not empty for the call that ends a stage by measuring new levels.
    std::vector<Measured> measures{};
    /// In the order of the op's attributes.
    std::vector<Body> bodies{};
    /// How many threads its kernel can keep busy, if the lowering rule says so.
    int threads_used = none;
    /// The next call is independent of this one, and the memory of both is live throughout both.
    bool beside_next = false;
  };

  struct Comparison {
    /// Of two levels, otherwise of two sizes.
    bool of_levels;
    int left;
    int right;
    std::string what;
  };

  /// The calls between one new level and the next. Its sizes are all known when it starts.
  struct Stage {
    std::vector<int> sizes;
    std::vector<Comparison> checks;
    /// Each comes after those below it.
    std::vector<int> buffers;
    int first_call = 0;
    int end_call = 0;
  };

  struct Feed {
    std::string name;
    int value;
    // Whether each dimension and level is the one that gives its extent or offsets. The rest are compared.
    std::vector<bool> sets_dim{};
    std::vector<bool> sets_level{};
    std::vector<bool> sets_groups{};
  };

  struct Parameter {
    std::string name;
    int value;
    /// Its next value, which is copied over it unless the two share a buffer.
    int update = none;
    /// Fetches its first value. Null if it has no initialiser.
    std::shared_ptr<const Plan> initializer{};
    /// A prepared value follows from it.
    bool is_prepared = false;
  };

  struct Fetch {
    std::string name;
    /// In the program that was compiled.
    VarId var;
    int value;
  };

  /// The program after the last pass. Calls point into it.
  Program program;
  std::vector<Size> sizes;
  std::vector<LevelSlot> levels;
  std::vector<Value> values;
  std::vector<Buffer> buffers;
  std::vector<Call> calls;
  std::vector<Stage> stages;
  /// Buffers that follow from weights which no run of this plan changes. The calls before the first stage write them,
  /// once for each version of the Scope.
  std::vector<int> prepared;
  std::vector<Feed> feeds;
  /// Feeds that the program declares but these fetches do not need. A run may give them or not.
  std::vector<std::string> unused_feeds;
  std::vector<Parameter> parameters;
  std::vector<Fetch> fetches;
  // In the plan of a sub-block: the extents and levels that come from the plan around it.
  std::vector<int> imported_sizes;
  std::vector<int> imported_levels;
  bool is_random = false;
  /// Fill each result with NaN bits before its kernel runs, so that an element left unwritten shows.
  bool poison = false;
  /// Fail at the first call that writes a NaN or an infinity.
  bool check_finite = false;

  Plan() = default;
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
};

/// The op's type, and for a fused op the types of its parts.
std::string kernel_name(const Plan& plan, const OpDesc& op);

/// The calls, buffers and cost, for people to read.
std::string to_string(const Plan& plan);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::Plan> : lodc::TextFormatter {};
