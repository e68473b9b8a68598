// How each of lodc's ops is written for Paddle. A composite op that is not here is written as its expansion.

#include <numeric>

#include "lodc/formats/paddle/export/exporter.h"
#include "lodc/framework/schema/expansion.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

using Ints = std::vector<int64_t>;

constexpr size_t highest_rank = 6;

/// Which LoD Paddle leaves on an op's results.
enum class Leaves : uint8_t { first_input, nothing, innermost, all_levels, anything };

/// One of lodc's ops, and the Paddle op that it becomes. Whatever a rule does not set has the same name in both.
class Draft : public OpVars {
 public:
  Draft(Exporter& exporter, const OpVars& op) : OpVars(op), out(exporter), type(op.op().type()) {
    for (const AttributeSpec& spec : op.op().schema->attributes()) {
      if (spec.name != "site") attributes_.emplace(spec.name, op.op().attribute(spec.name));
    }
  }

  Exporter& out;
  std::string type;
  WrittenSlots given;
  /// Of results that Paddle gives in another shape than lodc.
  std::map<std::string, Shape> shapes;

  void set(const std::string& name, const Attribute& value) { attributes_.insert_or_assign(name, value); }
  /// For attributes that the rule has honoured in another way.
  void drop(std::initializer_list<const char*> names) {
    for (const char* name : names) attributes_.erase(name);
  }
  /// For a result that Paddle does not work out in inference.
  void lacks(const std::string& slot) {
    lacking_.insert(slot);
    out.refuse(op(), op().output(slot), fmt::format("Paddle does not give its {} in inference", slot));
  }

  Written plain(const Var& var) const { return out.shaped(var, var.shape()); }
  Written rows(const Var& var) const { return out.shaped(var, as_rows(var.shape())); }
  /// Most of Paddle's sequence ops take one level.
  Written sequences(const Var& var) const { return out.with_lod(rows(var), {var.type().level()}); }
  Written column(const Var& var, DType dtype) const {
    return out.cast(out.shaped(var, {var.type().numel(), 1}), dtype);
  }
  void reshape_input(const std::string& slot, const Shape& shape) {
    if (has_input(slot)) given[slot] = {out.shaped(input(slot), shape)};
  }

  bool has_defaults(std::initializer_list<std::string_view> except = {}) const {
    return std::ranges::all_of(op().schema->attributes(), [&](const AttributeSpec& spec) {
      return op().attribute(spec.name) == spec.fallback || std::ranges::contains(except, spec.name);
    });
  }

  void require_dtype(DTypeSet allowed) const {
    const DType dtype = program().var(flatten(op().inputs).front()).type.dtype;
    require(allowed.contains(dtype), "Paddle's {} does not take {}", type, dtype);
  }

  void write(Leaves leaves = Leaves::first_input) {
    for (const SlotSpec& slot : op().schema->inputs()) {
      if (given.contains(slot.name)) continue;
      for (const Var& var : inputs(slot.name)) given[slot.name].push_back(plain(var));
    }
    std::erase_if(given, [](const auto& slot) { return slot.second.empty(); });
    WrittenSlots results;
    for (const SlotSpec& slot : op().schema->outputs()) {
      for (const Var& var : lacking_.contains(slot.name) ? std::vector<Var>() : outputs(slot.name)) {
        const Shape shape = shapes.contains(slot.name) ? shapes.at(slot.name) : var.shape();
        require(!std::ranges::contains(shape, 0), "Paddle cannot make a tensor of the shape {}", shape);
        results[slot.name].push_back(out.declare({"", var.dtype(), shape, lod_left(leaves, var, shape)}, var));
        out.bind(var, results[slot.name].back());
      }
    }
    out.add_op(type, given, attributes(), results);
  }

  Attributes attributes() const {
    Attributes list;
    for (const auto& [name, value] : attributes_) list.push_back({name, value});
    return list;
  }

  void become(const Written& result) const { out.bind(Var(program(), flatten(op().outputs).front()), result); }
  void become(const std::function<Var()>& build) const {
    out.substitute(op(), [&] { return std::vector{build()}; });
  }
  void expand() const {
    out.substitute(op(), [&] { return Expansion(program(), op()).flat_results(); });
  }

