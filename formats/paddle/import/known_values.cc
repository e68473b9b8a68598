#include "lodc/formats/paddle/import/known_values.h"

#include <numeric>

#include "lodc/framework/schema/op_view.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

using Ints = std::vector<int64_t>;

constexpr int64_t most_elements = 32;

bool is_whole(double value) { return std::abs(value) < 0x1p53 && value == std::floor(value); }

bool keeps_elements(const std::string& type) {
  constexpr std::array types{"view", "reshape", "squeeze", "unsqueeze", "flatten", "assign", "cast", "stop_gradient"};
  return std::ranges::contains(types, type);
}

using Combine = Dim (*)(Dim, Dim);

Combine combiner(const std::string& type) {
  if (type == "elementwise_add" || type == "reduce_sum") return [](Dim a, Dim b) { return a + b; };
  if (type == "elementwise_sub") return [](Dim a, Dim b) { return a - b; };
  if (type == "elementwise_mul") return [](Dim a, Dim b) { return a * b; };
  if (type == "elementwise_max" || type == "reduce_max") return [](Dim a, Dim b) { return max(a, b); };
  if (type == "elementwise_min" || type == "reduce_min") return [](Dim a, Dim b) { return min(a, b); };
  return nullptr;
}

/// The elements of an op's results in turn, given those of its inputs; or fewer if they are not known.
Shape results_of(const OpView& op, const std::vector<Shape>& in, size_t count) {
  const std::string& type = op.op().type();
  Shape out;
  if (type == "extent") return {op.attr<Dim>("size")};
  if (type == "fill_constant" && is_whole(op.attr<double>("value")))
    return Shape(count, static_cast<int64_t>(op.attr<double>("value")));
  if (type == "assign_value") {
    out.assign(op.attr<Ints>("int_values").begin(), op.attr<Ints>("int_values").end());
    for (const double value : op.attr<std::vector<double>>("values")) {
      if (is_whole(value)) out.emplace_back(static_cast<int64_t>(value));
    }
    return out;
  }
  if (in.empty()) return {};
  if (keeps_elements(type)) return in[0];
  if (type == "scale" && is_whole(op.attr<double>("scale")) && is_whole(op.attr<double>("bias"))) {
    const Dim factor = static_cast<int64_t>(op.attr<double>("scale"));
    const Dim bias = static_cast<int64_t>(op.attr<double>("bias"));
    for (const Dim x : in[0])
      out.push_back(op.attr<bool>("bias_after_scale") ? x * factor + bias : (x + bias) * factor);
    return out;
  }

  // The rest are known for vectors, whose elements have only one order.
  const auto is_vector = [](const Type& input) { return input.rank() <= 1 || input.numel() == 1; };
  if (!std::ranges::all_of(op.types(flatten(op.op().inputs)), is_vector) || in[0].empty()) return {};
  if (type == "split" || type == "unstack") return in[0];
  if (type == "concat" || (type == "stack" && in[0].size() == 1)) {
    for (const Shape& part : in) out.insert(out.end(), part.begin(), part.end());
  } else if (type == "slice" && op.attr<Shape>("starts").size() == 1 && op.attr<Shape>("starts")[0].is_constant() &&
             std::ranges::all_of(op.attr<Ints>("strides"), [](int64_t step) { return step == 1; })) {
    const int64_t start = op.attr<Shape>("starts")[0].value();
    const int64_t first = std::clamp<int64_t>(start < 0 ? start + std::ssize(in[0]) : start, 0, std::ssize(in[0]));
    out.assign(in[0].begin() + first, in[0].begin() + std::min<int64_t>(first + count, std::ssize(in[0])));
  } else if (type == "gather") {
    for (const Dim index : in[1]) {
      if (index.is_constant() && static_cast<size_t>(index.value()) < in[0].size()) out.push_back(in[0][index.value()]);
    }
  } else if (const Combine combine = combiner(type); combine != nullptr && in.size() == 1) {
    out = {std::accumulate(in[0].begin() + 1, in[0].end(), in[0].front(), combine)};
  } else if (combine != nullptr && !in[1].empty()) {
    for (size_t k = 0; k < count; ++k) out.push_back(combine(in[0][k % in[0].size()], in[1][k % in[1].size()]));
  }
  return out;
}

}  // namespace

template <class T>
const T* KnownValues::find(const std::unordered_map<VarId, T>& facts, const Program& program, VarId id) {
  // A block's last arguments stand for the outer variables that it reads.
  while (program.var(id).kind == VarKind::argument) {
    const auto& block = program.block(program.var(id).block);
    const auto from_end = static_cast<size_t>(block.arguments.end() - std::ranges::find(block.arguments, id));
    if (from_end > block.captures.size()) return nullptr;
    id = block.captures[block.captures.size() - from_end];
  }
  const auto found = facts.find(id);
  return found == facts.end() ? nullptr : &found->second;
}
template const Shape* KnownValues::find(const std::unordered_map<VarId, Shape>&, const Program&, VarId);
template const double* KnownValues::find(const std::unordered_map<VarId, double>&, const Program&, VarId);

void KnownValues::learn(const Program& program, BlockId block, size_t first) {
  for (size_t place = first; place < program.block(block).ops.size(); ++place) {
    const OpView op(program, program.block(block).ops[place]);
    const std::vector<VarId> inputs = flatten(op.op().inputs);
    const std::vector<VarId> outputs = flatten(op.op().outputs);
    if (op.op().type() == "fill_constant") numbers_[outputs[0]] = op.attr<double>("value");
    if (keeps_elements(op.op().type()) && op.type(inputs[0]).dtype == op.type(outputs[0]).dtype) {
      if (const double* number = find(numbers_, program, inputs[0])) numbers_[outputs[0]] = *number;
    }

    Dim count = 0;
    const auto is_small = [&](const Type& type) {
      return is_integer(type.dtype) && type.numel().is_constant() && type.numel().value() <= most_elements;
    };
    if (!std::ranges::all_of(op.types(outputs), is_small)) continue;
    for (const VarId output : outputs) count = count + op.type(output).numel();
    std::vector<Shape> in;
    for (const VarId input : inputs) {
      if (const Shape* known = find(sizes_, program, input)) in.push_back(*known);
    }
    if (in.size() < inputs.size()) continue;
    const Shape all = results_of(op, in, count.value());
    if (std::ssize(all) != count.value()) continue;
    auto next = all.begin();
    for (const VarId output : outputs) {
      const auto start = std::exchange(next, next + op.type(output).numel().value());
      sizes_[output] = Shape(start, next);
    }
  }
}

Var tensor_of(const Builder& builder, const Shape& sizes, DType dtype) {
  if (sizes.empty()) return fill_constant(builder, {0}, dtype, 0);
  std::vector<Var> parts;
  for (const Dim size : sizes) parts.push_back(extent(builder, size, dtype));
  return stack(parts);
}

Dim size_from_data(const Var& count) { return sequence_mask(view(count, {1}), -1, boolean).dim(1); }

}  // namespace lodc::paddle
