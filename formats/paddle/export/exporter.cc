#include "lodc/formats/paddle/export/exporter.h"

#include <numeric>

#include "lodc/formats/paddle.h"
#include "lodc/framework/base/names.h"
#include "lodc/framework/schema/expansion.h"

namespace lodc::paddle {
namespace {

using Ints = std::vector<int64_t>;

/// The type of the ops that stand in for those that cannot be written.
constexpr const char* refusal = "";

Shape at_least_rank_one(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }

Shape without_ones(Shape shape) {
  std::erase(shape, Dim(1));
  return shape;
}

/// Results that Paddle's kernels insist on, and that lodc has no use for.
Names scratch_slots(const std::string& type) {
  static const std::map<std::string, Names> slots{
      {"reshape2", {"XShape"}},
      {"transpose2", {"XShape"}},
      {"dropout", {"Mask"}},
      {"sequence_pool", {"MaxIndex"}},
      {"layer_norm", {"Mean", "Variance"}},
      {"batch_norm", {"SavedMean", "SavedVariance"}},
      {"lstm", {"BatchGate", "BatchCellPreAct"}},
      {"gru", {"BatchGate", "BatchResetHiddenPrev", "BatchHidden"}},
  };
  return slots.contains(type) ? slots.at(type) : Names();
}

Attr to_attr(const std::string& type, const NamedAttribute& attribute) {
  const bool wide = attribute.name == "padding_idx" || (type == "fill_constant" && attribute.name == "shape") ||
                    (type.starts_with("arg_m") && attribute.name == "axis") || attribute.name == "int64_values";
  const auto integers = [&](const Ints& values, AttrType narrow, AttrType otherwise) {
    for (const int64_t value : values)
      require(wide || value == static_cast<int32_t>(value), "Paddle's {} cannot be {}", attribute.name, value);
    return Attr{wide ? otherwise : narrow, values};
  };
  const auto constant = [&](Dim dim) {
    require(dim.is_constant(), "Paddle's {} must be a constant, not {}", attribute.name, dim);
    return dim.value();
  };
  const Attribute& value = attribute.value;
  using enum AttrType;
  if (const auto* flag = value.get_if<bool>()) return {one_bool, {*flag ? 1 : 0}};
  if (const auto* number = value.get_if<int64_t>()) return integers({*number}, one_int, one_long);
  if (const auto* dim = value.get_if<Dim>()) return integers({constant(*dim)}, one_int, one_long);
  if (const auto* dtype = value.get_if<DType>()) return {one_int, {element_number(*dtype)}};
  if (const auto* real = value.get_if<double>()) return {one_float, {}, {*real}};
  if (const auto* text = value.get_if<std::string>()) return {one_string, {}, {}, {*text}};
  if (const auto* list = value.get_if<Ints>()) return integers(*list, ints, longs);
  if (const auto* list = value.get_if<std::vector<double>>()) return {floats, {}, *list};
  if (const auto* block = value.get_if<BlockId>()) return {one_block, {static_cast<int64_t>(*block)}};
  const auto* shape = value.get_if<Shape>();
  require(shape != nullptr, "Paddle has no attribute like its {}", attribute.name);
  Ints sizes;
  std::ranges::transform(*shape, std::back_inserter(sizes), constant);
  return integers(sizes, ints, longs);
}

SlotMap names_of(const WrittenSlots& slots) {
  SlotMap names;
  for (const auto& [slot, tensors] : slots)
    std::ranges::transform(tensors, std::back_inserter(names[slot]), &Written::name);
  return names;
}

std::string why_unwritten(const OpDesc& op) {
  return std::ranges::contains(paddle_op_types(), op.type()) ? "lodc does not write Paddle's op of this name"
                                                             : "Paddle has no such op";
}

Op column_op(const char* type, const std::string& from, const std::string& to, size_t column) {
  return {type, {{"X", {from}}}, {{"Out", {to}}}, {{"col", {AttrType::one_int, {static_cast<int64_t>(column)}}}}};
}

}  // namespace

Ints declared_dims(const Shape& shape) {
  Ints dims;
  for (const Dim dim : shape) dims.push_back(dim.is_constant() ? dim.value() : -1);
  return dims;
}

Description Exporter::run() && {
  declare_arguments();
  find_uses();
  write_ops(BlockId::root);
  std::vector<Op> fetches;
  std::set<std::string> fetched;
  for (const Output& output : program_.outputs) {
    try {
      if (fetched.insert(output.name).second) write_output(output);
    } catch (const Error& error) {
      add_op(refusal, {{"X", {tensors_.at(output.var)}}},
             {{"why", fmt::format("the output {}: {}", spell(output.name), error.what())}}, {{"Out", {{output.name}}}});
    }
    fetches.push_back(column_op("fetch", output.name, "fetch", fetches.size()));
  }
  block().ops.insert(block().ops.end(), fetches.begin(), fetches.end());
  drop_unused_ops({"fetch"});

  Names refusals;
  for (const Block& each : blocks_) {
    for (const Op& op : each.ops) {
      if (op.type != refusal) continue;
      const std::string& why = op.attrs.at("why").texts.front();
      if (!std::ranges::contains(refusals, why)) refusals.push_back(why);
    }
  }
  require(refusals.empty(), "some of it cannot be written for Paddle:\n  {}", fmt::join(refusals, "\n  "));
  block().variables["feed"] = {.kind = Kind::feed_list, .persistable = true};
  block().variables["fetch"] = {.kind = Kind::fetch_list, .persistable = true};
  constexpr int64_t paddle_1_8 = 1'008'005;
  return {{blocks_.begin(), blocks_.end()}, paddle_1_8};
}

void Exporter::declare_arguments() {
  for (const Output& output : program_.outputs) taken_.insert(output.name);
  for (const VarId id : program_.block().arguments) {
    const VarDesc& var = program_.var(id);
    const Written tensor{var.name, var.type.dtype, at_least_rank_one(var.type.shape), var.type.lod};
    taken_.insert(var.name);
    tensors_[id] = tensor;
    note(tensor);
    block().variables[var.name].persistable = var.persistable();
    if (var.persistable()) {
      unread_.insert(var.name);
    } else {
      block().ops.push_back(column_op("feed", "feed", var.name, block().ops.size()));
    }
  }
  for (const char* name : {"feed", "fetch"})
    require(taken_.insert(name).second, "Paddle keeps the name {} for itself", name);
}

void Exporter::find_uses() {
  const std::vector<VarId> all = program_.variables();
  unused_ = {all.begin(), all.end()};
  for (const OpDesc& op : program_.ops()) {
    for (const VarId id : flatten(op.inputs))
      shares_parameters_ |= unused_.erase(id) == 0 && program_.var(id).persistable();
  }
  for (const Output& output : program_.outputs) unused_.erase(output.var);
}

void Exporter::write_ops(BlockId id) {
  const OpDesc* outer = outermost_;
  const BlockId around = std::exchange(program_.cursor.block, id);
  const size_t count = program_.block(id).ops.size();  // expansions add more
  for (size_t place = 0; place < count; ++place) {
    outermost_ = &program_.block(id).ops[place];
    write_op(*outermost_);
  }
  program_.cursor.block = around;
  outermost_ = outer;
}

std::vector<Var> Exporter::write_block(BlockId id, const std::vector<Written>& arguments) {
  for (size_t k = 0; k < arguments.size(); ++k) tensors_[program_.block(id).arguments[k]] = arguments[k];
  write_ops(id);
  return vars_of(program_, program_.block(id).results);
}

std::pair<BlockId, std::vector<Written>> Exporter::add_block(const std::vector<Written>& written,
                                                             const std::function<void()>& body) {
  unread_.clear();
  const Sources outer = sources_;
  const size_t around = std::exchange(current_, blocks_.size());
  blocks_.push_back({static_cast<int32_t>(around)});
  const auto leave = [&] {
    sources_ = outer;
    return static_cast<BlockId>(std::exchange(current_, around));
  };
  try {
    body();
  } catch (const Error&) {
    leave();
    throw;
  }
  std::set<std::string> needed;
  for (const Written& tensor : written) needed.insert(tensor.name);
  std::vector<Written> read;
  for (const std::string& name : drop_unused_ops(needed)) {
    if (!block().variables.contains(name)) read.push_back({name});
  }
  return {leave(), read};
}

void Exporter::write_op(const OpDesc& op) {
  try {
    if (write_by_rule(*this, OpVars(program_, op))) return;
    if (op.schema->expands(OpView(program_, op)))
      return substitute(op, [&] { return Expansion(program_, op).flat_results(); });
    refuse(op, flatten(op.outputs), why_unwritten(*outermost_));
  } catch (const Error& error) {
    refuse(op, flatten(op.outputs), error.what());
  }
}

void Exporter::substitute(const OpDesc& op, const std::function<std::vector<Var>()>& build) {
  constexpr int deepest = 64;
  require(depth_ < deepest, "its expansion does not end");
  const std::deque<OpDesc>& ops = program_.block(program_.cursor.block).ops;
  const size_t first = ops.size();
  const std::vector<Var> values = build();
  const size_t end = ops.size();
  ++depth_;
  for (size_t place = first; place < end; ++place) write_op(ops[place]);
  --depth_;
  const std::vector<VarId> results = flatten(op.outputs);
  for (size_t k = 0; k < results.size(); ++k) tensors_[results[k]] = tensors_.at(values.at(k).id());
}

void Exporter::refuse(const OpDesc& op, const std::vector<VarId>& results, const std::string& why) {
  WrittenSlots inputs;
  WrittenSlots outputs;
  for (const VarId id : flatten(op.inputs)) inputs["X"].push_back(tensors_.at(id));
  for (const VarId id : results) {
    const Type& type = program_.var(id).type;
    outputs["Out"].push_back(tensors_[id] = declare({"", type.dtype, type.shape, type.lod}));
  }
  add_op(refusal, inputs, {{"why", fmt::format("{}: {}", title(*outermost_), why)}}, outputs);
}

void Exporter::write_output(const Output& output) {
  const Var var(program_, output.var);
  unread_.clear();
  Written tensor = exact(var);
  if (tensor.name == output.name) return;
  require(!block().variables.contains(output.name), "a feed or parameter has that name too");
  const Written source = tensor;
  tensor.name = output.name;
  note(tensor);
  add_op("assign", {{"X", {source}}}, {}, {{"Out", {tensor}}});
}

std::set<std::string> Exporter::drop_unused_ops(std::set<std::string> needed) {
  std::vector<Op> kept;
  std::set<std::string> mentioned;
  for (auto op = block().ops.rbegin(); op != block().ops.rend(); ++op) {
    const auto is_needed = [&](const auto& slot) {
      return std::ranges::any_of(slot.second, [&](const std::string& name) { return needed.contains(name); });
    };
    if (op->type != "feed" && std::ranges::none_of(op->outputs, is_needed)) continue;
    for (const auto& [slot, names] : op->inputs) needed.insert(names.begin(), names.end());
    for (const auto& [slot, names] : op->outputs) mentioned.insert(names.begin(), names.end());
    kept.push_back(std::move(*op));
  }
  block().ops.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(block().variables,
                [&](const auto& each) { return !needed.contains(each.first) && !mentioned.contains(each.first); });
  return needed;
}

void Exporter::note(const Written& tensor) {
  Variable& variable = block().variables[tensor.name];
  variable.element = element_number(tensor.dtype);
  variable.dims = declared_dims(tensor.shape);
  variable.lod_level = static_cast<int32_t>(tensor.lod.value_or(LoD()).size());
  if (variable.lod_level > 0 && !std::ranges::contains(sources_.carriers, tensor.lod, &Written::lod))
    sources_.carriers.push_back(tensor);
  for (const Dim dim : tensor.shape) {
    if (!dim.is_constant()) sources_.sized.try_emplace(dim, tensor);
  }
}

Written Exporter::declare(Written tensor, const Var& var) {
  tensor.shape = at_least_rank_one(tensor.shape);
  tensor.name = var ? var.desc().name : "tmp";
  const auto is_this = [&](const Output& output) { return output.var == var.id() && output.name == tensor.name; };
  const bool is_output = var && current_ == 0 && std::ranges::any_of(program_.outputs, is_this) &&
                         tensor.shape == at_least_rank_one(var.shape()) && tensor.lod == var.lod();
  const bool is_free = is_output ? !block().variables.contains(tensor.name)
                                 : var && var.name() == tensor.name && taken_.insert(tensor.name).second;
  if (!is_free) {
    const std::string stem = tensor.name;
    for (size_t number = taken_.size(); !taken_.insert(tensor.name = fmt::format("{}.{}", stem, number)).second;)
      ++number;
  }
  note(tensor);
  return tensor;
}

Written Exporter::declare_other(Kind kind, const Written& entry) {
  const Sources before = sources_;  // it has no size or LoD to give
  const Written variable = declare(entry);
  sources_ = before;
  block().variables[variable.name].kind = kind;
  return variable;
}

void Exporter::add_op(const std::string& type, const WrittenSlots& inputs, const Attributes& attributes,
                      const WrittenSlots& outputs) {
  Op op{type, names_of(inputs), names_of(outputs)};
  for (const NamedAttribute& attribute : attributes) op.attrs[attribute.name] = to_attr(type, attribute);
  for (const std::string& slot : scratch_slots(type)) op.outputs[slot] = {declare({}).name};
  for (const auto& [slot, names] : op.inputs) {
    for (const std::string& name : names) unread_.erase(name);
  }
  block().ops.push_back(std::move(op));
}

Written Exporter::add(const std::string& type, const WrittenSlots& inputs, const Attributes& attributes, Written out) {
  out = declare(std::move(out));
  add_op(type, inputs, attributes, {{"Out", {out}}});
  return out;
}

Written Exporter::shaped(const Var& var, const Shape& shape) {
  Written& tensor = tensors_.at(var.id());
  const Shape wanted = at_least_rank_one(shape);
  // Paddle's predictor fuses an op only if that reads its parameters directly.
  if (unread_.erase(tensor.name) > 0 && without_ones(tensor.shape) == without_ones(wanted) && is_constant(wanted)) {
    for (auto& [id, same] : tensors_) {
      if (same.name == tensor.name) same.shape = wanted;
    }
    note(tensor);
  }
  const Written result = shaped(tensor, wanted);
  if (wanted == var.shape()) tensor = result;
  return result;
}

Written Exporter::shaped(const Written& x, const Shape& shape) {
  if (x.shape == shape) return x;
  Ints listed = declared_dims(shape);

  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool kept = axis < x.shape.size() && x.shape[axis] == shape[axis];
    require(kept || shape[axis] != 0, "Paddle cannot reshape to {}", shape);
    if (kept && listed[axis] < 0) listed[axis] = 0;
  }
  const bool fits = std::ranges::count(listed, -1) <= 1;
  // Paddle keeps the LoD whenever the rows happen to stay as many.
  const bool keeps = x.lod == LoD() || (fits && x.shape[0] == shape[0]);
  const Written out{"", x.dtype, shape, keeps ? x.lod : std::nullopt};
  if (fits) return add("reshape2", {{"X", {x}}}, {{"shape", listed}}, out);
  return add("reshape2", {{"X", {x}}, {"ShapeTensor", sizes(shape)}}, {{"shape", declared_dims(shape)}}, out);
}

