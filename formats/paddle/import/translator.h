#pragma once

// Turns a Paddle program into a lodc one. Paddle's ops read and write names; the Translator keeps what each name holds.

#include <set>
#include <unordered_set>
#include <variant>

#include "lodc/formats/model.h"
#include "lodc/formats/paddle/description.h"
#include "lodc/formats/paddle/import/arrays.h"

namespace lodc::paddle {

/// A result that only Paddle's own kernels need, such as XShape. Reading it is an error.
struct Dropped {
  std::string why;
};

using Value = std::variant<Dropped, Var, Array, Steps, RankTable>;
using Values = std::unordered_map<std::string, Value>;
using NameSet = std::set<std::string, std::less<>>;

/// How a block, with the blocks inside it, uses names.
struct Usage {
  /// Those that it may read before it has written them.
  NameSet incoming;
  /// Those that it writes and does not declare.
  NameSet written;
  std::unordered_map<std::string, size_t> reads;
};

/// Fails with the names of all the ops that lodc cannot run, if there are any.
void refuse_unsupported_ops(const Description& source);

/// The persistable tensors whose values the program reads.
NameSet parameters_read(const Description& source);

/// The variables that an op reads. Those that its sub-block reads are not among them.
Names read_by(const Op& op);

/// The op's sub-block, if it has one.
std::optional<size_t> sub_block_of(const Op& op);

class Translator {
 public:
  Translator(const Description& source, std::string file);

  /// `parameters` go into the Scope, and settle any shapes that the program leaves open.
  Model run(const LoadOptions& options, const TensorMap& parameters) &&;

  const Description& source() const { return source_; }
  const Usage& usage(size_t block) const { return usages_.at(block); }
  Builder builder() { return Builder(model_.program); }
  const KnownValues& known();

  /// Null if nothing has written the name.
  const Value* find(const std::string& name) const;
  /// Fails if the name holds no value, or another kind.
  const Value& value(const std::string& name) const;
  Var tensor(const std::string& name) const;
  /// A tensor becomes the next version of the lodc variable of that name.
  void bind(const std::string& name, Value value);
  /// As the block being translated, or one around it, declares it. Null if none does.
  const Variable* declared(const std::string& name) const;
  /// The block being translated, and whether it declares the name itself.
  size_t block() const { return frames_.back().block; }
  bool is_local(const std::string& name) const { return source_.blocks[block()].variables.contains(name); }
  /// True if the op, or its sub-block, may write the name.
  bool writes(const Op& op, const std::string& name) const;

  /// Translates the ops of a sub-block that `wanted` holds for, with `given` bound. Returns all that is then bound in
  /// it.
  Values run_block(size_t block, Values given, const std::function<bool(const Op&)>& wanted = {});

  /// Says that some variable's rank depends on the sizes of the feeds.
  void want_shapes() { model_.wants_shapes = true; }

 private:
  struct Frame {
    size_t block;
    Values values;
  };

  void declare_feeds(const LoadOptions& options);
  void declare_parameters(const TensorMap& parameters);
  void translate_op(size_t block, size_t place);

  const Description& source_;
  std::string file_;
  std::vector<Usage> usages_;
  /// The number of ops in the blocks before each.
  std::vector<size_t> ops_before_;
  Model model_;
  std::vector<Frame> frames_;
  KnownValues known_;
  /// How many ops of each lodc block `known_` has seen.
  std::unordered_map<BlockId, size_t> learnt_;
  /// The variables that carry one of Paddle's names.
  std::unordered_set<VarId> named_;
  int64_t ops_left_ = 0;
};

}  // namespace lodc::paddle
