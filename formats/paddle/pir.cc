// Paddle 3 numbers its values, gives operands by position, and has new names for most ops. This rewrites its programs
// in the older form, so that one set of rules serves both.

#include <sstream>
#include <unordered_set>

#include "lodc/formats/json_support.h"
#include "lodc/formats/paddle/wire.h"
#include "lodc/formats/safetensors.h"
#include "lodc/framework/schema/op_registry.h"

namespace lodc::paddle {
namespace {

// Each line is: Paddle 3's names, the older name (or `=` for the same), the slot of each operand, `>`, the slot of each
// result, and then any renamed attributes. An operand `@name` was an attribute. Results past those listed are internal.
constexpr const char* op_table = R"(
abs,ceil,cos,elu,erf,exp,floor,gelu,log,log1p,logsigmoid,reciprocal,relu,relu6,rsqrt,sigmoid,sign,sin = X > Out
softplus,softsign,sqrt,square,swish,tanh,softmax,log_softmax,logical_not,assign,increment,is_empty,share_data = X > Out
silu,stanh,thresholded_relu,bitwise_not,flip,tril,triu,unbind,p_norm,maxout = X > Out
leaky_relu = X > Out negative_slope=alpha
mish = X > Out lambda=threshold
hardtanh brelu X > Out
hardswish hard_swish X > Out
hardsigmoid hard_sigmoid X > Out
pow = X > Out y=factor
prelu = X Alpha > Out
add elementwise_add X Y > Out
subtract elementwise_sub X Y > Out
multiply elementwise_mul X Y > Out
divide elementwise_div X Y > Out
maximum elementwise_max X Y > Out
minimum elementwise_min X Y > Out
floor_divide elementwise_floordiv X Y > Out
remainder elementwise_mod X Y > Out
elementwise_pow,less_than,less_equal,greater_than,greater_equal,equal,not_equal,logical_and,logical_or = X Y > Out
logical_xor,bitwise_and,bitwise_or,dot = X Y > Out
add_n sum X > Out
where = Condition X Y > Out
scale = X ScaleTensor > Out
clip = X Min Max > Out
cast = X > Out dtype=out_dtype
matmul matmul_v2 X Y > Out transpose_x=trans_x transpose_y=trans_y
bilinear bilinear_tensor_product X Y Weight Bias > Out
bmm matmul_v2 X Y > Out
full fill_constant > Out
full_with_tensor fill_constant ValueTensor ShapeTensor > Out
full_batch_size_like fill_constant_batch_size_like Input > Out
full_like fill_any_like X @value > Out
uniform uniform_random ShapeTensor @min @max > Out
gaussian gaussian_random ShapeTensor > Out
assign_value = Overwritten > Out
arange range Start End Step > Out
shape = Input > Out
numel size Input > Out
sequence_mask = X MaxLenTensor > Y
reshape reshape2 X Shape > Out
flatten flatten_contiguous_range X > Out
squeeze squeeze2 X @axes > Out
unsqueeze unsqueeze2 X AxesTensor > Out
transpose transpose2 X > Out perm=axis
concat = X AxisTensor > Out
stack = X > Y
unstack = X > Y
split = X SectionsTensorList AxisTensor > Out
split_with_num split X AxisTensor > Out
slice = Input StartsTensorList EndsTensorList > Out
strided_slice = Input StartsTensorList EndsTensorList StridesTensorList > Out
set_value = Input StartsTensorList EndsTensorList StepsTensorList > Out
set_value_with_tensor set_value Input ValueTensor StartsTensorList EndsTensorList StepsTensorList > Out
expand expand_v2 X Shape > Out
expand_as expand_as_v2 X Y > Out
tile = X RepeatTimes > Out
gather = X Index Axis > Out
scatter = X Ids Updates > Out
gather_tree = Ids Parents > Out
gather_nd,index_sample = X Index > Out
index_select = X Index > Out axis=dim
pad = X @pad_value > Out
pad3d = X Paddings > Out pad_value=value
take_along_axis = Input Index > Result axis=Axis
one_hot one_hot_v2 X depth_tensor > Out
embedding lookup_table_v2 Ids W > Out sparse=is_sparse
sum reduce_sum X @dim > Out keepdim=keep_dim dtype=out_dtype
mean reduce_mean X @dim > Out keepdim=keep_dim axis=dim
max reduce_max X @dim > Out keepdim=keep_dim
min reduce_min X @dim > Out keepdim=keep_dim
prod reduce_prod X @dim > Out keepdim=keep_dim
all reduce_all X > Out keepdim=keep_dim axis=dim
any reduce_any X > Out keepdim=keep_dim axis=dim
mean_all mean X > Out
argmax arg_max X @axis > Out
argmin arg_min X @axis > Out
topk top_k_v2 X K > Out Indices
argsort = X > Out Indices
cumsum = X @axis > Out
conv2d,depthwise_conv2d = Input Filter > Output
conv2d_transpose,depthwise_conv2d_transpose = Input Filter @output_size > Output
pool2d = X @ksize > Out
max_pool2d_with_index = X > Out kernel_size=ksize
batch_norm = X Mean Variance Scale Bias > Y MeanOut VarianceOut data_format=data_layout
layer_norm,instance_norm = X Scale Bias > Y
group_norm = X Scale Bias > Y data_format=data_layout
dropout = X Seed @dropout_prob > Out Mask mode=dropout_implementation
nearest_interp nearest_interp_v2 X OutSize SizeTensor Scale > Out data_format=data_layout
bilinear_interp bilinear_interp_v2 X OutSize SizeTensor Scale > Out data_format=data_layout
bce_loss,sigmoid_cross_entropy_with_logits = X Label > Out
nll_loss = X Label Weight > Out
label_smooth = X PriorDist > Out
log_loss = Predicted Labels > Loss
huber_loss = X Y > Out
kldiv_loss = X Target > Loss
cross_entropy_with_softmax softmax_with_cross_entropy Logits Label > Softmax Loss
rnn = Input PreState WeightList SequenceLength DropoutState > Out DropoutState State
viterbi_decode = Input Transition Length > Scores Path
create_array = > Out
array_read read_from_array X I > Out
array_length lod_array_length X > Out
array_to_tensor tensor_array_to_tensor X > Out OutIndex
)";

struct OlderForm {
  std::string type;
  Names operands;
  Names results;
  StringMap renamed;
};

const std::map<std::string, OlderForm>& older_forms() {
  static const auto forms = [] {
    std::map<std::string, OlderForm> all;
    std::istringstream table(op_table);
    for (std::string line; std::getline(table, line);) {
      std::istringstream words(line);
      std::string names;
      OlderForm form;
      words >> names >> form.type;
      for (std::string word; words >> word && word != ">";) form.operands.push_back(word);
      for (std::string word; words >> word;) {
        const size_t equals = word.find('=');
        equals == std::string::npos ? form.results.push_back(word)
                                    : void(form.renamed[word.substr(0, equals)] = word.substr(equals + 1));
      }
      std::istringstream list(names);
      for (std::string name; std::getline(list, name, ',');) {
        all[name] = form;
        if (form.type == "=") all[name].type = name;
      }
    }
    return all;
  }();
  return forms;
}

constexpr int deepest_regions = 16;
constexpr int newest_version = 4;

const std::string& text_at(const Json& object, const char* key) { return object.at(key).get_ref<const std::string&>(); }

const Json::array_t& list_at(const Json& object, const char* key) {
  static const Json::array_t none;
  return object.contains(key) ? object.at(key).get_ref<const Json::array_t&>() : none;
}

int64_t integer_of(const Json& number) {
  require(number.is_number_integer() || number.is_boolean(), "{} is given where an integer belongs",
          number.type_name());
  return number.is_boolean() ? static_cast<int64_t>(number.get<bool>()) : number.get<int64_t>();
}

int32_t element_called(std::string_view name, std::string_view ElementType::* spelling) {
  const auto* found = std::ranges::find(element_types, name, spelling);
  return found == element_types.end() ? -1 : found->number;
}

void add_item(Attr& attr, const Json& item) {
  const std::string& kind = text_at(item, "#");
  if (item.contains("VD")) {
    const std::string& special = text_at(item, "VD");
    constexpr double infinity = std::numeric_limits<double>::infinity();
    attr.reals.push_back(special == "NaN"           ? std::numeric_limits<double>::quiet_NaN()
                         : special.starts_with('-') ? -infinity
                                                    : infinity);
    return;
  }
  const Json& data = item.at("D");
  if (kind == "1.a_dtype") {
    attr.integers.push_back(element_called(text_at(item, "D"), &ElementType::name));
  } else if (kind == "1.a_intarray") {
    for (const Json& number : list_at(item, "D")) attr.integers.push_back(integer_of(number));
  } else if (data.is_string()) {
    attr.texts.push_back(text_at(item, "D"));
  } else if (kind == "1.a_scalar") {
    data.at(1).is_number_float() ? attr.reals.push_back(data[1].get<double>())
                                 : attr.integers.push_back(integer_of(data[1]));
  } else if (kind == "0.a_f32" || kind == "0.a_f64") {
    attr.reals.push_back(data.get<double>());
  } else if (kind != "1.a_place") {
    attr.integers.push_back(integer_of(data));
  }
}

Attr attr_of(const Json& value) {
  Attr attr;
  if (text_at(value, "#") == "0.a_array") {
    for (const Json& item : list_at(value, "D")) add_item(attr, item);
  } else {
    add_item(attr, value);
  }
  require(attr.integers.empty() || attr.reals.empty(), "an attribute mixes integers and floats");
  return attr;
}

Variable variable_of(const Json& type) {
  if (text_at(type, "#") != "0.t_dtensor")
    return {.kind = text_at(type, "#") == "1.t_dtensor_array" ? Kind::tensor_array : Kind::raw};
  const Json& data = type.at("D");
  const std::string& element = text_at(data.at(0), "#");
  Variable variable{.element = element_called(element.substr(element.find('_') + 1), &ElementType::short_name)};
  for (const Json& size : data.at(1)) variable.dims.push_back(integer_of(size));
  return variable;
}

class PirReader {
 public:
  Description read(const Json& file) && {
    require(file.contains("base_code") && file["base_code"].value("magic", "") == "pir", "it is not a Paddle program");
    const int64_t version = integer_of(file["base_code"].at("version"));
    require(version <= newest_version, "it has format version {}, and this lodc reads up to {}", version,
            newest_version);
    program_.blocks.emplace_back();
    read_ops(only_block(file.at("program"), 0), 0, 0);
    for (Op& op : fetches_) add(0, std::move(op));
    return std::move(program_);
  }