 private:
  std::optional<LoD> lod_left(Leaves leaves, const Var& result, const Shape& shape) const {
    if (leaves == Leaves::all_levels) return result.lod();
    if (leaves == Leaves::innermost) return result.lod().empty() ? LoD() : LoD{result.lod().back()};
    const auto has_none = [](const auto& slot) {
      return std::ranges::all_of(slot.second, [](const Written& tensor) { return tensor.lod == LoD(); });
    };
    if (leaves == Leaves::nothing || std::ranges::all_of(given, has_none)) return LoD();
    if (leaves == Leaves::anything) return std::nullopt;
    const Written& first = given.at(type.starts_with("lookup") ? "Ids" : op().schema->inputs().front().name).front();
    return first.lod == LoD() || (!shape.empty() && shape[0] == first.shape[0]) ? first.lod : std::nullopt;
  }

  std::map<std::string, Attribute> attributes_;
  std::set<std::string> lacking_;
};

using ExportRule = std::function<void(Draft&)>;

ExportRule alike(DTypeSet allowed, Leaves leaves = Leaves::first_input) {
  return [=](Draft& d) {
    d.require_dtype(allowed);
    d.write(leaves);
  };
}

/// Paddle 2.6 ignores these ops' attributes.
void alike_by_default(Draft& d) { d.has_defaults() ? d.write() : d.expand(); }

/// `x`'s shape with 1s around it, so that it starts at `axis` of `rank`; -1 puts it at the end.
Shape lined_up(const Var& x, int rank, int64_t axis = -1) {
  Shape shape(axis < 0 || x.rank() == rank ? rank - x.rank() : axis, 1);
  shape.insert(shape.end(), x.shape().begin(), x.shape().end());
  shape.resize(std::max(rank, 1), 1);
  return shape;
}

Written broadcast(Draft& d, const Var& x, const Shape& shape, int64_t axis = -1) {
  const Written lined = d.out.shaped(x, lined_up(x, static_cast<int>(shape.size()), axis));
  Shape times;
  for (size_t k = 0; k < shape.size(); ++k) times.push_back(lined.shape[k] == 1 ? shape[k] : 1);
  if (product(times) == 1) return lined;
  require(shape.size() <= highest_rank, "Paddle broadcasts a rank of {} at most", highest_rank);
  WrittenSlots inputs{{"X", {lined}}};
  if (!is_constant(times)) inputs["expand_times_tensor"] = d.out.sizes(times);
  return d.out.add("expand", inputs, {{"expand_times", declared_dims(times)}},
                   {"", x.dtype(), shape, lined.lod == LoD() ? lined.lod : std::nullopt});
}

void elementwise(Draft& d) {
  d.require_dtype(d.type == "elementwise_div" || d.type == "elementwise_pow" ? float_types : number_types);
  const Var x = d.input("X");
  const Var y = d.input("Y");
  const int rank = d.output("Out").rank();
  const int64_t axis = d.attr<int64_t>("axis");
  // Paddle 1.8 is reliable only where Y is the smaller.
  d.given["X"] = {broadcast(d, x, d.output("Out").shape(), axis)};
  d.set("axis", y.rank() == 0 || y.rank() == rank ? 0 : axis < 0 ? rank - y.rank() : axis);
  d.write();
}

/// For ops that Paddle broadcasts in part or not at all.
void same_shapes(Draft& d) {
  if (!d.type.starts_with("logical") && d.type != "where") d.require_dtype(number_types);
  if (d.type == "where") require(d.input("X").dtype() != boolean, "Paddle's where does not take bool");
  for (const SlotSpec& slot : d.op().schema->inputs())
    d.given[slot.name] = {broadcast(d, d.input(slot.name), d.output("Out").shape())};
  d.write(Leaves::anything);
}

void scale_rule(Draft& d) {
  for (const char* name : {"scale", "bias"}) {
    const double value = d.attr<double>(name);
    require(is_float(d.input("X").dtype()) || static_cast<float>(value) == value, "Paddle's {} cannot hold {}", name,
            value);
  }
  d.write();
}

void constant_values(Draft& d) {
  const Var out = d.output("Out");
  const auto& reals = d.attr<std::vector<double>>("values");
  Ints integers = d.attr<Ints>("int_values");
  if (!is_float(out.dtype()))
    std::ranges::transform(reals, std::back_inserter(integers), convert_exactly<int64_t, double>);
  const DType listed = is_float(out.dtype()) ? f32 : out.dtype() == i64 ? i64 : i32;
  const Shape shape = out.rank() == 0 ? Shape{1} : out.shape();
  const NamedAttribute values = listed == f32
                                    ? NamedAttribute{"fp32_values", reals}
                                    : NamedAttribute{listed == i64 ? "int64_values" : "int32_values", integers};
  require(
      out.dtype() != f64 || std::ranges::all_of(reals, [](double value) { return static_cast<float>(value) == value; }),
      "Paddle lists floats as f32, which cannot hold these");
  d.become(d.out.cast(d.out.add("assign_value", {}, {{"shape", shape}, {"dtype", listed}, values}, {"", listed, shape}),
                      out.dtype()));
}

