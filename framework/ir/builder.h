#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lodc/framework/ir/var.h"

namespace lodc {

/// What fills a named slot: one thing or a list.
template <class T>
struct Named {
  template <std::convertible_to<T> One>
  Named(std::string_view slot_name, const One& item) : slot(slot_name), items{T(item)} {}
  Named(std::string_view slot_name, std::vector<T> list) : slot(slot_name), items(std::move(list)) {}
  Named(std::string_view slot_name, std::initializer_list<T> list) : slot(slot_name), items(list) {}

  std::string slot;
  std::vector<T> items;
};
using Inputs = std::vector<Named<Var>>;
using OutputNames = std::vector<Named<std::string>>;

/// The results of an op. As a Var, it is the first of them.
class OpResult : public Var {
 public:
  OpResult(Program& program, const OpDesc& op);

  Var operator[](std::string_view slot) const;
  std::vector<Var> list(std::string_view slot) const;
  /// Slot after slot.
  std::vector<Var> all() const { return vars_of(program(), flatten(outputs_)); }

 private:
  const OpSchema* schema_;
  Slots outputs_;
};

struct ParamAttr {
  /// Parameters with one name are shared. Empty picks a new name.
  std::string name{};
  /// Empty leaves the choice to the layer. A bare parameter without one must be loaded or assigned.
  std::optional<Initializer> initializer{};
  /// Multiplies the optimiser's rate.
  double learning_rate = 1;
  bool trainable = true;
};

/// A sub-block, and the outer variables that it turned out to read: these follow its declared arguments.
struct BuiltBlock {
  BlockId id;
  std::vector<Var> captures;
};
using BlockBody = std::function<std::vector<Var>(const std::vector<Var>& arguments)>;

/// Given an op of a block and the copies of its inputs, adds what stands for it and returns the results.
using OpCopier = std::function<std::vector<Var>(const OpDesc& op, const std::vector<Var>& inputs)>;

/// Adds to a Program. It has no state of its own, so make one wherever it is needed.
class Builder {
 public:
  explicit Builder(Program& program) : program_(&program) {}
  explicit Builder(const Var& var) : program_(&var.program()) {}

  Program& program() const { return *program_; }

  /// A feed of `NAME.rows` rows of this shape, grouped by the levels `NAME.0`, `NAME.1`, ...
  Var data(const std::string& name, DType dtype, const Shape& row_shape = {}, int lod_level = 0,
           Location where = Location::current()) const;
  /// A feed that is grouped like another one, such as the tags of words.
  Var data(const std::string& name, DType dtype, const Shape& row_shape, const LoD& lod,
           Location where = Location::current()) const;
  /// A feed of any type. Feeds that name the same extent or level must agree on it.
  Var feed(const std::string& name, const Type& type, Location where = Location::current()) const;

  /// A parameter, or the existing one of that name.
  Var parameter(const Type& type, const ParamAttr& attr = {}, Location where = Location::current()) const;
  /// A persistent variable that only training needs: checkpoints keep it and inference models do not.
  Var state(const std::string& name, const Type& type, const std::optional<Initializer>& initializer,
            Location where = Location::current()) const;

  /// The variable that `name` or `name#version` stands for.
  Var var(std::string_view name) const;
  /// Adds `var` to what the program returns by default, under `name` if that is not empty.
  Var output(const Var& var, const std::string& name = "") const;

  /// Adds any registered op. Naming a result after a parameter updates that parameter when the run ends.
  OpResult append_op(std::string_view type, const Inputs& inputs, const Attributes& attributes = {},
                     const OutputNames& outputs = {}, Location where = Location::current()) const;
  /// Adds a copy of `op` that reads `inputs`, slot after slot.
  OpResult clone_op(const OpDesc& op, const std::vector<Var>& inputs) const;

  /// The same for an op of another program, whose sub-blocks come with it.
  OpResult import_op(const Program& source, OpDesc op, const std::vector<Var>& inputs) const;

  /// Makes a sub-block of the ops that `body` adds. Pass its id to an op as an attribute.
  BuiltBlock block(const std::vector<Type>& argument_types, const BlockBody& body) const;
  /// Adds copies of a sub-block's ops at the cursor, and returns their results.
  std::vector<Var> inline_block(BlockId id, const std::vector<Var>& arguments, const OpCopier& copier = {}) const;
  /// The same for a block of any program. The results of a root block are the program's outputs.
  std::vector<Var> inline_block(const Program& source, BlockId id, const std::vector<Var>& arguments,
                                const OpCopier& copier = {}) const;

 private:
  Var persistent(VarDesc desc, Location where) const;
  VarId reach(const Var& var, BlockId block) const;

  Program* program_;
};

/// `Builder::append_op` on the program that the inputs belong to.
OpResult append_op(std::string_view type, const Inputs& inputs, const Attributes& attributes = {},
                   Location where = Location::current());

/// While it lives, ops added to the program are credited to one place. A function that adds several ops opens one,
/// so that they all point at its caller. The outermost scope wins, unless an inner one overrides it.
class ProvenanceScope {
 public:
  ProvenanceScope(Program& program, const Provenance& provenance, bool overrides = false);
  explicit ProvenanceScope(const Arg& arg);
  ProvenanceScope(const ProvenanceScope&) = delete;
  ProvenanceScope& operator=(const ProvenanceScope&) = delete;
  ~ProvenanceScope() { program_.cursor.provenance = std::move(outer_); }

 private:
  Program& program_;
  std::optional<Provenance> outer_;
};

/// A sub-block as a program of its own, with its arguments as feeds and its results as outputs.
Program extract_block(const Program& program, BlockId id);

/// The op that gives `var` its first value, or fails with why its initialiser cannot.
OpDesc initializer_op(const VarDesc& var);

}  // namespace lodc
