#pragma once

#include "lodc/framework/schema/expansion.h"
#include "lodc/framework/schema/infer_shape_context.h"

namespace lodc {

/// Fails unless the block that `attribute` names takes `arguments`, and adds its results' types to the slot `output`.
inline void infer_from_block(InferShapeContext& context, std::string_view attribute, const std::vector<Type>& arguments,
                             std::string_view output) {
  const Block& block = context.block(attribute);
  const std::vector<Type> taken = context.types(block.arguments);
  require(taken == arguments, "its {} takes ({}), not ({})", attribute, fmt::join(taken, ", "),
          fmt::join(arguments, ", "));
  for (const VarId result : block.results) context.set_output(output, context.type(result));
}

/// Sets Out to the results of a copy of the op's body.
inline void inline_body(Expansion& e, const std::vector<Var>& arguments) {
  for (const Var& result : e.builder().inline_block(e.attr<BlockId>("body"), arguments)) e.set_output("Out", result);
}

inline std::vector<Type> types_of(const std::vector<Var>& vars) {
  std::vector<Type> types;
  std::ranges::transform(vars, std::back_inserter(types), &Var::type);
  return types;
}

template <class T>
std::vector<T> joined(std::initializer_list<std::vector<T>> parts) {
  std::vector<T> all;
  for (const std::vector<T>& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

/// Hands out a list's items in consecutive runs.
template <class T>
class Dealer {
 public:
  explicit Dealer(std::vector<T> items) : items_(std::move(items)) {}

  std::vector<T> take(size_t count) {
    require(count <= items_.size() - next_, "its body has too few arguments or results");
    next_ += count;
    return {items_.begin() + static_cast<ptrdiff_t>(next_ - count), items_.begin() + static_cast<ptrdiff_t>(next_)};
  }
  std::vector<T> rest() { return take(items_.size() - next_); }

 private:
  std::vector<T> items_;
  size_t next_ = 0;
};

/// `stem` and a number, such that no extent or level that a new sub-block at the cursor could see starts with it. It
/// depends on nothing but the blocks around the cursor, so that two expansions of one op come out alike.
std::string block_prefix(const Program& program, const std::string& stem);

/// The cost of a block's ops, with each extent replaced.
Cost block_cost(const OpView& op, std::string_view attribute,
                const std::function<Dim(Dim)>& replacement = std::identity());

/// Fails if one of `results` needs a level that an op of the block makes.
void require_no_own_levels(const OpView& op, std::string_view attribute, const std::vector<Type>& results);

/// Adds `bytes` of f32 or f64 elements to as many at `to`.
void add_floats(DType dtype, const std::byte* from, int64_t bytes, std::byte* to);

}  // namespace lodc
