#pragma once

// A Paddle program as its file has it, whichever of Paddle's formats that is in.

#include <map>
#include <string>
#include <vector>

#include "lodc/formats/stored_type.h"

namespace lodc::paddle {

using Names = std::vector<std::string>;

/// Paddle's numbers for the types of attributes.
enum class AttrType : int32_t {
  one_int,
  one_float,
  one_string,
  ints,
  floats,
  strings,
  one_bool,
  bools,
  one_block,
  one_long,
  blocks,
  longs,
  doubles,
  one_var,
  vars,
  one_double,
  one_scalar,
  scalars,
};

/// One value is a list of one. At most one of the lists is in use.
struct Attr {
  AttrType type = AttrType::ints;
  /// Bools and blocks too.
  std::vector<int64_t> integers{};
  std::vector<double> reals{};
  /// The names of variables too.
  Names texts{};

  bool names_variables() const { return type == AttrType::one_var || type == AttrType::vars; }
};

/// A slot with no variables is the same as none.
using SlotMap = std::map<std::string, Names, std::less<>>;

struct Op {
  std::string type;
  SlotMap inputs{};
  SlotMap outputs{};
  std::map<std::string, Attr, std::less<>> attrs{};
};

/// Paddle's numbers for the kinds of variables. There are others.
enum class Kind : int32_t { tensor = 7, feed_list = 9, fetch_list = 10, tensor_array = 13, reader = 15, raw = 17 };

struct Variable {
  Kind kind = Kind::tensor;
  /// Paddle's number for the element type.
  int32_t element = 0;
  /// -1 is unknown.
  std::vector<int64_t> dims{};
  int32_t lod_level = 0;
  bool persistable = false;
  bool frozen = false;
};

struct Block {
  int32_t parent = -1;
  std::map<std::string, Variable, std::less<>> variables{};
  std::vector<Op> ops{};
};

struct Description {
  std::vector<Block> blocks{};
  /// major * 1,000,000 + minor * 1,000 + patch, or 0 if the file does not say.
  int64_t version = 0;
  /// Whether a tensor declared with no dimensions has rank 0. Before Paddle 2.5 its shape is just unknown.
  bool has_rank_zero = false;
};

struct ElementType {
  int32_t number;
  /// As Paddle 3 spells it in an attribute, and in a type.
  std::string_view name;
  std::string_view short_name;
  std::string_view safetensors;
};

inline constexpr std::array<ElementType, 10> element_types{{
    {0, "bool", "bool", "BOOL"},
    {1, "int16", "i16", "I16"},
    {2, "int32", "i32", "I32"},
    {3, "int64", "i64", "I64"},
    {4, "float16", "f16", "F16"},
    {5, "float32", "f32", "F32"},
    {6, "float64", "f64", "F64"},
    {20, "uint8", "ui8", "U8"},
    {21, "int8", "i8", "I8"},
    {22, "bfloat16", "bf16", "BF16"},
}};

/// Fails for a type that lodc cannot hold.
inline const StoredType& stored_element(int64_t number) {
  const auto* found = std::ranges::find(element_types, number, &ElementType::number);
  require(found != element_types.end(), "lodc has nothing for Paddle's element type {}", number);
  return *std::ranges::find(stored_types(), found->safetensors, &StoredType::safetensors);
}

inline int32_t element_number(DType dtype) {
  return std::ranges::find(element_types, stored_type(dtype).safetensors, &ElementType::safetensors)->number;
}

/// The variables of a slot, which may be absent.
inline const Names& names_in(const SlotMap& slots, std::string_view slot) {
  static const Names none;
  const auto found = slots.find(slot);
  return found == slots.end() ? none : found->second;
}

}  // namespace lodc::paddle