 private:
  static const Json& only_block(const Json& owner, size_t region) {
    return owner.at("regions").at(region).at("blocks").at(0);
  }

  void add(size_t block, Op op) { program_.blocks[block].ops.push_back(std::move(op)); }
  void copy(size_t block, const Names& from, const Names& to) {
    require(from.size() == to.size(), "a block is given {} values for {}", from.size(), to.size());
    for (size_t k = 0; k < from.size(); ++k) add(block, {"assign", {{"X", {from[k]}}}, {{"Out", {to[k]}}}});
  }

  /// Declares what a value holds: one variable, or several if it is a list.
  Names define(size_t block, const Json& value, const char* id_key, const std::string& stem, bool exact = false) {
    const int64_t id = integer_of(value.at(id_key));
    const Json& type = value.at("TT");
    const bool is_list = text_at(type, "#") == "0.t_vec";
    Names names;
    for (size_t k = 0; k < (is_list ? list_at(type, "D").size() : 1); ++k) {
      names.push_back(exact ? stem : fmt::format("{}.{}{}", stem, id, is_list ? fmt::format(".{}", k) : ""));
      program_.blocks[block].variables[names.back()] = variable_of(is_list ? type["D"][k] : type);
    }
    return values_[id] = names;
  }

  const Names& operand(const Json& reference) {
    const auto found = values_.find(integer_of(reference.at("%")));
    require(found != values_.end(), "the value {} is used before it is made", integer_of(reference.at("%")));
    read_.insert(found->second.begin(), found->second.end());
    return found->second;
  }
  Names operands(const Json& op) {
    Names all;
    for (const Json& each : list_at(op, "I")) std::ranges::copy(operand(each), std::back_inserter(all));
    return all;
  }
  Names results(size_t block, const Json& op, const std::string& stem) {
    Names all;
    for (const Json& each : list_at(op, "O"))
      std::ranges::copy(define(block, each, "%", stem), std::back_inserter(all));
    return all;
  }

