#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "lodc/framework/ir/builder.h"
#include "lodc/framework/schema/op_schema.h"

namespace lodc {

/// An op's attributes, for the contexts that a schema's rules are given.
class OpAttributes {
 public:
  explicit OpAttributes(const OpDesc& op) : op_(&op) {}

  const OpDesc& op() const { return *op_; }
  bool has_input(std::string_view slot) const { return !op_->input(slot).empty(); }

  /// `T` is bool, int64_t, double, std::string, a vector of int64_t or double, DType, Dim, Shape, LoD or BlockId.
  template <class T>
  const T& attr(std::string_view name) const {
    return op_->attr<T>(name);
  }
  /// Which of its choices a string attribute holds, as an enum in the same order.
  template <class Enum>
  Enum choice(std::string_view name) const {
    const auto& choices = op_->schema->attributes()[op_->schema->attribute_index(name)].choices;
    return static_cast<Enum>(std::find(choices.begin(), choices.end(), attr<std::string>(name)) - choices.begin());
  }

 protected:
  static VarId pick(const std::vector<VarId>& vars, std::string_view slot, size_t index) {
    require(index < vars.size(), "the slot {} has no variable {}", slot, index);
    return vars[index];
  }
  void look_at(const OpDesc& op) { op_ = &op; }

 private:
  const OpDesc* op_;
};

/// An op with its operands as types, for rules that add no ops.
class OpView : public OpAttributes {
 public:
  OpView(const Program& program, const OpDesc& op) : OpAttributes(op), program_(&program) {}

  const Program& program() const { return *program_; }
  const Type& input(std::string_view slot, size_t index = 0) const { return type(pick(op().input(slot), slot, index)); }
  std::vector<Type> inputs(std::string_view slot) const { return types(op().input(slot)); }
  const Type& output(std::string_view slot, size_t index = 0) const {
    require(!op().outputs.empty(), "the op has no results yet");
    return type(pick(op().output(slot), slot, index));
  }
  const Block& block(std::string_view attribute) const { return program_->block(attr<BlockId>(attribute)); }

  const Type& type(VarId id) const { return program_->var(id).type; }
  std::vector<Type> types(const std::vector<VarId>& ids) const {
    std::vector<Type> result;
    result.reserve(ids.size());
    for (const VarId id : ids) result.push_back(type(id));
    return result;
  }

 private:
  const Program* program_;
};

/// An op with its operands as Vars, for rules that add ops.
class OpVars : public OpAttributes {
 public:
  OpVars(Program& program, const OpDesc& op) : OpAttributes(op), program_(&program) {}

  Program& program() const { return *program_; }
  Builder builder() const { return Builder(*program_); }
  OpView view() const { return {*program_, op()}; }

  /// Empty if the slot is optional and absent.
  Var input(std::string_view slot, size_t index = 0) const {
    return has_input(slot) ? Var(*program_, pick(op().input(slot), slot, index)) : Var();
  }
  std::vector<Var> inputs(std::string_view slot) const { return vars_of(*program_, op().input(slot)); }
  Var output(std::string_view slot, size_t index = 0) const {
    require(!op().outputs.empty(), "the op has no results yet");
    return {*program_, pick(op().output(slot), slot, index)};
  }
  std::vector<Var> outputs(std::string_view slot) const { return vars_of(*program_, op().output(slot)); }

 private:
  Program* program_;
};

}  // namespace lodc
