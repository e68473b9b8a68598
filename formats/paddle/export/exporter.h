#pragma once

// Turns a lodc inference program into a Paddle one, of ops that Paddle 1.8 and 2.6 both have.
//
// A Paddle tensor holds the elements of a lodc variable, but perhaps in another shape or with another LoD. A rule asks
// for each input in the form that Paddle's op needs, and only then is it reshaped or given its LoD.

#include <deque>
#include <set>

#include "lodc/formats/paddle/description.h"
#include "lodc/framework/schema/op_view.h"

namespace lodc::paddle {

/// A tensor of the Paddle program.
struct Written {
  std::string name;
  DType dtype = f32;
  /// Never of rank 0, which Paddle 1.8 lacks.
  Shape shape{};
  /// Empty if Paddle's rules may leave any LoD on it.
  std::optional<LoD> lod = LoD();
};

using WrittenSlots = std::map<std::string, std::vector<Written>>;

class Exporter {
 public:
  /// `program` is pruned and in inference mode.
  explicit Exporter(Program program) : program_(std::move(program)) {}

  /// Fails with every op that cannot be written. A parameter may be declared with more or fewer axes of size 1.
  Description run() &&;

  /// The elements of `var` in `shape`, with whatever LoD they have.
  Written shaped(const Var& var, const Shape& shape);
  Written shaped(const Written& x, const Shape& shape);
  Written with_lod(const Written& x, const LoD& lod);
  /// In the shape of `var`, and with its LoD.
  Written exact(const Var& var) { return with_lod(shaped(var, var.shape()), var.lod()); }
  /// A copy, which keeps Paddle's predictor from fusing the op that reads it with the op that made `x`.
  Written unfused(const Written& x);
  /// Any tensor that has this LoD.
  Written carrier(const LoD& lod);
  /// A new one, from offsets of i32.
  Written carrier(Level level, const Written& offsets);
  /// The length of each innermost sequence, as a column of floats.
  Written lengths(const LoD& lod);
  /// One i32 that holds `size`.
  Written size(Dim size);
  std::vector<Written> sizes(const Shape& shape);
  Written filled(const Shape& shape, DType dtype, double value);
  Written cast(const Written& x, DType dtype);

  /// The type of the op that gave `x` in its slot `Out`, or nothing.
  std::string maker_of(const Written& x) const;
  /// Whether any parameter is read twice. Paddle's predictor overwrites those of the ops that it fuses.
  bool shares_parameters() const { return shares_parameters_; }
  bool is_used(const Var& var) const { return !unused_.contains(var.id()); }

  /// Adds an op whose result, in the slot `Out`, is like `out` but for its name.
  Written add(const std::string& type, const WrittenSlots& inputs, const Attributes& attributes, Written out);
  /// Adds an op with results that `declare` gave. Those that Paddle needs only as scratch space are added to them.
  void add_op(const std::string& type, const WrittenSlots& inputs, const Attributes& attributes,
              const WrittenSlots& outputs);
  /// Names a new tensor, after `var` if that is given.
  Written declare(Written tensor, const Var& var = {});

  /// Names a variable that is not a tensor. An array's entries are like `entry`.
  Written declare_other(Kind kind, const Written& entry = {});

  /// Makes a block of the ops that `body` adds to give `written`. Also returns what they read from around it.
  std::pair<BlockId, std::vector<Written>> add_block(const std::vector<Written>& written,
                                                     const std::function<void()>& body);
  /// Writes the ops of one of lodc's sub-blocks, and returns its results. It is called from the body of `add_block`.
  std::vector<Var> write_block(BlockId id, const std::vector<Written>& arguments);

  void bind(const Var& var, const Written& tensor) { tensors_[var.id()] = tensor; }
  void alias(const Var& var, const Var& same) { bind(var, tensors_.at(same.id())); }
  /// Writes the lodc ops that `build` adds, in place of `op`.
  void substitute(const OpDesc& op, const std::function<std::vector<Var>()>& build);
  /// Says that Paddle cannot give `results` of `op`. The export fails if an output depends on them.
  void refuse(const OpDesc& op, const std::vector<VarId>& results, const std::string& why);

 private:
  Block& block() { return blocks_[current_]; }
  void declare_arguments();
  void find_uses();
  void write_ops(BlockId id);
  void write_op(const OpDesc& op);
  void write_output(const Output& output);
  /// Returns the names that the block reads.
  std::set<std::string> drop_unused_ops(std::set<std::string> needed);
  void note(const Written& tensor);
  Written size_of_axis(const Written& tensor, int axis);

  Program program_;
  std::deque<Block> blocks_{1};
  size_t current_ = 0;
  std::unordered_map<VarId, Written> tensors_;
  /// What the current block can read: the first tensor with each LoD and each symbolic size, and sizes as tensors.
  struct Sources {
    std::vector<Written> carriers;
    std::unordered_map<Dim, Written> sized;
    std::unordered_map<Dim, Written> sizes;
  } sources_;
  std::set<std::string> taken_;
  /// Parameters that nothing has read yet, whose shapes can still change.
  std::set<std::string> unread_;
  std::set<VarId> unused_;
  bool shares_parameters_ = false;
  /// The user's op that is being written, and how deep in its expansion the current one is.
  const OpDesc* outermost_ = nullptr;
  int depth_ = 0;
};

/// Writes one op, or fails with why Paddle would compute it differently. False if there is no rule for it.
bool write_by_rule(Exporter& exporter, const OpVars& op);

void write_cond(Exporter& out, const OpVars& op);
void write_while(Exporter& out, const OpVars& op);
/// As a DynamicRNN.
void write_scan(Exporter& out, const OpVars& op);

/// Paddle's sequence ops take rank 2 or more.
inline Shape as_rows(const Shape& shape) { return shape.size() == 1 ? Shape{shape[0], 1} : shape; }

/// The sizes as numbers, with -1 for each that depends on the batch.
std::vector<int64_t> declared_dims(const Shape& shape);

inline bool is_constant(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

}  // namespace lodc::paddle
