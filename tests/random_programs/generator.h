#pragma once

// A random program grows by moves. Each takes a value that the program has, adds a few ops, and gives a new value.
// Moves keep values of moderate size and away from kinks, so that any difference beyond rounding is a bug.

#include <unordered_map>

#include "random_programs/batch.h"

namespace lodc::test {

struct RandomProgram {
  FeedSpec feeds;
  /// Its outputs are a random set of its values.
  Program forward;
  /// `forward`, perhaps with gradients among its outputs and an optimiser.
  Program whole;
  /// No outermost sequence affects another, and nothing is updated.
  bool local;
  /// It stops no gradient, so finite differences apply.
  bool smooth;
};

/// One seed gives the same program in either float type.
RandomProgram random_program(uint64_t seed, DType dtype);

class Generator;

/// What a move needs of its value.
enum class Needs : uint8_t {
  floats,     ///< of any shape
  rows,       ///< floats whose rows have a constant shape
  sequences,  ///< such rows with a LoD
  ids,        ///< a vector of integers
};

/// Whether a move lets one outermost sequence affect another.
enum class Reach : uint8_t { local, batch };

struct Move {
  int weight;
  Needs needs;
  Reach reach;
  /// About how much it can magnify its inputs; 0 if its result is bounded.
  double gain;
  /// Gives an empty Var if it does not apply.
  Var (*make)(Generator&, const Var&);
};

std::vector<Move> dense_moves();
std::vector<Move> sequence_moves();
std::vector<Move> control_moves();

class Generator : public Random {
 public:
  using Test = std::function<bool(const Var&)>;

  Generator(uint64_t seed, DType float_type, RandomProgram& result);
  void build();

  const Builder b;
  const DType dtype;

  int64_t width();
  /// An earlier value that passes the test, more often a recent one; empty if there is none.
  Var pick(const Test& test);
  Var pick(Needs needs, const Test& test = {});
  /// A parameter, perhaps shared or frozen, or a constant.
  Var weights(const Shape& shape);
  /// Another value with the rows of `x`, brought to its shape and grouped alike.
  Var like(const Var& x);
  /// The rows of `x` in the shape of `type`'s, by a product if their widths differ.
  Var conformed(const Var& x, const Type& type);
  /// A vector of integers with the rows of `x`; empty if there is none to be had.
  Var ids_for(const Var& x);
  /// A value that moves with `x`, but stays at least 0.1 from every whole number.
  Var between_integers(const Var& x);
  /// The sum of `x` over those axes, over about the number of terms.
  Var average(const Var& x, const std::vector<int64_t>& axes = {}, bool keep_dim = false);

  /// Whether the feeds make these equal in every batch, proved or not.
  bool same(Dim a, Dim c) const;
  bool same(const LoD& a, const LoD& c) const;

  /// Inside a sub-block: makes a few moves on `arguments` and earlier values, and gives a bounded value of the type of
  /// each of `wanted`. `isolated` leaves out the values that vary with the batch, and keeps to local moves.
  std::vector<Var> body(const std::vector<Var>& arguments, const std::vector<Var>& wanted, bool isolated = false);
  int nesting() const { return nesting_; }
  bool local() const { return local_; }
  void stops_gradient() { result_.smooth = false; }

 private:
  struct Value {
    Var var;
    double size;
  };

  void declare_feeds();
  void make_move();
  void add_outputs();
  void add_training();
  Var loss();

  RandomProgram& result_;
  std::vector<Move> moves_;
  std::vector<Value> values_;
  std::vector<Var> feeds_;
  std::vector<Var> parameters_;
  std::unordered_map<Dim, Dim> same_extents_;
  std::unordered_map<Level, Level> same_levels_;
  bool local_ = false;
  int nesting_ = 0;
  /// The product of the sizes of the values that the current move has picked.
  double picked_size_ = 1;
};

bool has_constant_rows(const Var& x);
/// `x` as [rows, the rest].
Var as_matrix(const Var& x);

}  // namespace lodc::test
