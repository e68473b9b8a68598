// Arithmetic, constants, shapes and indexing.

#include <charconv>

#include "lodc/formats/paddle/rules.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

Var keeping_lod_of(const Var& x, const Var& result) {
  const bool has_rows = result.rank() > 0 && !x.lod().empty() && !provably_different(result.dim(0), x.dim(0));
  return has_rows ? view(result, result.type().with_rows(x.dim(0)).shape, x.lod()) : without_lod(result);
}

void elementwise(Call& call) {
  const Var x = call.input("X");
  call.become(call.op().type, {{"Y", unchecked_beside(x, call.input("Y"))}});
}

/// For ops that lodc lines up at the end only.
Var aligned(Call& call, const Var& x, const Var& y) {
  const int64_t axis = call.attr<int64_t>("axis", -1);
  Shape shape = y.shape();
  if (axis >= 0 && axis < x.rank() - y.rank()) shape.resize(x.rank() - axis, 1);
  return shape == y.shape() ? unchecked_beside(x, y) : view(y, shape);
}

void compare(Call& call) {
  const Var x = call.input("X");
  call.become(call.op().type, {{"Y", aligned(call, x, call.input("Y"))}});
}

/// Division, which rounds towards zero for integers, and the remainder, which has the sign of Y.
void divide(Call& call) {
  const Var x = call.input("X");
  const std::string& type = call.op().type;
  if (type == "elementwise_div" && is_float(x.dtype())) return elementwise(call);
  const Var y = aligned(call, x, call.input("Y"));
  const Shape* a = call.translator().known().sizes(x);
  const Shape* b = call.translator().known().sizes(y);
  const auto is_size = [](Dim dim) { return !dim.is_constant() || dim.value() > 0; };
  if (a != nullptr && b != nullptr && b->size() == 1 && is_size(b->front()) && std::ranges::all_of(*a, is_size)) {
    Shape sizes;
    for (const Dim size : *a)
      sizes.push_back(type == "elementwise_mod" ? size - size / b->front() * b->front() : size / b->front());
    return call.set("Out", view(tensor_of(call.builder(), sizes, x.dtype()), x.shape()));
  }
  const Var quotient = cast(x, f64) / cast(y, f64);
  const Var whole = type == "elementwise_mod" ? floor(quotient) : cast(quotient, i64);
  call.set("Out", type == "elementwise_mod" ? x - cast(stop_gradient(whole), x.dtype()) * y : cast(whole, x.dtype()));
}

void scale_rule(Call& call) {
  const Var x = call.input("X");
  const auto in_type = [&](double value) { return is_float(x.dtype()) ? value : std::trunc(value); };
  const double bias = in_type(call.attr("bias", 0.0));
  if (!call.has("ScaleTensor") || call.number_in(call.input("ScaleTensor")))
    return call.become("scale", {}, {{"scale", in_type(call.real("scale", "ScaleTensor", 1))}, {"bias", bias}});
  call.ignore({"scale"});
  const Var factor = view(cast(call.input("ScaleTensor"), x.dtype()), {});
  call.set("Out", call.attr("bias_after_scale", true) ? x * factor + bias : (x + bias) * factor);
}

/// `str_value` holds what a float cannot.
double fill_value(Call& call) {
  const std::string text = call.attr<std::string>("str_value", "");
  double value = call.attr("value", 0.0);
  if (text == "True" || text == "False") return text == "True" ? 1 : 0;
  require(
      text.empty() || std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size(),
      "its str_value, {}, is not a number", quote(text));
  return value;
}

Var filled(Call& call, const Shape& shape, DType dtype, double value) {
  if (dtype == boolean) value = value != 0 ? 1 : 0;
  return fill_constant(call.builder(), shape, dtype, is_integer(dtype) ? std::trunc(value) : value);
}

void fill_constant_rule(Call& call) {
  const Shape shape = call.sizes("shape", {"ShapeTensor", "ShapeTensorList"});
  const DType dtype = call.attr("dtype", f32);
  if (!call.has("ValueTensor")) return call.set("Out", filled(call, shape, dtype, fill_value(call)));
  call.ignore({"value", "str_value"});
  const Var value = view(cast(call.input("ValueTensor"), dtype), {});
  call.set("Out", product(shape) == 1 ? view(value, shape) : broadcast_to(value, shape));
}