/// 0, step, 2 * step and so on.
Written counted(Draft& d, Dim count, Dim step, DType dtype) {
  const WrittenSlots bounds{{"Start", {d.out.size(0)}}, {"End", {d.out.size(count)}}, {"Step", {d.out.size(1)}}};
  const Written numbers = d.out.cast(d.out.add("range", bounds, {}, {"", i32, {count}}), dtype);
  if (step == 1) return numbers;
  return d.out.add("elementwise_mul", {{"X", {numbers}}, {"Y", {d.out.cast(d.out.size(step), dtype)}}}, {{"axis", 0}},
                   numbers);
}

void even_level_rule(Draft& d) {
  const Level level = d.output("Out").type().level();
  d.become(d.out.carrier(level, counted(d, level.groups() + 1, d.attr<Dim>("length"), i32)));
}

void concat_rule(Draft& d) {
  const Var out = d.output("Out");
  const int axis = out.type().axis(d.attr<int64_t>("axis"));
  d.set("axis", axis);
  if (axis > 0) return d.write();
  for (const Var& part : d.inputs("X"))
    d.given["X"].push_back(out.lod().empty() ? d.out.with_lod(d.plain(part), {}) : d.out.exact(part));
  d.write(Leaves::all_levels);
}

void split_rule(Draft& d) {
  d.require_dtype(number_types);
  const int axis = d.input("X").type().axis(d.attr<int64_t>("axis"));
  Shape sections;
  for (const Var& part : d.outputs("Out")) sections.push_back(part.dim(axis));
  if (!is_constant(sections)) d.given["SectionsTensorList"] = d.out.sizes(sections);
  d.set("sections", declared_dims(sections));
  d.set("num", 0);
  d.set("axis", axis);
  d.write(axis == 0 ? Leaves::anything : Leaves::first_input);
}

Written transposed(Draft& d, const Written& x, const Ints& axes) {
  require(axes.size() <= highest_rank, "Paddle transposes a rank of {} at most", highest_rank);
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(x.shape[axis]);
  const DType moved = x.dtype == boolean ? i32 : x.dtype;
  return d.out.cast(d.out.add("transpose2", {{"X", {d.out.cast(x, moved)}}}, {{"axis", axes}}, {"", moved, shape}),
                    x.dtype);
}

void transpose_rule(Draft& d) {
  const Var x = d.input("X");
  Ints axes = d.attr<Ints>("axis");
  for (int64_t& axis : axes) axis = x.type().axis(axis);
  d.become(x.rank() == 0 ? d.plain(x) : transposed(d, d.plain(x), axes));
}

/// Slices and pads, whose bounds lodc has already moved inside the tensor.
void strided_copy_rule(Draft& d) {
  d.require_dtype(number_types);
  const Shape shape = d.output("Out").shape();
  const auto& starts = d.attr<Shape>("starts");
  const auto& steps = d.attr<Ints>("steps");
  require(shape.size() <= highest_rank, "Paddle slices and pads a rank of {} at most", highest_rank);
  Written x = d.plain(d.input("X"));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (starts[axis] == 0 && steps[axis] == 1 && shape[axis] == x.shape[axis]) continue;
    Written next{"", x.dtype, x.shape, x.lod == LoD() ? x.lod : std::nullopt};
    next.shape[axis] = shape[axis];
    require(shape[axis] != 0, "Paddle cannot make a slice that is empty");
    if (d.attr<bool>("spread")) {
      require(steps[axis] == 1, "Paddle cannot pad between elements");
      Shape paddings(2 * shape.size(), 0);
      paddings[2 * axis] = starts[axis];
      paddings[2 * axis + 1] = shape[axis] - starts[axis] - x.shape[axis];
      x = d.out.add("pad", {{"X", {x}}}, {{"paddings", paddings}, {"pad_value", d.attr<double>("fill")}}, next);
      continue;
    }
    Dim start = starts[axis];
    if (steps[axis] < 0) {
      x = d.out.add("reverse", {{"X", {x}}}, {{"axis", Ints{static_cast<int64_t>(axis)}}},
                    {"", x.dtype, x.shape, next.lod});
      start = x.shape[axis] - 1 - start;
    }
    const int64_t step = std::abs(steps[axis]);
    const Dim end = start + shape[axis] * step;
    WrittenSlots inputs{{"Input", {x}}};
    Attributes attributes{{"axes", Ints{static_cast<int64_t>(axis)}},
                          {"starts", declared_dims({start})},
                          {"ends", declared_dims({end})},
                          {"infer_flags", {is_constant({start, end}) ? 1 : -1}}};
    if (!start.is_constant()) inputs["StartsTensorList"] = {d.out.size(start)};
    if (!end.is_constant()) inputs["EndsTensorList"] = {d.out.size(end)};
    if (step > 1) attributes.push_back({"strides", Ints{step}});
    x = d.out.add(step > 1 ? "strided_slice" : "slice", inputs, attributes, next);
  }
  d.become(x);
}