Written Exporter::with_lod(const Written& x, const LoD& lod) {
  if (x.lod == lod) return x;
  if (x.dtype == boolean) return cast(with_lod(cast(x, i32), lod), boolean);
  const Written out{"", x.dtype, x.shape, lod};
  if (!lod.empty()) return add("lod_reset", {{"X", {x}}, {"Y", {carrier(lod)}}}, {}, out);
  // No op is made for dropping a LoD, but this one does.
  Ints axes(x.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return add("transpose2", {{"X", {x}}}, {{"axis", axes}}, out);
}

Written Exporter::unfused(const Written& x) { return add("assign", {{"X", {x}}}, {}, x); }

std::string Exporter::maker_of(const Written& x) const {
  const std::vector<Op>& ops = blocks_[current_].ops;
  const auto maker = std::find_if(ops.rbegin(), ops.rend(),
                                  [&](const Op& op) { return names_in(op.outputs, "Out") == Names{x.name}; });
  return maker == ops.rend() ? "" : maker->type;
}

Written Exporter::carrier(const LoD& lod) {
  if (const auto found = std::ranges::find(sources_.carriers, lod, &Written::lod); found != sources_.carriers.end())
    return *found;
  for (const Written& other : std::vector(sources_.carriers)) {
    const LoD& levels = *other.lod;
    if (levels.size() != 2 || lod.size() != 1) continue;
    if (levels[0] == lod[0]) return lengths(levels);
    if (levels[1] != lod[0]) continue;
    // Paddle takes the inner level from a LoD only by way of its offsets.
    const Dim count = lod[0].groups();
    const Written counts = with_lod(cast(shaped(lengths(levels), {count}), i32), {});
    const Written ends = add("cumsum", {{"X", {counts}}}, {{"axis", 0}}, counts);
    const Written offsets = add("concat", {{"X", {filled({1}, i32, 0), ends}}}, {{"axis", 0}}, {"", i32, {count + 1}});
    return carrier(lod[0], offsets);
  }
  fail("no tensor in Paddle would have the LoD {}", fmt::join(lod, ", "));
}

Written Exporter::carrier(Level level, const Written& offsets) {
  const Written rows = filled({level.items(), 1}, f32, 0);
  return add("lod_reset", {{"X", {rows}}, {"Y", {offsets}}}, {}, {"", f32, rows.shape, LoD{level}});
}

Written Exporter::lengths(const LoD& lod) {
  require(lod.size() <= 2, "Paddle pools a LoD of two levels at most");
  return add("sequence_pool", {{"X", {with_lod(filled({lod.back().items(), 1}, f32, 1), lod)}}},
             {{"pooltype", "SUM"}, {"pad_value", 0.0}, {"is_test", true}},
             {"", f32, {lod.back().groups(), 1}, LoD(lod.begin(), lod.end() - 1)});
}

Written Exporter::size_of_axis(const Written& tensor, int axis) {
  const Written all = add("shape", {{"Input", {tensor.dtype == boolean ? cast(tensor, i32) : tensor}}}, {},
                          {"", i32, {tensor.shape.size()}});
  return add("slice", {{"Input", {all}}}, {{"axes", {0}}, {"starts", {axis}}, {"ends", {axis + 1}}}, {"", i32, {1}});
}

Written Exporter::size(Dim size) {
  if (const auto known = sources_.sizes.find(size); known != sources_.sizes.end()) return known->second;
  if (size.is_constant()) return sources_.sizes[size] = filled({1}, i32, convert_exactly<int32_t>(size.value()));
  for (const Written& other : std::vector(sources_.carriers)) {
    for (auto end = other.lod->end(); end != other.lod->begin() && !sources_.sized.contains(size); --end) {
      if (std::prev(end)->groups() == size) lengths({other.lod->begin(), end});
    }
  }
  if (const auto found = sources_.sized.find(size); found != sources_.sized.end()) {
    const Written tensor = found->second;
    return sources_.sizes[size] =
               size_of_axis(tensor, static_cast<int>(std::ranges::find(tensor.shape, size) - tensor.shape.begin()));
  }
  require(size.kind() != Dim::Kind::symbol, "no tensor in Paddle would tell the size {}", size);
  const std::map<Dim::Kind, std::string> types{
      {Dim::Kind::sum, "add"}, {Dim::Kind::product, "mul"}, {Dim::Kind::min, "min"}, {Dim::Kind::max, "max"}};
  Written result = this->size(size.operands().front());
  for (const Dim operand : size.operands().subspan(1)) {
    const Written y = this->size(operand);
    if (types.contains(size.kind())) {
      result = add("elementwise_" + types.at(size.kind()), {{"X", {result}}, {"Y", {y}}}, {{"axis", -1}}, result);
      continue;
    }
    // Paddle's division of integers rounds towards zero, not down.
    require(operand.is_constant(), "Paddle cannot divide by the size {}, which may be 0", operand);
    const Written real{"", f64, {1}};
    const Written exact =
        add("elementwise_div", {{"X", {cast(result, f64)}}, {"Y", {cast(y, f64)}}}, {{"axis", -1}}, real);
    result = cast(add("floor", {{"X", {exact}}}, {}, real), i32);
  }
  return sources_.sizes[size] = result;
}

std::vector<Written> Exporter::sizes(const Shape& shape) {
  std::vector<Written> all;
  for (const Dim dim : shape) all.push_back(size(dim));
  return all;
}

Written Exporter::filled(const Shape& shape, DType dtype, double value) {
  const Shape full = at_least_rank_one(shape);
  // The text holds what a float cannot, but Paddle 1.8 reads no infinity or NaN from it.
  const bool is_exact = !std::isfinite(value) || dtype == f32 || static_cast<float>(value) == value;
  const std::string text = is_exact ? "" : is_integer(dtype) ? fmt::format("{:.0f}", value) : fmt::to_string(value);
  return add("fill_constant", is_constant(full) ? WrittenSlots() : WrittenSlots{{"ShapeTensorList", sizes(full)}},
             {{"shape", declared_dims(full)}, {"dtype", dtype}, {"value", value}, {"str_value", text}},
             {"", dtype, full});
}

Written Exporter::cast(const Written& x, DType dtype) {
  if (x.dtype == dtype) return x;
  return add("cast", {{"X", {x}}}, {{"in_dtype", x.dtype}, {"out_dtype", dtype}}, {"", dtype, x.shape, x.lod});
}

}  // namespace lodc::paddle