void fill_like_batch(Call& call) {
  const Var x = call.input("Input");
  Shape shape = call.attr<Shape>("shape");
  const int64_t from = call.attr<int64_t>("input_dim_idx", 0);
  const int to = Type{f32, shape}.axis(call.attr<int64_t>("output_dim_idx", 0));
  shape[to] = from == 0 && !x.lod().empty() ? x.type().level().groups() : x.dim(from);
  call.set("Out", filled(call, shape, call.attr("dtype", f32), fill_value(call)));
}

void fill_like(Call& call) {
  const Var x = call.input("X");
  const DType dtype = call.attr<int64_t>("dtype", -1) == -1 ? x.dtype() : call.attr<DType>("dtype");
  call.set("Out", keeping_lod_of(x, filled(call, x.shape(), dtype, call.attr("value", 0.0))));
}

/// The elements that `assign_value` or `set_value` lists.
Var listed_values(Call& call, DType dtype) {
  Attributes attributes{{"shape", call.attr<Shape>("shape", {})}, {"dtype", dtype}};
  bool found = false;
  for (const char* name :
       {"values", "fp32_values", "fp64_values", "int32_values", "int64_values", "bool_values", "fp16_values"}) {
    if (call.attr<Reals>(name, {}).empty() || std::exchange(found, true)) continue;
    attributes.push_back(is_integer(dtype) ? NamedAttribute{"int_values", call.attr<Ints>(name)}
                                           : NamedAttribute{"values", call.attr<Reals>(name)});
  }
  return call.builder().append_op("assign_value", {}, attributes);
}

void random_rule(Call& call) {
  call.ignore({"seed"});
  require(call.attr<int64_t>("diag_num", 0) == 0, "lodc cannot honour its attribute diag_num");
  call.ignore({"diag_step", "diag_val"});
  call.become(call.op().type, {}, {{"shape", call.sizes("shape", {"ShapeTensor", "ShapeTensorList"})}});
}

void range_rule(Call& call) {
  const Var start = view(call.input("Start"), {});
  const Var end = view(call.input("End"), {});
  const Var step = view(call.input("Step"), {});
  const KnownValues& known = call.translator().known();
  const std::optional<double> stride = call.number_in(step);
  const bool is_known = known.sizes(start) != nullptr && known.sizes(end) != nullptr && stride > 0;
  const Dim count =
      is_known ? max(known.sizes(end)->front() - known.sizes(start)->front() + known.sizes(step)->front() - 1, 0) /
                     known.sizes(step)->front()
               : size_from_data(cast(-floor(cast(start - end, f64) / cast(step, f64)), i64));
  call.set("Out", start + cast(arange(call.builder(), count), start.dtype()) * step);
}

void reshape_rule(Call& call) {
  call.become("reshape", {}, {{"shape", call.sizes("shape", {"ShapeTensor", "Shape"})}});
}

/// True if nothing but a fetch sees the rank of the op's result.
bool is_only_fetched(Call& call) {
  const Names& outputs = names_in(call.op().outputs, "Out");
  NameSet names(outputs.begin(), outputs.end());
  size_t reads = 0;
  for (const Op& op : call.translator().source().blocks[0].ops) {
    if (op.type != "scale" && op.type != "assign" && op.type != "fetch") continue;
    if (names_in(op.inputs, "X").empty() || !names.contains(names_in(op.inputs, "X").front())) continue;
    ++reads;
    if (op.type != "fetch") names.insert(names_in(op.outputs, "Out").begin(), names_in(op.outputs, "Out").end());
  }
  const auto& counts = call.translator().usage(0).reads;
  for (const std::string& name : names) reads -= counts.contains(name) ? counts.at(name) : 0;
  return reads == 0;
}