void gather_rule(Draft& d) {
  d.require_dtype(number_types);
  const Var x = d.input("X");
  const Dim count = d.input("Index").type().numel();
  const int axis = x.type().axis(d.attr<int64_t>("axis"));
  Ints swapped(x.rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[0], swapped[axis]);
  const Written from = axis == 0 ? d.plain(x) : transposed(d, d.plain(x), swapped);
  Written picked{"", x.dtype(), from.shape, from.lod == LoD() ? from.lod : std::nullopt};
  picked.shape[0] = count;
  picked = d.out.add("gather", {{"X", {from}}, {"Index", {d.out.shaped(d.input("Index"), {count})}}}, {}, picked);
  d.become(axis == 0 ? picked : transposed(d, picked, swapped));
}

void one_hot_rule(Draft& d) {
  Shape shape = d.output("Out").shape();
  shape.pop_back();
  if (shape.empty() || d.attr<DType>("dtype") != f32 || d.attr<bool>("allow_out_of_range")) return d.expand();
  d.type = "one_hot_v2";
  d.reshape_input("X", shape);
  d.write();
}

void reduce_rule(Draft& d) {
  d.require_dtype(d.type == "reduce_mean" ? float_types : number_types);
  const Var x = d.input("X");
  require(x.rank() <= static_cast<int>(highest_rank), "Paddle reduces a rank of {} at most", highest_rank);
  std::set<int64_t> axes;
  const bool listed = !d.attr<bool>("reduce_all") && !d.attr<Ints>("dim").empty();
  for (const int64_t axis : listed ? d.attr<Ints>("dim") : Ints()) axes.insert(x.type().axis(axis));
  const bool all = !listed || std::ssize(axes) == x.rank();
  if (all) {
    // Releases differ on the rank that is left otherwise.
    d.set("keep_dim", true);
    d.shapes["Out"] = Shape(x.rank(), 1);
  }
  d.set("reduce_all", all);
  d.set("dim", all ? Ints{0} : Ints(axes.begin(), axes.end()));
  d.write(Leaves::anything);
}

void arg_extreme(Draft& d) {
  d.require_dtype(number_types);
  const Var x = d.input("X");
  require(x.rank() <= static_cast<int>(highest_rank), "Paddle reduces a rank of {} at most", highest_rank);
  Shape shape = x.rank() == 1 ? Shape{1, x.dim(0)} : x.shape();
  const int axis = x.rank() == 1 ? 1 : x.type().axis(d.attr<int64_t>("axis"));
  d.reshape_input("X", shape);
  shape.erase(shape.begin() + axis);
  d.shapes["Out"] = shape;
  d.set("axis", axis);
  d.set("keepdims", false);
  d.set("dtype", i64);
  d.write(Leaves::anything);
}

void top_k_rule(Draft& d) {
  d.require_dtype(float_types);
  const Var x = d.input("X");
  require(x.type().axis(d.attr<int64_t>("axis")) == x.rank() - 1 && d.attr<bool>("largest"),
          "Paddle 1.8 takes only the largest values, along the last axis");
  require(d.attr<Dim>("k") != 0, "Paddle's k cannot be 0");
  d.drop({"axis", "largest"});
  d.write();
}