  /// Returns what the block yields.
  Names read_ops(const Json& from, size_t block, int depth) {
    require(depth <= deepest_regions, "its blocks are nested deeper than the limit of {}", deepest_regions);
    for (const Json& op : list_at(from, "ops")) {
      const std::string& full_name = text_at(op, "#");
      std::string name = full_name.substr(full_name.find('.') + 1);
      if (name.ends_with('_')) name.pop_back();  // in place
      if (name == "yield") return operands(op);
      if (name == "p") {
        read_parameter(op);
      } else if (name == "if" || name == "while") {
        name == "if" ? read_branch(op, block, depth) : read_loop(op, block, depth);
      } else if (!full_name.starts_with("0.") || !regroup(op, name)) {
        read_op(op, name, block);
      }
    }
    return {};
  }

  void read_parameter(const Json& op) {
    const std::string name = op.at("A").at(3).get<std::string>();
    define(0, op.at("O"), "%", name, true);
    Variable& variable = program_.blocks[0].variables[name];
    variable.persistable = !name.ends_with("__non_persistable");  // an RNN's dropout state, which is not saved
    variable.frozen = list_at(op, "OA").size() == 3 && integer_of(op["OA"][2]) == 0;
  }

  /// Lists are put together and taken apart as the program is read.
  bool regroup(const Json& op, const std::string& name) {
    const Names items = operands(op);
    const Json::array_t& made = list_at(op, "O");
    const auto id = [&](size_t k) { return integer_of(made.at(k).at("%")); };
    if (name == "combine") {
      require(items.size() == list_at(op, "I").size() || items.size() <= 1, "a list cannot hold lists");
      values_[id(0)] = items;
    } else if (name == "split") {
      for (size_t k = 0; k < made.size(); ++k) values_[id(k)] = {items.at(k)};
    } else if (name == "slice") {
      values_[id(0)] = {items.at(integer_of(op.at("A").at(0).at("AT").at("D")))};
    }
    return name == "combine" || name == "split" || name == "slice";
  }