/// Paddle removes an axis if it turns out to be 1, so the rank can depend on the batch.
void squeeze_rule(Call& call) {
  const Var x = call.input("X");
  const Ints axes = call.attr<Ints>("axes", {});
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.dim(axis);
    const bool listed = std::ranges::any_of(axes, [&](int64_t each) { return x.type().axis(each) == axis; });
    if ((!listed && !axes.empty()) || provably_different(size, 1)) {
      shape.push_back(size);
    } else if (size != 1) {
      call.translator().want_shapes();
      // The ops that follow were built for the rank that Paddle assumes. The view checks that for each batch.
      const bool unseen = is_only_fetched(call);
      if (unseen || !listed) shape.push_back(unseen ? size : size + 1 - min(max(size - 1, 1 - size), 1));
    }
  }
  call.set("Out", view(x, shape, !shape.empty() && shape[0] == x.dim(0) ? x.lod() : LoD()));
}

void unsqueeze_rule(Call& call) {
  Ints axes;
  for (const Dim axis : call.sizes("axes", {"AxesTensorList", "AxesTensor"})) axes.push_back(axis.value());
  call.become("unsqueeze", {}, {{"axes", axes}});
}

void flatten_range(Call& call) {
  const Var x = call.input("X");
  const Type type = x.rank() == 0 ? Type{x.dtype(), {1}} : x.type();
  const int first = type.axis(call.attr<int64_t>("start_axis", 1));
  const int last = type.axis(call.attr<int64_t>("stop_axis", 1));
  require(first <= last, "its start_axis is after its stop_axis");
  Shape shape = type.shape;
  shape[first] = type.numel(first, last + 1);
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  call.set("Out", view(x, shape, shape[0] == type.dim(0) ? x.lod() : LoD()));
}

void concat_rule(Call& call) {
  std::vector<Var> parts = call.inputs("X");
  require(!parts.empty(), "it has no inputs");
  const int64_t axis = call.integer("axis", "AxisTensor", 0);
  for (Var& part : parts) {
    if (part.rank() == 0) part = view(part, {1});
    if (parts.front().type().axis(axis) != 0) part = unchecked_beside(parts.front(), part);
  }
  call.become("concat", {{"X", parts}}, {{"axis", axis}});
}

void split_rule(Call& call) {
  call.become(
      "split", {},
      {{"axis", call.integer("axis", "AxisTensor", 0)}, {"sections", call.sizes("sections", {"SectionsTensorList"})}});
}

void expand_to(Call& call, Shape shape) {
  const Var x = call.input("X");
  require(std::ssize(shape) >= x.rank(), "its shape has fewer axes than X");
  for (int back = 1; back <= x.rank(); ++back) {
    if (*(shape.end() - back) == -1) *(shape.end() - back) = x.dim(-back);
  }
  call.set("Out", broadcast_to(x, shape));
}

/// Bounds of a slice. One that depends on the data may count from the end, which only a tensor can work out.
Shape bounds(Call& call, const Var& x, const Ints& axes, const char* attribute,
             std::initializer_list<std::string_view> slots) {
  call.ignore(slots);
  const auto* slot = std::ranges::find_if(slots, [&](std::string_view each) { return call.has(each); });
  if (slot == slots.end()) return call.attr<Shape>(attribute);
  call.ignore({attribute});
  Shape all;
  for (const Var& tensor : call.inputs(*slot)) {
    const Shape* known = call.translator().known().sizes(tensor);
    const Dim count = tensor.type().numel();
    require(count.is_constant() && count.value() + all.size() <= axes.size(), "it has more {} than axes", attribute);
    for (int64_t k = 0; k < count.value(); ++k) {
      if (known != nullptr) {
        all.push_back((*known)[k]);
        continue;
      }
      const Var bound = cast(slice(view(tensor, {count}), 0, k, k + 1), i64);
      const Var size = extent(call.builder(), x.dim(axes[all.size()]));
      all.push_back(size_from_data(elementwise_min(where(bound < 0, bound + size, bound), size)));
    }
  }
  return all;
}

/// The attributes of lodc's `slice`.
Attributes slice_attributes(Call& call, const Var& x, const char* steps,
                            std::initializer_list<std::string_view> step_slots) {
  const Ints axes = call.attr<Ints>("axes");
  Ints strides;
  for (const Dim step : call.sizes(steps, step_slots)) strides.push_back(step.value());
  return {{"axes", axes},
          {"starts", bounds(call, x, axes, "starts", {"StartsTensor", "StartsTensorList"})},
          {"ends", bounds(call, x, axes, "ends", {"EndsTensor", "EndsTensorList"})},
          {"strides", strides}};
}