void matmul_rule(Draft& d) {
  d.require_dtype(float_types);
  const auto matrix = [&](const char* slot, bool is_row) {
    const Var var = d.input(slot);
    return var.rank() > 1 ? var.shape() : is_row ? Shape{1, var.dim(0)} : Shape{var.dim(0), 1};
  };
  const Shape x = matrix("X", true);
  const Shape y = matrix("Y", false);
  Shape shape(std::max(x.size(), y.size()), 1);
  for (const Shape* each : {&x, &y}) {
    for (size_t back = 3; back <= each->size(); ++back) {
      if (*(each->end() - back) != 1) *(shape.end() - back) = *(each->end() - back);
    }
  }
  // Paddle broadcasts only a plain matrix.
  for (const auto& [slot, own] : {std::pair{"X", x}, {"Y", y}}) {
    std::copy(own.end() - 2, own.end(), shape.end() - 2);
    d.given[slot] = {own.size() == 2 ? d.out.shaped(d.input(slot), own) : broadcast(d, d.input(slot), shape)};
  }
  *(shape.end() - 2) = *(x.end() - (d.attr<bool>("transpose_X") ? 1 : 2));
  shape.back() = *(y.end() - (d.attr<bool>("transpose_Y") ? 2 : 1));
  d.shapes["Out"] = shape;
  d.write();
}

void lookup_rule(Draft& d) {
  d.require_dtype(float_types);
  const Var table = d.input("W");
  const Written ids = d.plain(d.input("Ids"));
  d.given["Ids"] = {d.out.cast(ids, i64)};
  const Dim width = table.type().numel(1, table.rank());
  d.reshape_input("W", {table.dim(0), width});
  Shape& shape = d.shapes["Out"] = ids.shape;
  if (d.type == "lookup_table") shape.pop_back();
  shape.push_back(width);
  d.set("is_sparse", false);
  d.set("is_distributed", false);
  d.write();
}

void along_axis(Draft& d) {
  d.require_dtype(d.type == "softmax" ? float_types : number_types);
  d.set("axis", d.input("X").type().axis(d.attr<int64_t>("axis")));
  d.write(d.type == "softmax" ? Leaves::first_input : Leaves::anything);
}

void log_softmax_rule(Draft& d) {
  d.become([&] {
    const Ints axis{d.attr<int64_t>("axis")};
    const Var shifted = d.input("X") - reduce_max(d.input("X"), axis, true);
    return shifted - log(reduce_sum(exp(shifted), axis, true));
  });
}

void layer_norm_rule(Draft& d) {
  const Type x = d.input("X").type();
  const int axis = x.axis(d.attr<int64_t>("begin_norm_axis"));
  require(d.attr<double>("epsilon") <= 1e-3, "Paddle's epsilon is 0.001 at most");
  if (axis == 0) d.reshape_input("X", d.shapes["Y"] = {1, x.numel()});
  for (const char* slot : {"Scale", "Bias"}) d.reshape_input(slot, {x.numel(axis, x.rank())});
  d.set("begin_norm_axis", std::max(axis, 1));
  d.write();
}

void batch_norm_rule(Draft& d) {
  const Var x = d.input("X");
  if (x.rank() > 5 || d.attr<double>("epsilon") > 1e-3) return d.expand();
  WrittenSlots inputs;
  for (const SlotSpec& slot : d.op().schema->inputs()) inputs[slot.name] = {d.plain(d.input(slot.name))};
  if (d.out.shares_parameters()) inputs["X"] = {d.out.unfused(inputs["X"].front())};
  const Written y = d.out.declare(inputs["X"].front(), d.output("Y"));
  d.out.bind(d.output("Y"), y);
  d.out.alias(d.output("MeanOut"), d.input("Mean"));
  d.out.alias(d.output("VarianceOut"), d.input("Variance"));
  d.out.add_op("batch_norm", inputs, d.attributes(),
               {{"Y", {y}}, {"MeanOut", inputs["Mean"]}, {"VarianceOut", inputs["Variance"]}});
}

void dropout_rule(Draft& d) {
  d.lacks("Mask");
  d.write();
}

void conv2d_rule(Draft& d) {
  const bool dilated = d.attr<Ints>("dilations") != Ints{1, 1};
  require(!dilated || d.attr<std::string>("padding_algorithm") != "SAME", "Paddle ignores dilations with SAME padding");
  d.set("data_format", "NCHW");
  d.write(Leaves::anything);
}

void pool2d_rule(Draft& d) {
  if (d.attr<bool>("global_pooling")) {
    d.set("ksize", {1, 1});
    d.set("strides", {1, 1});
    d.set("paddings", {0, 0});
    d.set("padding_algorithm", "EXPLICIT");
    d.set("ceil_mode", false);
  } else if (d.attr<bool>("ceil_mode")) {
    const auto& paddings = d.attr<Ints>("paddings");
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t after = paddings.size() == 2 ? paddings[axis] : paddings[2 * axis + 1];
      require(d.attr<std::string>("padding_algorithm") != "SAME" &&
                  d.attr<Ints>("strides")[axis] + after <= d.attr<Ints>("ksize")[axis],
              "with ceil_mode, Paddle could keep a window that starts outside the image");
    }
    require(d.attr<bool>("exclusive") || d.attr<std::string>("pooling_type") == "max",
            "Paddle's releases differ on the average of a window that hangs over the edge");
  }
  d.set("adaptive", false);
  d.set("data_format", "NCHW");
  d.write(Leaves::anything);
}