  size_t open_block(size_t parent, Op op) {
    op.attrs["sub_block"] = {AttrType::one_block, {static_cast<int64_t>(program_.blocks.size())}};
    add(parent, std::move(op));
    program_.blocks.push_back({static_cast<int32_t>(parent)});
    return program_.blocks.size() - 1;
  }

  void read_branch(const Json& op, size_t block, int depth) {
    const std::array<Names, 2> conditions{operands(op), {fmt::format("else.{}", program_.blocks.size())}};
    const Names out = results(block, op, "if");
    program_.blocks[block].variables[conditions[1][0]] = {.dims = {1}};
    add(block, {"logical_not", {{"X", conditions[0]}}, {{"Out", conditions[1]}}});
    for (size_t branch = 0; branch < 2; ++branch) {
      if (op.at("regions").at(branch).at("blocks").empty()) continue;
      const size_t inner = open_block(block, {"conditional_block",
                                              {{"Cond", conditions.at(branch)}},
                                              {},
                                              {{"is_scalar_condition", {AttrType::one_bool, {1}}}}});
      copy(inner, read_ops(only_block(op, branch), inner, depth + 1), out);
    }
  }

  void read_loop(const Json& op, size_t block, int depth) {
    const Names initial = operands(op);
    const Names out = results(block, op, "while");
    Names carried = out;
    carried.insert(carried.begin(), fmt::format("again.{}", program_.blocks.size()));
    program_.blocks[block].variables[carried.front()] = {.dims = {1}};
    copy(block, initial, carried);
    const size_t inner = open_block(block, {"while", {{"Condition", {carried.front()}}}});
    Names arguments;
    for (const Json& each : list_at(only_block(op, 0), "args"))
      std::ranges::copy(define(inner, each, "#", "argument"), std::back_inserter(arguments));
    copy(inner, out, arguments);
    copy(inner, read_ops(only_block(op, 0), inner, depth + 1), carried);

    // What the body sets without reading it may start as a placeholder of another type.
    std::vector<Op>& ops = program_.blocks[inner].ops;
    const auto body = ops.begin() + std::ssize(arguments);
    const auto is_unread = [&](const Op& each) { return !read_.contains(each.outputs.at("Out").front()); };
    ops.erase(std::remove_if(ops.begin(), body, is_unread), body);
  }