void slice_rule(Call& call) {
  const Var x = call.input("Input");
  call.become("slice", {}, slice_attributes(call, x, "strides", {"StridesTensor", "StridesTensorList"}));
}

/// The part is put in place along each axis in turn, by the same slice of that axis's positions.
void set_value(Call& call) {
  const Var x = call.input("Input");
  const Attributes how = slice_attributes(call, x, "steps", {"StepsTensorList"});
  const auto& axes = *how[0].value.get_if<Ints>();
  const Shape part = call.builder().append_op("slice", {{"Input", x}}, how).shape();
  Shape full = part;
  Shape seen;
  const Ints removed = call.attr<Ints>("decrease_axes", {});
  for (int axis = 0; axis < x.rank(); ++axis) {
    std::ranges::count(removed, axis) > 0 ? void(full[axis] = 1) : seen.push_back(part[axis]);
  }
  require(call.attr<Ints>("none_axes", {}).empty(), "lodc cannot honour its attribute none_axes");
  call.ignore({"dtype"});
  const Var listed = call.has_attr("shape") && !call.has("ValueTensor") ? listed_values(call, x.dtype()) : Var();
  call.ignore(
      {"shape", "values", "fp32_values", "fp64_values", "int32_values", "int64_values", "bool_values", "fp16_values"});
  Var value = without_lod(listed ? listed : call.input("ValueTensor"));
  Shape given = value.shape();
  while (given.size() > seen.size() && given.front() == 1) given.erase(given.begin());
  value = view(broadcast_to(view(value, given), seen), full);

  Var inside = fill_constant(call.builder(), {}, boolean, 1);
  for (size_t k = 0; k < axes.size(); ++k) {
    const int axis = x.type().axis(axes[k]);
    const auto& strides = *how[3].value.get_if<Ints>();
    const Var positions = slice(arange(call.builder(), x.dim(axis)), 0, how[1].value.get_if<Shape>()->at(k),
                                how[2].value.get_if<Shape>()->at(k), strides.empty() ? 1 : strides.at(k));
    const Var source = first_occurrence(positions, x.dim(axis));
    Shape along(x.rank(), 1);
    along[axis] = x.dim(axis);
    inside = logical_and(inside, view(source >= 0, along));
    if (full[axis] != 1) value = gather(value, elementwise_max(source, scalar_like(source, 0)), axis);
  }
  call.set("Out", where(inside, value, x));
}

void gather_rule(Call& call) {
  Var index = without_lod(call.input("Index"));
  if (index.rank() == 2) index = view(index, {index.dim(0)});
  call.ignore({"overwrite"});
  call.become("gather", {{"Index", index}}, {{"axis", call.integer("axis", "Axis", 0)}});
}

void arg_extreme(Call& call) {
  Inputs inputs;
  Attributes attributes;
  const Var x = call.input("X");
  const bool flat = call.attr("flatten", false);
  if (flat) call.ignore({"axis"});
  Var out = flat ? call.append(call.op().type, {{"X", view(x, {x.type().numel()})}}, {{"axis", 0}})
                 : call.append(call.op().type);
  if (call.attr<int64_t>("dtype", -1) != -1) out = cast(out, call.attr<DType>("dtype"));
  call.set("Out", without_lod(out));
}

void top_k_rule(Call& call) {
  call.ignore({"sorted"});
  const Shape k = call.sizes("k", {"K"});
  call.become("top_k", {}, {{"k", k.empty() ? Dim(1) : k.front()}});
}

void one_hot_rule(Call& call) {
  const Shape depth = call.sizes("depth", {"depth_tensor"});
  require(depth.size() == 1, "it needs one depth");
  call.become(call.op().type, {}, {{"depth", depth.front()}});
}

void assign_rule(Call& call) { call.set("Out", call.translator().value(call.name("X"))); }

}  // namespace

