// Constants, shapes and indexing.

#include <charconv>

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/operators/ops.h"
#include "lodc/operators/sequence/levels.h"

namespace lodc::paddle {
namespace {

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

/// `paddle.jit` starts a name that only a loop sets as one number, and declares it as the tensor that it will become.
void set_constant(Call& call, const Var& value) {
  const Names& names = names_in(call.op().outputs, "Out");
  const Variable* declared = names.empty() ? nullptr : call.translator().declared(names.front());
  const bool is_placeholder = value.rank() <= 1 && value.type().numel() == 1 && declared != nullptr &&
                              declared->dims.size() > 1 && !is_before(call, 2);
  call.set("Out", is_placeholder ? Value(Dropped{"it has no value until a block sets it"}) : Value(value));
}

void fill_constant_rule(Call& call) {
  const Shape shape = call.sizes("shape", {"ShapeTensor", "ShapeTensorList"});
  const DType dtype = call.attr("dtype", f32);
  if (!call.has("ValueTensor")) return set_constant(call, filled(call, shape, dtype, fill_value(call)));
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
  const DType dtype = call.attr("dtype", call.input("Start").dtype());
  const auto operand = [&](const char* slot) {
    const Var given = view(call.input(slot), {});
    if (given.dtype() == dtype) return given;
    const std::optional<double> number = call.number_in(given);
    return number ? filled(call, {}, dtype, *number) : cast(given, dtype);
  };
  const Var start = operand("Start");
  const Var end = operand("End");
  const Var step = operand("Step");
  const KnownValues& known = call.translator().known();
  const auto size = [&](const Var& var) { return known.sizes(var)->front(); };
  const bool is_known = known.sizes(start) != nullptr && known.sizes(end) != nullptr && known.sizes(step) != nullptr;
  const Dim count = is_known && call.number_in(step) > 0
                        ? max(size(end) - size(start) + size(step) - 1, 0) / size(step)
                        : size_from_data(cast(-floor(cast(start - end, f64) / cast(step, f64)), i64));
  call.set("Out", start + cast(arange(call.builder(), count), dtype) * step);
}

void reshape_rule(Call& call) {
  const Var out = call.append("reshape", {}, {{"shape", call.sizes("shape", {"ShapeTensor", "Shape"})}});
  call.set("Out", call.has("ShapeTensor") && is_before(call, 2) ? without_lod(out) : out);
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
  call.set("Out", keeping_lod_of(x, view(x, shape)));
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
  call.set("Out", keeping_lod_of(x, view(x, shape)));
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

void stack_rule(Call& call) {
  const Var stacked = call.append("stack", inputs_with_lod_from(call, "stack", ""));
  call.set("Y", keeping_lod_of(call.inputs("X").front(), stacked));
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

Var expand_as(Call& call, const Var& x) {
  const Var target = call.input("target_tensor");
  require(target.rank() == x.rank(), "{} and {} differ in rank", x, target);
  Shape repeats;
  for (int axis = 0; axis < x.rank(); ++axis)
    repeats.push_back(target.dim(axis) == x.dim(axis) ? 1 : target.dim(axis) / x.dim(axis));
  return view(tile(x, repeats), target.shape());
}

Var reversed(Call& call, const Var& x) {
  std::vector<SliceRange> ranges;
  for (const int64_t axis : call.attr<Ints>(call.has_attr("dims") ? "dims" : "axis"))
    ranges.push_back({x.type().axis(axis), to_end, to_start, -1});
  const Var out = slice(x, ranges);
  return view(out, x.shape(), call.op().type == "flip" ? x.lod() : LoD());
}

Var triangle(Call& call, const Var& x) {
  const Var above = arange(call.builder(), x.dim(-1)) - view(arange(call.builder(), x.dim(-2)), {x.dim(-2), 1});
  const auto diagonal = static_cast<double>(call.attr<int64_t>("diagonal", 0));
  return where(call.attr("lower", call.op().type == "tril") ? above <= diagonal : above >= diagonal, x, 0);
}

/// Bounds of a slice. lodc counts only a constant from the end, so any other that may be negative is worked out here.
Shape bounds(Call& call, const Var& x, const Ints& axes, const Ints& strides, const char* attribute,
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
      const Dim size = x.dim(axes[all.size()]);
      if (known != nullptr) {
        const Dim bound = (*known)[k];
        all.push_back(bound.is_constant() ? bound : bound + size * min(max(0 - bound, 0), 1));
        continue;
      }
      require(strides[all.size()] > 0, "lodc cannot slice backwards by {} that depend on the data", attribute);
      const Var bound = cast(slice(view(tensor, {count}), 0, k, k + 1), i64);
      const Var whole = extent(call.builder(), size);
      all.push_back(size_from_data(elementwise_min(where(bound < 0, bound + whole, bound), whole)));
    }
  }
  return all;
}

/// The attributes of lodc's `slice`. Along each of `removed`, it takes the one element at the start.
Attributes slice_attributes(Call& call, const Var& x, const Shape& steps, const Ints& removed) {
  const Ints axes = call.attr<Ints>("axes");
  Ints strides;
  for (const Dim step : steps.empty() ? Shape(axes.size(), 1) : steps) strides.push_back(step.value());
  require(strides.size() == axes.size(), "it has {} strides for {} axes", strides.size(), axes.size());
  const Shape starts = bounds(call, x, axes, strides, "starts", {"StartsTensor", "StartsTensorList"});
  Shape ends = bounds(call, x, axes, strides, "ends", {"EndsTensor", "EndsTensorList"});
  require(starts.size() == axes.size() && ends.size() == axes.size(), "it needs a start and an end for each axis");
  for (size_t k = 0; k < axes.size(); ++k) {
    if (strides[k] > 0 && std::ranges::contains(removed, axes[k])) ends[k] = starts[k] == -1 ? to_end : starts[k] + 1;
    // Before Paddle 3, a backward slice that takes the first element ends at -1, and no other does.
    if (strides[k] > 0 || !is_before(call, 3) || !ends[k].is_constant()) continue;
    if (ends[k] == -1) {
      ends[k] = to_start;
    } else if (ends[k].value() < 0 && call.op().type == "strided_slice") {
      ends[k] = max(x.dim(axes[k]) + ends[k], 0);
    }
  }
  return {{"axes", axes}, {"starts", starts}, {"ends", ends}, {"strides", strides}};
}

void slice_rule(Call& call) {
  const Shape strides = call.sizes("strides", {"StridesTensor", "StridesTensorList"});
  call.become("slice", {}, slice_attributes(call, call.input("Input"), strides, call.attr<Ints>("decrease_axis", {})));
}

/// The part is put in place along each axis in turn, by the same slice of that axis's positions.
void set_value(Call& call) {
  const Var x = call.input("Input");
  const Ints removed = call.attr<Ints>("decrease_axes", {});
  const Attributes how = slice_attributes(call, x, call.sizes("steps", {"StepsTensorList"}), removed);
  const auto& axes = *how[0].value.get_if<Ints>();
  const Shape part = call.builder().append_op("slice", {{"Input", x}}, how).shape();
  Shape full = part;
  Shape seen;
  for (int axis = 0; axis < x.rank(); ++axis) {
    std::ranges::contains(removed, axis) ? void(full[axis] = 1) : seen.push_back(part[axis]);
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
                                how[2].value.get_if<Shape>()->at(k), strides[k]);
    const Var source = first_occurrence(positions, x.dim(axis));
    Shape along(x.rank(), 1);
    along[axis] = x.dim(axis);
    inside = logical_and(inside, view(source >= 0, along));
    Shape spare(2L * x.rank(), 0);  // for the places outside, even if the part is empty
    spare[2L * axis] = 1;
    if (full[axis] != 1) value = gather(pad(value, spare), source + 1, axis);
  }
  call.set("Out", where(inside, value, x));
}

void gather_rule(Call& call) {
  Var index = without_lod(call.input("Index"));
  if (index.rank() == 2) index = view(index, {index.dim(0)});
  call.ignore({"overwrite"});
  call.become("gather", {{"Index", index}}, {{"axis", call.integer("axis", "Axis", 0)}});
}

Var gather_nd(Call& call, const Var& x) {
  const Var index = without_lod(call.input("Index"));
  require(index.dim(-1).is_constant() && index.dim(-1).value() > 0 && index.dim(-1).value() <= x.rank(),
          "{} cannot index {}", index, x);
  const std::vector<Var> parts = unstack(index.rank() == 1 ? unsqueeze(index, {0}) : index, -1);
  Var row;
  int axis = 0;
  for (const Var& part : parts) {
    const Var place = checked_index(part, x.dim(axis));
    row = row ? row * extent(call.builder(), x.dim(axis)) + place : place;
    ++axis;
  }
  Shape table(x.shape().begin() + axis - 1, x.shape().end());
  table[0] = x.type().numel(0, axis);
  return take_rows(view(x, table), view(row, Shape(index.shape().begin(), index.shape().end() - 1)));
}

/// Follows each beam's parents back from the last step.
void gather_tree(Call& call) {
  const Var ids = call.input("Ids");
  require(ids.rank() == 3, "it needs ids of rank 3, not {}", ids);
  const Dim steps = ids.dim(0);
  const Dim batch = ids.dim(1);
  const Dim beam = ids.dim(2);
  const LoD lod{even_level(call.builder(), batch, steps)};
  const auto by_source = [&](const Var& x) {
    return view(transpose(without_lod(x), {1, 0, 2}), {batch * steps, beam}, lod);
  };
  const auto step = [](const ScanStep& in) {
    return CellResult{{take_along_axis(in.inputs[1], in.states[0])}, {take_along_axis(in.inputs[0], in.states[0])}};
  };
  const Var last = broadcast_to(cast(arange(call.builder(), beam), ids.dtype()), {batch, beam});
  const Var paths =
      scan({by_source(ids), by_source(call.input("Parents"))}, {last}, step, {.reverse = true}).outputs[0];
  call.set("Out", transpose(view(paths, {batch, steps, beam}), {1, 0, 2}));
}

void one_hot_rule(Call& call) {
  const Shape depth = call.sizes("depth", {"depth_tensor"});
  require(depth.size() == 1, "it needs one depth");
  call.become(call.op().type, {}, {{"depth", depth.front()}});
}

void assign_rule(Call& call) {
  const std::string& name = call.name("X");
  const Value* found = call.translator().find(name);  // unlike `value`, it lets a placeholder pass
  call.set("Out", found != nullptr ? *found : call.translator().value(name));
}

}  // namespace