void cross_entropy_rule(Draft& d) {
  const Var x = d.input(d.type == "cross_entropy" ? "X" : "Logits");
  if (d.attr<bool>("soft_label")) return d.expand();
  const std::string loss = d.type == "cross_entropy" ? "Y" : "Loss";
  require(x.rank() >= 2, "Paddle's {} needs rows", d.type);
  d.given["Label"] = {d.out.cast(d.out.shaped(d.input("Label"), d.output(loss).shape()), i64)};
  d.write(Leaves::anything);
}

/// For ops that work on the innermost sequences of their first input.
void write_on_sequences(Draft& d, DTypeSet allowed) {
  d.require_dtype(allowed);
  const std::string& slot = d.op().schema->inputs().front().name;
  for (const Var& x : d.given.contains(slot) ? std::vector<Var>() : d.inputs(slot))
    d.given[slot].push_back(d.sequences(x));
  for (const SlotSpec& result : d.op().schema->outputs())
    d.shapes.emplace(result.name, as_rows(d.output(result.name).shape()));
  d.write(Leaves::innermost);
}

ExportRule on_sequences(DTypeSet allowed) {
  return [=](Draft& d) { write_on_sequences(d, allowed); };
}

void sequence_pool_rule(Draft& d) {
  d.require_dtype({f32});
  const Var x = d.input("X");
  require(x.lod().size() <= 2, "Paddle pools a LoD of two levels at most");
  d.given["X"] = {d.out.with_lod(d.rows(x), x.lod())};
  d.shapes["Out"] = as_rows(d.output("Out").shape());
  d.set("is_test", true);
  d.lacks("MaxIndex");
  d.write(Leaves::all_levels);
}

/// Paddle's own op takes one column, and overflows.
void sequence_softmax_rule(Draft& d) {
  d.become([&] {
    const Var x = d.input("X");
    const Var powers = exp(x - sequence_expand_as(sequence_pool(x, Pool::max), x));
    return powers / sequence_expand_as(sequence_pool(powers, Pool::sum), x);
  });
}

void sequence_expand_rule(Draft& d) {
  d.require_dtype(number_types);
  const Var x = d.input("X");
  const LoD lod = d.input("Y").lod();
  const bool as = d.type == "sequence_expand_as";
  d.given["X"] = {as ? d.rows(x) : d.out.with_lod(d.rows(x), x.lod())};
  d.given["Y"] = {d.out.carrier(as ? LoD{lod.back()} : lod)};
  d.shapes["Out"] = as_rows(d.output("Out").shape());
  d.write(Leaves::innermost);
}

/// Paddle pads to a constant or to the longest, so this pads further than a symbolic length needs, and cuts.
std::vector<Var> pad_and_cut(Draft& d, Dim length) {
  const OpResult padded = append_op("sequence_pad", {{"X", d.input("X")}, {"PadValue", d.input("PadValue")}},
                                    {{"pad_value", d.attr<double>("pad_value")}});
  const Var out = d.output("Out");
  const Var value = d.has_input("PadValue") ? d.input("PadValue") : scalar_like(out, d.attr<double>("pad_value"));
  const Var more = broadcast_to(value.type().numel() == 1 ? view(value, {}) : value, out.shape());
  const Var longer = concat({view(padded, padded.shape()), more}, 1);
  return {view(slice(longer, 1, 0, length), out.shape()), padded["Length"]};
}

void sequence_pad_rule(Draft& d) {
  if (const Dim length = d.attr<Dim>("padded_length"); !length.is_constant())
    return d.out.substitute(d.op(), [&] { return pad_and_cut(d, length); });
  d.require_dtype(number_types);
  const Var x = d.input("X");
  const Var value = d.input("PadValue");
  const Shape rows = as_rows(x.shape());
  d.given["X"] = {d.sequences(x)};
  d.given["PadValue"] = {!value                      ? d.out.filled({1}, x.dtype(), d.attr<double>("pad_value"))
                         : value.type().numel() == 1 ? d.out.shaped(value, {1})
                                                     : d.out.shaped(value, {rows.begin() + 1, rows.end()})};
  d.drop({"pad_value"});
  Shape& shape = d.shapes["Out"] = d.output("Out").shape();
  if (x.rank() == 1) shape.emplace_back(1);
  d.write(Leaves::nothing);
}

