#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lodc/framework/ir/program.h"

namespace lodc {

// A Var's references point into its Program, and outlive the Var.
#if __has_cpp_attribute(gnu::no_dangling)
#define LODC_NO_DANGLING [[gnu::no_dangling]]
#else
#define LODC_NO_DANGLING
#endif

/// A handle on a variable of a Program. It follows the Program if that moves.
class LODC_NO_DANGLING Var {
 public:
  /// Stands for an absent optional input.
  Var() = default;
  Var(Program& program, VarId id) : anchor_(program.handle()), id_(id) {}

  explicit operator bool() const { return anchor_ != nullptr; }
  Program& program() const;
  VarId id() const { return id_; }

  const VarDesc& desc() const { return program().var(id_); }
  /// The name under which to fetch it.
  std::string name() const { return program().name_of(id_); }
  const Type& type() const { return desc().type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  const LoD& lod() const { return type().lod; }
  int rank() const { return type().rank(); }
  Dim dim(int64_t axis) const { return type().dim(axis); }

  /// Renames an op's result, and returns it.
  Var named(std::string_view name) const;

 private:
  ProgramAnchor::Handle anchor_;
  VarId id_{};
};

/// A Var as the argument of a function that adds ops. Converting to it notes the caller's line, which works for
/// operators too, where a defaulted parameter is not allowed.
struct Arg : Var {
  Arg(const Var& var, Location location = Location::current()) : Var(var), where(location) {}
  Location where;
};

/// A variable, given as a Var or by name.
class VarRef {
 public:
  VarRef(const Var& var) : var_(var) {}
  VarRef(const std::string& name) : name_(name) {}
  VarRef(const char* name) : name_(name) {}

  /// Fails if `program` has no such variable or output.
  Output in(const Program& program) const;
  bool is_name(std::string_view name) const { return name_ == name; }

 private:
  Var var_;
  std::optional<std::string> name_;
};

std::vector<Var> vars_of(Program& program, const std::vector<VarId>& ids);

/// `name: type`.
std::string to_string(const Var& var);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::Var> : lodc::TextFormatter {};