Rules tensor_rules() {
  Rules rules;
  add(rules, "assign share_data", assign_rule);
  add(rules, "rnn_memory_helper", [](Call& call) {
    call.ignore({"dtype"});
    assign_rule(call);
  });
  add(rules, "fill_constant", fill_constant_rule);
  add(rules, "fill_constant_batch_size_like", fill_like_batch);
  add(rules, "fill_any_like fill_zeros_like", fill_like);
  add(rules, "assign_value", [](Call& call) {
    call.ignore({"Overwritten"});
    set_constant(call, listed_values(call, call.attr<DType>("dtype")));
  });
  add(rules, "uniform_random gaussian_random", random_rule);
  add(rules, "range", range_rule);
  add(rules, "shape", [](Call& call) {
    call.set("Out", tensor_of(call.builder(), call.input("Input").shape(), call.attr("dtype", i32)));
  });
  add(rules, "size", [](Call& call) { call.set("Out", extent(call.builder(), call.input("Input").type().numel())); });
  add(rules, "is_empty",
      of_x([](Call& call, const Var& x) { return equal(extent(call.builder(), x.type().numel()), 0); }));

  add(rules, "reshape reshape2", reshape_rule);
  add(rules, "squeeze squeeze2", squeeze_rule);
  add(rules, "unsqueeze unsqueeze2", unsqueeze_rule);
  add(rules, "flatten flatten2", lod_from("X", "flatten"));
  add(rules, "flatten_contiguous_range", flatten_range);
  add(rules, "transpose transpose2", lod_from("", "transpose"));
  add(rules, "concat", concat_rule);
  add(rules, "split", split_rule);
  add(rules, "stack", stack_rule);
  add(rules, "unstack", lod_from(""));
  add(rules, "unbind", [](Call& call) { call.set_all("Out", call.append("unstack").list("Y")); });
  add(rules, "expand", of_x([](Call& call, const Var& x) {
        return tile(x, call.sizes("expand_times", {"ExpandTimes", "expand_times_tensor"}));
      }));
  add(rules, "tile", of_x([](Call& call, const Var& x) {
        return tile(x, call.sizes("repeat_times", {"RepeatTimes", "repeat_times_tensor"}));
      }));
  add(rules, "expand_as", of_x(expand_as));
  add(rules, "expand_v2", [](Call& call) { expand_to(call, call.sizes("shape", {"Shape", "expand_shapes_tensor"})); });
  add(rules, "expand_as_v2", [](Call& call) {
    const Shape listed = call.attr<Shape>("target_shape", {});
    expand_to(call, call.has("Y") ? call.input("Y").shape() : listed);
  });
  add(rules, "reverse flip", of_x(reversed));
  add(rules, "pad", same_name);
  add(rules, "tril_triu tril triu", of_x(triangle));

  add(rules, "slice strided_slice", slice_rule);
  add(rules, "set_value", set_value);
  add(rules, "gather", gather_rule);
  add(rules, "index_select", of_x([](Call& call, const Var& x) {
        return gather(x, without_lod(call.input("Index")), x.type().axis(call.attr<int64_t>("dim", 0)));
      }));
  add(rules, "index_sample", of_x([](Call& call, const Var& x) { return take_along_axis(x, call.input("Index")); }));
  add(rules, "gather_nd", of_x(gather_nd));
  add(rules, "gather_tree", gather_tree);
  add(rules, "take_along_axis scatter", lod_from(""));
  add(rules, "lookup_table lookup_table_v2", same_name);
  add(rules, "one_hot one_hot_v2", one_hot_rule);
  return rules;
}

}  // namespace lodc::paddle