void sequence_unpad_rule(Draft& d) {
  d.require_dtype(number_types);
  d.given["Length"] = {d.out.cast(d.out.shaped(d.input("Length"), {d.input("X").dim(0)}), i64)};
  d.write(Leaves::innermost);
}

void lod_reset_rule(Draft& d) {
  const Var y = d.input("Y");
  if (y && !y.lod().empty()) return d.out.alias(d.output("Out"), d.input("X"));
  require(!d.attr<bool>("append"), "lodc does not write it with append");
  d.require_dtype(number_types);
  if (y) d.given["Y"] = {d.out.with_lod(d.out.cast(d.plain(y), i32), {})};
  d.write(Leaves::all_levels);
}

void recurrent_rule(Draft& d) {
  if (d.has_input("Bias")) d.reshape_input("Bias", {1, d.input("Bias").type().numel()});
  if (d.type == "lstm" && d.has_input("H0") != d.has_input("C0")) {
    const Var state = d.input(d.has_input("H0") ? "H0" : "C0");
    d.given[d.has_input("H0") ? "C0" : "H0"] = {d.out.filled(state.shape(), state.dtype(), 0)};
  }
  // Paddle's predictor fuses the op with its projection, and then forgets first states, cells and most attributes. In
  // 1.8 it fails on a GRU whose projection has no bias.
  const Written input = d.sequences(d.input("Input"));
  const bool fuses_well =
      d.has_defaults({"is_reverse", "use_peepholes"}) && d.has_input("Bias") && !d.has_input("H0") &&
      !d.out.shares_parameters() &&
      (d.type == "gru" ? d.out.maker_of(input) != "mul" : !d.has_input("C0") && !d.out.is_used(d.output("Cell")));
  d.given["Input"] = {fuses_well ? input : d.out.unfused(input)};
  write_on_sequences(d, float_types);
}

void crf_decoding_rule(Draft& d) {
  if (d.has_input("Label"))
    d.given["Label"] = {d.out.with_lod(d.column(d.input("Label"), i64), {d.input("Emission").type().level()})};
  write_on_sequences(d, float_types);
}

