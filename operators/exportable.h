#pragma once

// How an op's kernel travels with an exported model. docs/export.md has an example.

#include <any>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

#include "lodc/framework/schema/op_view.h"

namespace lodc {

/// The trait of an op whose kernel is in a header that needs no heap, exceptions or threads.
struct Exportable {
  /// One of lodc's own, as it is included, or a file. What it includes in quotes travels too.
  std::string header;
  /// C++ that runs the kernel. It may use the KernelContext `k`, the kernel's element type `T`, and `machine`.
  std::string kernel;
  /// The same for the op's `measure` kernel.
  std::string measure{};
  /// Gives what the lowering rule left in `params` as a C++ expression.
  std::string (*params)(const std::any&) = nullptr;
  /// A relative `header` is found from the folder of this file.
  Location where{};

  /// The kernel uses `machine.rows.tiles`, which links every opcode.
  bool uses_tiles = false;
  /// In place of what the lowering rule asked for, if one thread needs less.
  Dim (*scratch_bytes)(const OpView& op) = nullptr;
  /// How many WorkLists the op's workspace has, and the most entries of any.
  std::pair<int, Dim> (*work_lists)(const OpView& op) = nullptr;

  using Longest = std::function<Dim(Level)>;
  /// For an op with one new level: how long its sequences can be, given that of other levels. It saves memory.
  Dim (*longest)(const OpView& op, const Longest& longest) = nullptr;

  /// A copy with one of the members above set.
  template <class Member>
  Exportable with(Member Exportable::* member, std::type_identity_t<Member> value) const {
    Exportable copy = *this;
    copy.*member = value;
    return copy;
  }
};

// Values as the C++ of an exported model writes them.

std::string cpp_literal(bool value);
std::string cpp_literal(int64_t value);
std::string cpp_literal(float value);
std::string cpp_literal(double value);
std::string cpp_literal(const std::string& text);
std::string cpp_literal(const std::vector<int64_t>& values);
std::string cpp_literal(const std::vector<double>& values);
/// Empty, since a kernel reads a size that varies through `KernelContext::size`.
inline std::string cpp_literal(const Shape&) { return "{}"; }

/// The name of an enum or a struct, with its namespaces.
std::string cpp_name(const std::type_info& type);

namespace detail {

template <size_t>
struct AnyMember {
  template <class T>
  operator T() const;
};

template <class T, size_t... Known>
constexpr size_t member_count(std::index_sequence<Known...> = {}) {
  if constexpr (requires { T{AnyMember<Known>{}..., AnyMember<0>{}}; }) {
    return member_count<T>(std::make_index_sequence<sizeof...(Known) + 1>());
  } else {
    return sizeof...(Known);
  }
}

/// Calls `action` with all the members of a plain struct.
template <class T, class Action>
auto with_members(const T& value, const Action& action) {
  constexpr size_t count = member_count<T>();
  static_assert(count >= 1 && count <= 8, "an exported struct must have from 1 to 8 members; nest them");
  // clang-format off
  if constexpr (count == 1) { const auto& [a] = value; return action(a); }
  if constexpr (count == 2) { const auto& [a, b] = value; return action(a, b); }
  if constexpr (count == 3) { const auto& [a, b, c] = value; return action(a, b, c); }
  if constexpr (count == 4) { const auto& [a, b, c, d] = value; return action(a, b, c, d); }
  if constexpr (count == 5) { const auto& [a, b, c, d, e] = value; return action(a, b, c, d, e); }
  if constexpr (count == 6) { const auto& [a, b, c, d, e, f] = value; return action(a, b, c, d, e, f); }
  if constexpr (count == 7) { const auto& [a, b, c, d, e, f, g] = value; return action(a, b, c, d, e, f, g); }
  if constexpr (count == 8) { const auto& [a, b, c, d, e, f, g, h] = value; return action(a, b, c, d, e, f, g, h); }
  // clang-format on
}

template <class T>
std::string literal_of(const T& value) {
  const auto braced = [](const auto&... members) {
    return fmt::format("{}{{{}}}", cpp_name(typeid(T)), fmt::join(std::array{literal_of(members)...}, ", "));
  };
  if constexpr (std::is_enum_v<T>) {
    return fmt::format("{}({})", cpp_name(typeid(T)), static_cast<int64_t>(value));
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return std::is_signed_v<T> ? cpp_literal(static_cast<int64_t>(value)) : fmt::format("{}U", +value);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? literal_of(*value) : "std::nullopt";
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    return std::apply(
        [](const auto&... each) { return fmt::format("{{{{{}}}}}", fmt::join(std::array{literal_of(each)...}, ", ")); },
        value);
  } else if constexpr (std::is_aggregate_v<T>) {
    return with_members(value, braced);
  } else {
    return cpp_literal(value);
  }
}

}  // namespace detail

/// `Params` is the type that the op's lowering rule puts in `params`, if it does: a number, an enum, Ints, Reals, or a
/// plain struct, std::array or std::optional of these, which `header` defines.
template <class Params = void>
Exportable exportable(std::string header, std::string kernel, std::string measure = "",
                      Location where = Location::current()) {
  Exportable result{std::move(header), std::move(kernel), std::move(measure), nullptr, where};
  if constexpr (!std::is_void_v<Params>) {
    result.params = [](const std::any& params) {
      const std::string text = detail::literal_of(std::any_cast<const Params&>(params));
      if constexpr (std::is_integral_v<Params> && !std::is_same_v<Params, bool>) {
        // The types behind these names differ between processors.
        constexpr const char* sign = std::is_signed_v<Params> ? "" : "u";
        return std::is_same_v<Params, int> ? text : fmt::format("{}int{}_t{{{}}}", sign, 8 * sizeof(Params), text);
      } else {
        return std::string(text);
      }
    };
  }
  return result;
}

}  // namespace lodc