Rules tensor_rules() {
  Rules rules{
      {"scale", scale_rule},
      {"assign", assign_rule},
      {"share_data", assign_rule},
      {"rnn_memory_helper", [](Call& call) { call.ignore({"dtype"}), assign_rule(call); }},
      {"increment", [](Call& call) { call.set("Out", call.input("X") + call.attr("step", 1.0)); }},
      {"cast", [](Call& call) { call.become("cast"); }},
      {"pow",
       [](Call& call) {
         call.become("pow", {}, {{"factor", call.real("factor", "FactorTensor", 1)}});
       }},
      {"clip",
       [](Call& call) {
         call.become("clip", {}, {{"min", call.real("min", "Min", 0)}, {"max", call.real("max", "Max", 0)}});
       }},
      {"fill_constant", fill_constant_rule},
      {"fill_constant_batch_size_like", fill_like_batch},
      {"fill_any_like", fill_like},
      {"fill_zeros_like", fill_like},
      {"assign_value", [](Call& call) { call.set("Out", listed_values(call, call.attr<DType>("dtype"))); }},
      {"uniform_random", random_rule},
      {"gaussian_random", random_rule},
      {"range", range_rule},
      {"shape",
       [](Call& call) {
         call.set("Out", tensor_of(call.builder(), call.input("Input").shape(), call.attr("dtype", i32)));
       }},
      {"is_empty",
       [](Call& call) { call.set("Out", equal(extent(call.builder(), call.input("X").type().numel()), 0)); }},
      {"flatten_contiguous_range", flatten_range},
      {"concat", concat_rule},
      {"split", split_rule},
      {"expand",
       [](Call& call) {
         call.become("tile", {},
                     {{"repeat_times", call.sizes("expand_times", {"ExpandTimes", "expand_times_tensor"})}});
       }},
      {"tile",
       [](Call& call) {
         call.become("tile", {},
                     {{"repeat_times", call.sizes("repeat_times", {"RepeatTimes", "repeat_times_tensor"})}});
       }},
      {"expand_v2",
       [](Call& call) {
         expand_to(call, call.sizes("shape", {"Shape", "expand_shapes_tensor"}));
       }},
      {"expand_as_v2",
       [](Call& call) {
         const Shape listed = call.attr<Shape>("target_shape", {});
         expand_to(call, call.has("Y") ? call.input("Y").shape() : listed);
       }},
      {"slice", slice_rule},
      {"strided_slice", slice_rule},
      {"set_value", set_value},
      {"gather", gather_rule},
      {"matmul", [](Call& call) { call.become("matmul"); }},
      {"matmul_v2",
       [](Call& call) {
         call.become("matmul", {},
                     {{"transpose_X", call.attr("trans_x", false)}, {"transpose_Y", call.attr("trans_y", false)}});
       }},
      {"cumsum",
       [](Call& call) {
         const Var x = call.input("X");
         call.become("cumsum", {{"X", call.attr("flatten", false) ? view(x, {x.type().numel()}) : x}});
       }},
  };
  const auto add = [&](std::initializer_list<const char*> types, const Rule& rule) {
    for (const char* type : types) rules[type] = rule;
  };
  add({"elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_max", "elementwise_min", "elementwise_pow",
       "logical_and", "logical_or"},
      elementwise);
  add({"elementwise_div", "elementwise_floordiv", "elementwise_mod"}, divide);
  add({"less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"}, compare);
  add({"reduce_sum", "reduce_mean", "reduce_max", "reduce_min"}, [](Call& call) { call.become(call.op().type); });
  add({"reshape", "reshape2"}, reshape_rule);
  add({"squeeze", "squeeze2"}, squeeze_rule);
  add({"unsqueeze", "unsqueeze2"}, unsqueeze_rule);
  add({"flatten", "flatten2"}, [](Call& call) { call.become("flatten"); });
  add({"transpose", "transpose2"}, [](Call& call) { call.become("transpose", {{"X", without_lod(call.input("X"))}}); });
  add({"arg_max", "arg_min"}, arg_extreme);
  add({"top_k", "top_k_v2"}, top_k_rule);
  add({"one_hot", "one_hot_v2"}, one_hot_rule);
  return rules;
}

}  // namespace lodc::paddle