std::map<std::string, ExportRule, std::less<>> make_rules() {
  std::map<std::string, ExportRule, std::less<>> rules{
      {"cond", [](Draft& d) { write_cond(d.out, d); }},
      {"while", [](Draft& d) { write_while(d.out, d); }},
      {"scan", [](Draft& d) { write_scan(d.out, d); }},
      {"scale", scale_rule},
      {"sum", alike(number_types)},
      {"mul", alike(float_types)},
      {"logical_not", alike({boolean})},
      {"leaky_relu",
       [](Draft& d) {
         require(d.attr<double>("alpha") <= 1, "Paddle 1.8 computes another function if alpha is over 1");
         d.write();
       }},
      {"elu",
       [](Draft& d) {
         require(d.attr<double>("alpha") >= 0, "Paddle 1.8 computes another function if alpha is negative");
         d.write();
       }},
      {"prelu",
       [](Draft& d) {
         if (d.attr<std::string>("mode") == "element" || d.input("X").dtype() != f32) return d.expand();
         d.reshape_input("Alpha", {d.input("Alpha").type().numel()});
         d.write();
       }},
      {"cast", [](Draft& d) { d.become(d.out.cast(d.plain(d.input("X")), d.output("Out").dtype())); }},
      {"broadcast_to",
       [](Draft& d) { d.become(broadcast(d, d.input("X"), d.output("Out").shape(), d.attr<int64_t>("axis"))); }},
      {"fill_constant",
       [](Draft& d) {
         d.become(d.out.filled(d.output("Out").shape(), d.attr<DType>("dtype"), d.attr<double>("value")));
       }},
      {"assign_value", constant_values},
      {"extent", [](Draft& d) { d.become(d.out.cast(d.out.size(d.attr<Dim>("size")), d.attr<DType>("dtype"))); }},
      {"arange", [](Draft& d) { d.become(counted(d, d.attr<Dim>("count"), d.attr<Dim>("step"), i64)); }},
      {"even_level", even_level_rule},
      {"concat", concat_rule},
      {"split", split_rule},
      {"transpose", transpose_rule},
      {"strided_copy", strided_copy_rule},
      {"gather", gather_rule},
      {"top_k", top_k_rule},
      {"matmul", matmul_rule},
      {"log_softmax", log_softmax_rule},
      {"layer_norm", layer_norm_rule},
      {"batch_norm", batch_norm_rule},
      {"dropout", dropout_rule},
      {"conv2d", conv2d_rule},
      {"pool2d", pool2d_rule},
      {"im2sequence",
       [](Draft& d) {
         d.require_dtype({f32});
         require(!d.has_input("Y"), "Paddle ignores Y in a batch of one image");
         d.write(Leaves::all_levels);
       }},
      {"sequence_pool", sequence_pool_rule},
      {"sequence_softmax", sequence_softmax_rule},
      {"sequence_conv", on_sequences({f32})},
      {"sequence_reverse", on_sequences(number_types)},
      {"sequence_reshape", on_sequences(number_types)},
      {"sequence_concat", on_sequences(number_types)},
      {"sequence_erase", on_sequences(integer_types)},
      {"ctc_align", on_sequences(integer_types)},
      {"sequence_enumerate",
       [](Draft& d) {
         if (d.attr<int64_t>("win_size") == 1) return d.out.alias(d.output("Out"), d.input("X"));
         write_on_sequences(d, integer_types);
       }},
      {"sequence_slice",
       [](Draft& d) {
         for (const char* slot : {"Offset", "Length"}) d.given[slot] = {d.column(d.input(slot), i64)};
         write_on_sequences(d, number_types);
       }},
      {"row_conv", [](Draft& d) { d.input("X").lod().empty() ? d.expand() : write_on_sequences(d, {f32}); }},
      {"sequence_pad", sequence_pad_rule},
      {"sequence_unpad", sequence_unpad_rule},
      {"sequence_mask",
       [](Draft& d) {
         require(d.input("X").rank() > 0 && d.attr<Dim>("maxlen") != 0, "Paddle's needs rows, and a maxlen over 0");
         if (d.has_input("MaxLenTensor")) d.given["MaxLenTensor"] = {d.out.cast(d.plain(d.input("MaxLenTensor")), i32)};
         if (const Dim maxlen = d.attr<Dim>("maxlen"); !maxlen.is_constant()) {
           d.given.try_emplace("MaxLenTensor", d.out.sizes({maxlen}));
           d.set("maxlen", -1);
         }
         d.write(Leaves::nothing);
       }},
      {"sequence_lengths", [](Draft& d) { d.become(d.out.cast(d.out.lengths(d.attr<LoD>("lod")), i64)); }},
      {"lod_reset", lod_reset_rule},
      {"crf_decoding", crf_decoding_rule},
      {"abs", alike(float_types, Leaves::anything)},  // Paddle 2.6 drops its LoD
  };
  const auto add = [&](std::initializer_list<const char*> types, const ExportRule& rule) {
    for (const char* type : types) rules[type] = rule;
  };
  add({"view", "assign", "stop_gradient"}, [](Draft& d) { d.out.alias(d.output("Out"), d.input("X")); });
  add({"square", "sqrt",     "rsqrt", "reciprocal", "pow",        "exp",          "log",
       "sin",    "cos",      "erf",   "floor",      "clip",       "relu",         "sigmoid",
       "tanh",   "softplus", "gelu",  "softsign",   "logsigmoid", "hard_sigmoid", "sign"},
      alike(float_types));
  add({"swish", "relu6", "hard_swish"}, alike_by_default);
  add({"elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div", "elementwise_max", "elementwise_min",
       "elementwise_pow"},
      elementwise);
  add({"less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal", "logical_and", "logical_or",
       "where"},
      same_shapes);
  add({"one_hot", "one_hot_v2"}, one_hot_rule);
  add({"reduce_sum", "reduce_mean", "reduce_max", "reduce_min"}, reduce_rule);
  add({"arg_max", "arg_min"}, arg_extreme);
  add({"softmax", "cumsum", "argsort"}, along_axis);
  add({"lookup_table", "lookup_table_v2"}, lookup_rule);
  add({"cross_entropy", "softmax_with_cross_entropy"}, cross_entropy_rule);
  add({"sequence_expand", "sequence_expand_as"}, sequence_expand_rule);
  add({"lstm", "gru"}, recurrent_rule);
  return rules;
}

}  // namespace

bool write_by_rule(Exporter& exporter, const OpVars& op) {
  static const auto rules = make_rules();
  const auto rule = rules.find(op.op().type());
  if (rule == rules.end()) return false;
  Draft draft(exporter, op);
  rule->second(draft);
  return true;
}

}  // namespace lodc::paddle
