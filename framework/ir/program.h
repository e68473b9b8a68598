#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lodc/framework/ir/op_desc.h"

namespace lodc {

/// A list of ops with explicit arguments and results. It reads nothing from outside.
struct Block {
  /// The root block's arguments are the program's feeds, parameters and state.
  std::vector<VarId> arguments;
  std::deque<OpDesc> ops;
  /// Of a sub-block. The root block has `Program::outputs` instead.
  std::vector<VarId> results;
  /// The versions of each name, in rising order.
  std::unordered_map<std::string, std::vector<VarId>> names;

  // While the block is being built: the block around it, and which of that one's variables became its last arguments.
  BlockId parent = BlockId::root;
  std::vector<VarId> captures;
};

struct Output {
  std::string name;
  VarId var;
};

/// At the end of a run that succeeds, `value` replaces `target` in the Scope.
struct Update {
  VarId target;
  VarId value;
};

/// Gives a Program an address that Vars can follow when it moves, and find empty when it is gone.
class ProgramAnchor {
 public:
  using Handle = std::shared_ptr<ProgramAnchor*>;

  ProgramAnchor() = default;
  ProgramAnchor(const ProgramAnchor&) {}
  ProgramAnchor(ProgramAnchor&& other) noexcept { *this = std::move(other); }
  ProgramAnchor& operator=(const ProgramAnchor& other) {
    if (this != &other) release();
    return *this;
  }
  ProgramAnchor& operator=(ProgramAnchor&& other) noexcept {
    release();
    handle_ = std::move(other.handle_);
    if (handle_) *handle_ = this;
    return *this;
  }
  ~ProgramAnchor() { release(); }

  const Handle& handle() {
    if (!handle_) handle_ = std::make_shared<ProgramAnchor*>(this);
    return handle_;
  }

 private:
  void release() {
    if (handle_) *handle_ = nullptr;
    handle_.reset();
  }
  Handle handle_;
};

/// A computation in single-assignment form. Build one with a Builder or parse it from text.
class Program : public ProgramAnchor {
 public:
  /// Initialisers and dropout derive their numbers from it.
  uint64_t seed = 0;
  /// What a run returns when no fetch is named.
  std::vector<Output> outputs;
  /// Writing the name of a parameter or state adds one.
  std::vector<Update> updates;
  /// Checks whose ops a pass may since have replaced.
  std::vector<Check> assumptions;

  /// Where the next op goes, and whom to credit it to if not the caller.
  struct Cursor {
    BlockId block = BlockId::root;
    std::optional<Provenance> provenance;
    int64_t next_site = 0;
  } cursor;

  const Block& block(BlockId id = BlockId::root) const;
  Block& block(BlockId id = BlockId::root);
  const std::deque<OpDesc>& ops() const { return block().ops; }
  const VarDesc& var(VarId id) const { return vars_.at(index_of(id)); }
  VarDesc& var(VarId id) { return vars_.at(index_of(id)); }
  /// One more than the highest VarId. Variables that a pass removed still count.
  size_t var_count() const { return vars_.size(); }

  /// `name` is the last version; `name#0` is the first.
  std::optional<VarId> find(std::string_view name, BlockId block = BlockId::root) const;
  /// As `find`, but fails if there is none.
  VarId lookup(std::string_view name, BlockId block = BlockId::root) const;
  /// The name under which `find` gives this variable.
  std::string name_of(VarId id) const;
  /// The root block's variables in the order of their definition.
  std::vector<VarId> variables() const;
  std::vector<VarId> arguments(VarKind kind) const;
  /// `outputs`, or if none is declared, the results that no op reads.
  std::vector<Output> default_outputs() const;

  BlockId add_block(BlockId parent);
  /// Adds a feed, a parameter, state, or an argument of a sub-block.
  VarId declare(VarDesc desc);
  /// Runs the op's shape rule, makes its results and adds it at the cursor. `names[slot]` is empty or names them all.
  const OpDesc& append(OpDesc op, const std::vector<std::vector<std::string>>& names = {});
  /// Makes an op's result a version of `name`: the next one, unless `name` ends in `#N`.
  void rename(VarId id, std::string_view name);
  /// Gives `heir` the name and version of `old`, which is no longer defined.
  void inherit_name(VarId heir, VarId old);
  /// Frees the name of a variable that is no longer defined.
  void forget(VarId id);
  /// `prefix_N`, for an N that no variable or earlier call has.
  std::string unique_name(const std::string& prefix);

 private:
  int version_for(std::string_view name, const Type& type, BlockId block) const;
  void bind_name(VarId id, std::string_view name, int version);

  std::deque<VarDesc> vars_;
  std::deque<Block> blocks_{1};
  std::unordered_map<std::string, int> name_counters_;
};

/// The text form, which `parse_program` reads back.
std::string to_string(const Program& program);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::Program> : lodc::TextFormatter {};
