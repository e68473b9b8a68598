#pragma once

// How lodc's sizes and variables cross into Python, and what the parts of the module share.

#include <lodc/lodc.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace lodc::python {

namespace nb = nanobind;
using nb::literals::operator""_a;
using Ints = std::vector<int64_t>;

/// Python's `Dim`. A constant size is an `int` there.
struct SymbolicDim {
  Dim dim;
};

/// Python's `Var`, which keeps its Program alive.
struct OwnedVar {
  Var var;
  nb::object program;
};

/// Python's `Plan`.
struct SharedPlan {
  std::shared_ptr<const Plan> plan;
};

using VarOrName = std::variant<Var, std::string>;
std::vector<VarRef> references(const std::vector<VarOrName>& given);

/// The innermost line of Python that is not lodc's own.
Location caller();

/// For a call that waits for a Scope or the disk. A run that holds the Scope may need the GIL to look for Ctrl-C.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// The arrays that some tensors are views of.
using Lenders = std::vector<nb::object>;

/// The feeds of one run. They point into `tensors`, so it can be moved but not copied.
struct ReadFeeds {
  ReadFeeds() = default;
  ReadFeeds(ReadFeeds&&) = default;

  Lenders lenders;
  std::vector<LoDTensor> tensors;
  std::vector<Feed> feeds;
};

/// A dense array, which is not copied if lodc can read it where it is.
LoDTensor array_from(nb::handle array, Lenders& lenders);
/// Anything that can be fed as `type`.
LoDTensor feed_from(nb::handle value, const Type& type, Lenders& lenders);
/// The feeds of one batch, by name or Var.
TensorMap feeds_from(const nb::dict& given, const Program& program, Lenders& lenders);
/// A NumPy array or a Ragged, which shares the tensor's memory.
nb::object to_python(const LoDTensor& tensor);

void bind_program(nb::module_& module);
void bind_layers(nb::module_& layers);
void bind_training(nb::module_& module);
void bind_running(nb::module_& module);
void bind_quantizing(nb::module_& module);

}  // namespace lodc::python

namespace nanobind::detail {

template <>
struct type_caster<lodc::Dim> {
  NB_TYPE_CASTER(lodc::Dim, const_name("int | lodc.Dim"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    if (isinstance<lodc::python::SymbolicDim>(source)) {
      value = inst_ptr<lodc::python::SymbolicDim>(source)->dim;
      return true;
    }
    int64_t number = 0;
    if (PyIndex_Check(source.ptr()) == 0 || !try_cast(source, number)) return false;
    value = number;
    return true;
  }
  static handle from_cpp(lodc::Dim dim, rv_policy, cleanup_list*) noexcept {
    return (dim.is_constant() ? cast(dim.value()) : cast(lodc::python::SymbolicDim{dim})).release();
  }
};

template <>
struct type_caster<lodc::Var> {
  NB_TYPE_CASTER(lodc::Var, const_name<lodc::python::OwnedVar>())

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    if (!isinstance<lodc::python::OwnedVar>(source) || !inst_ready(source)) return false;
    value = inst_ptr<lodc::python::OwnedVar>(source)->var;
    return true;
  }
  static handle from_cpp(const lodc::Var& var, rv_policy, cleanup_list*) noexcept {
    return (var ? cast(lodc::python::OwnedVar{var, find(var.program())}) : none()).release();
  }
};

/// As in C++, converting to an Arg notes the caller's line.
template <>
struct type_caster<lodc::Arg> : type_caster<lodc::Var> {
  template <class>
  using Cast = lodc::Arg;
  explicit operator lodc::Arg() { return {value, lodc::python::caller()}; }
};

}  // namespace nanobind::detail