  void read_op(const Json& from, const std::string& name, size_t block) {
    const auto found = older_forms().find(name);
    const OlderForm form = found == older_forms().end() ? OlderForm{name, {}, {}, {}} : found->second;
    Op op{form.type};
    for (const Json& attribute : list_at(from, "A")) {
      const std::string& key = text_at(attribute, "N");
      op.attrs[form.renamed.contains(key) ? form.renamed.at(key) : key] = attr_of(attribute.at("AT"));
    }
    if (read_special(from, name, block, op)) return;
    if (found == older_forms().end()) return read_other(from, block, std::move(op));

    const Json::array_t& given = list_at(from, "I");
    for (size_t k = 0; k < given.size(); ++k) {
      const Names& names = operand(given[k]);
      if (names.empty()) continue;
      const std::string slot = k < form.operands.size() ? form.operands[k] : fmt::format("operand {}", k);
      slot.starts_with('@') ? void(op.attrs[slot.substr(1)] = {.type = AttrType::vars, .texts = names})
                            : void(op.inputs[slot] = names);
    }
    const Json::array_t& made = list_at(from, "O");
    for (size_t k = 0; k < made.size(); ++k) {
      const Names names = define(block, made[k], "%", name);
      if (!names.empty()) op.outputs[k < form.results.size() ? form.results[k] : fmt::format("result {}", k)] = names;
    }
    if (name == "batch_norm") {  // it changes its statistics in place
      for (const std::string slot : {"Mean", "Variance"}) {
        if (op.inputs.contains(slot)) op.outputs[slot + "Out"] = op.inputs[slot];
      }
    }
    add(block, std::move(op));
  }

  /// An op that is not in the table. A user's has its operands and results in the order of its schema.
  void read_other(const Json& from, size_t block, Op op) {
    const OpSchema* schema = text_at(from, "#").starts_with("3.") ? OpRegistry::global().find(op.type) : nullptr;
    const auto slot = [&](const auto& slots, size_t k) {
      return k < slots.size() ? slots[k].name : fmt::format("number {}", k);
    };
    for (size_t k = 0; k < list_at(from, "O").size(); ++k) {
      const Names names = define(block, from["O"][k], "%", op.type);
      if (schema != nullptr && !names.empty()) op.outputs[slot(schema->outputs(), k)] = names;
    }
    for (size_t k = 0; schema != nullptr && k < list_at(from, "I").size(); ++k) {
      if (!operand(from["I"][k]).empty()) op.inputs[slot(schema->inputs(), k)] = operand(from["I"][k]);
    }
    // An older op of the same name may be another thing.
    if (text_at(from, "#").starts_with("1.")) op.type = "pd_op." + op.type;
    add(block, std::move(op));
  }

  bool read_special(const Json& from, const std::string& name, size_t block, Op& op) {
    const auto label = [&] { return op.attrs.at("name").texts.at(0); };
    if (name == "data" || name == "feed") {
      const Attr column{AttrType::one_int, {feeds_++}};
      add(block, {"feed", {}, {{"Out", define(block, from.at("O").at(0), "%", label(), true)}}, {{"col", column}}});
    } else if (name == "fetch") {
      const Names held = results(block, from, name);
      require(held.size() == 1, "a fetch must have one result");
      copy(block, operands(from), held);
      fetches_.push_back({"assign", {{"X", held}}, {{"Out", {label()}}}});
      fetches_.push_back({"fetch", {{"X", {label()}}}, {}, {{"col", op.attrs.at("col")}}});
    } else if (name == "full_int_array") {
      const Attr shape{AttrType::ints, {std::ssize(op.attrs.at("value").integers)}};
      add(block, {"assign_value",
                  {},
                  {{"Out", results(block, from, name)}},
                  {{"shape", shape}, {"values", op.attrs.at("value")}, {"dtype", op.attrs.at("dtype")}}});
    } else if (name == "shape64") {
      add(block, {"shape",
                  {{"Input", operands(from)}},
                  {{"Out", results(block, from, name)}},
                  {{"dtype", {AttrType::one_int, {element_number(i64)}}}}});
    } else if (name == "array_write") {
      const Names in = operands(from);
      const Names out = results(block, from, name);
      copy(block, {in.at(0)}, out);
      add(block, {"write_to_array", {{"X", {in.at(1)}}, {"I", {in.at(2)}}}, {{"Out", out}}});
      copy(block, out, {in.at(0)});  // in place
    } else {
      return false;
    }
    return true;
  }

  Description program_{.version = 3'000'000, .has_rank_zero = true};
  /// The variables of each value. 0 is no value.
  std::unordered_map<int64_t, Names> values_{{0, {}}};
  std::unordered_set<std::string> read_;
  int64_t feeds_ = 0;
  /// These come last, since an output may have the name of a feed that other ops still read.
  std::vector<Op> fetches_;
};

}  // namespace

Description parse_pir(std::string_view text) {
  try {
    return translating_json_errors([&] { return PirReader().read(parse_json_object(text, {.depth = 256})); });
  } catch (const std::out_of_range&) {
    fail("it is damaged: an op lacks an operand, a result or an attribute that it needs");
  }
}

}  // namespace lodc::paddle
