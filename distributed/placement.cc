#include "lodc/distributed/placement.h"

#include <set>
#include <unordered_map>
#include <utility>

#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/mentions.h"
#include "lodc/operators/builtin_ops.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc::mpi {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::contains(names, name);
}

/// The type of the op that the user wrote, of which this is a part or the gradient.
const std::string& written_as(const OpDesc& op) {
  return op.provenance.origin.empty() ? op.type() : op.provenance.origin;
}

bool is_builtin(const std::string& type) {
  static const std::set<std::string> types = [] {
    std::set<std::string> all;
    for (const OpFamily& family : builtin_op_families()) {
      for (const OpSchema& schema : family.schemas()) all.insert(schema.type());
    }
    return all;
  }();
  return types.contains(type);
}

template <class... Args>
void require_exact(bool condition, fmt::format_string<Args...> reason, Args&&... args) {
  if (condition) return;
  fail("{}, so several ranks cannot give what one process would", fmt::format(reason, std::forward<Args>(args)...));
}

bool gives_zeros(const OpDesc& op) { return op.type() == "fill_constant" && op.attr<double>("value") == 0; }

bool is_zeros(const Program& program, VarId var) {
  return std::ranges::any_of(program.ops(),
                             [&](const OpDesc& op) { return op.outputs[0][0] == var && gives_zeros(op); });
}

/// Whether the op's result is a sum over ranks if `terms` of its inputs are, and `zeros` more are all zeros.
bool keeps_sum(const OpView& op, size_t terms, size_t zeros, bool first_is_term) {
  const std::string& type = op.op().type();
  if (is_among(type, {"sum", "elementwise_add", "elementwise_sub", "concat"}))
    return terms + zeros == flatten(op.op().inputs).size();
  if (is_among(type, {"elementwise_mul", "matmul"})) return terms == 1;
  if (type == "elementwise_div") return terms == 1 && first_is_term;
  if (type == "scale") return op.attr<double>("bias") == 0;
  if (type == "strided_copy") return op.attr<double>("fill") == 0;
  if (type == "cast") return is_float(op.output("Out").dtype);
  return is_among(type, {"view", "assign", "stop_gradient", "transpose", "split", "reduce_sum", "broadcast_to"});
}

}  // namespace

Placement::Placement(const Program& program, const Options& options) : example_wise_(options.example_wise) {
  for (const VarId feed : program.arguments(VarKind::feed)) {
    const VarDesc& desc = program.var(feed);
    const bool has_examples = desc.type.rank() > 0 && !desc.type.dim(0).is_constant();
    if (has_examples && !std::ranges::contains(options.shared_feeds, desc.name)) add_rows(desc.type);
  }
  require(!extents_.empty(), "no feed has a varying number of rows, so there is no batch to deal out");
  for (const std::string& name : options.shared_feeds) {
    const auto feed = program.find(name + "#0");
    require(!feed || !is_split(program.var(*feed).type), "the feed {} cannot be shared: it has the rows of the batch",
            spell(name));
  }
}

void Placement::add_rows(const Type& type) {
  Mentions mentions;
  mentions.add(Type{type.dtype, {type.dim(0)}, type.lod});
  extents_.merge(mentions.symbols);
}

bool Placement::is_split(Dim dim) const {
  return std::ranges::any_of(dim.symbols(), [&](Dim symbol) { return extents_.contains(symbol); });
}

bool Placement::is_split(const Type& type) const { return batch_axis(type) >= 0; }

int Placement::batch_axis(const Type& type) const {
  const auto found = std::ranges::find_if(type.shape, [&](Dim dim) { return is_split(dim); });
  return found == type.shape.end() ? -1 : static_cast<int>(found - type.shape.begin());
}

bool Placement::reads_batch(const OpView& op) const {
  Mentions mentions;
  mentions.add(op.program(), op.op());
  for (const VarId input : flatten(op.op().inputs)) mentions.add(op.type(input));
  return std::ranges::any_of(mentions.symbols, [&](Dim symbol) { return extents_.contains(symbol); });
}

/// 0 for a size that does not depend on the batch, 1 for one that the ranks' values add up to, and more for any other.
int Placement::degree(Dim dim) const {
  if (!is_split(dim)) return 0;
  if (dim.kind() == Dim::Kind::symbol) return 1;
  const std::span<const Dim> operands = dim.operands();
  if (dim.kind() == Dim::Kind::floor_div && !is_split(operands.back())) return degree(operands.front());
  int total = 0;
  for (const Dim operand : operands) total += degree(operand);
  if (dim.kind() == Dim::Kind::product) return total;
  const auto is_linear = [&](Dim operand) { return degree(operand) == 1; };
  return dim.kind() == Dim::Kind::sum && std::ranges::all_of(operands, is_linear) ? 1 : 2;
}

void Placement::check_shape(const Type& type) const {
  int total = 0;
  for (const Dim dim : type.shape) total += degree(dim);
  const auto is_dealt = [&](Level level) { return degree(level.groups()) == degree(level.items()); };
  require_exact(total <= 1 && std::ranges::all_of(type.lod, is_dealt), "{} does not have a part for each example",
                type);
}

void Placement::add_levels(const OpView& op) {
  for (const NewLevel& made : op.op().new_levels) {
    // A loop counts its rows with a level of one sequence.
    require_exact(degree(made.level.groups()) == 1 || op.op().type() == "while",
                  "it finds a size, such as the longest length, from all the examples at once");
    if (made.level.items() != made.bound) extents_.insert(made.level.items());
  }
}

bool Placement::is_vouched_for(const OpDesc& op) const {
  const std::string& type = written_as(op);
  const bool by_sequence = type.starts_with("sequence_") && !is_among(type, {"sequence_gather", "sequence_spans"});
  return (by_sequence && is_builtin(type)) || std::ranges::contains(example_wise_, type) ||
         std::ranges::contains(example_wise_, op.type());
}

bool Placement::works_along_batch(const OpView& op) const {
  const std::string& type = op.op().type();
  if (!op.op().schema->has_input("X") || !op.has_input("X") || !is_split(op.input("X"))) return false;
  const Type& x = op.input("X");
  const int axis = batch_axis(x);
  const auto is_batch = [&](const char* attribute) { return x.axis(op.attr<int64_t>(attribute)) == axis; };
  if (is_among(type, {"softmax", "log_softmax", "cumsum"})) return is_batch("axis");
  if (type == "split") return is_batch("axis") && !is_among(written_as(op.op()), {"concat", "stack", "tile"});
  if (is_among(type, {"sort_order", "take_columns", "scatter_columns"})) return axis == x.rank() - 1;
  if (is_among(type, {"layer_norm", "layer_norm_grad"})) return x.axis(op.attr<int64_t>("begin_norm_axis")) <= axis;
  if (is_among(type, {"im2col", "convolve", "correlate", "fold_windows"})) return axis > 0;
  if (type == "strided_copy") {
    return op.attr<Shape>("starts")[axis] != 0 || op.attr<std::vector<int64_t>>("steps")[axis] != 1 ||
           op.output("Out").dim(axis) != x.dim(axis);
  }
  if (type != "view" || !is_among(written_as(op.op()), {"view", "reshape", "flatten"})) return false;
  // The examples stay apart if as many runs of them lie in memory, and no row takes in its neighbour.
  const Type& out = op.output("Out");
  const int out_axis = batch_axis(out);
  const auto is_divided = [](Dim dim) { return dim.kind() == Dim::Kind::floor_div; };
  return out_axis < 0 || out.numel(0, out_axis) != x.numel(0, axis) ||
         is_divided(out.dim(out_axis)) != is_divided(x.dim(axis));
}

bool Placement::picks_by_place(const OpView& op) const {
  const std::string& type = op.op().type();
  if (type == "checked_index") return is_split(op.attr<Dim>("limit"));
  if (type == "sequence_spans") return op.has_input("Index");
  if (type == "arange") return written_as(op.op()) == type;
  if (!is_among(written_as(op.op()), {"take_rows", "take_elements", "scatter_rows", "scatter_elements"})) return false;
  if (!op.op().schema->has_input("Index")) return false;
  const Dim height = type.starts_with("take") ? op.input("X").dim(0) : op.output("Out").dim(0);
  return is_split(height) != places_.contains(op.op().input("Index").front());
}

bool Placement::follow_places(const OpView& op) {
  const OpDesc& desc = op.op();
  const std::string& type = desc.type();
  const bool handles = is_among(type, {"view", "assign", "take_rows", "less_than", "greater_equal"});
  bool gives = is_among(type, {"sequence_owners", "sequence_edges", "sequence_mirror", "sequence_windows",
                               "sequence_slots", "sequence_repeats", "sequence_spans", "sequence_joined_places",
                               "sequence_top_rows", "segment_argmax", "grid_cells", "group_by_index", "beam_select"}) ||
               (type == "checked_index" && op.attr<Dim>("step") != 0);
  bool reads = false;
  for (size_t slot = 0; slot < desc.inputs.size(); ++slot) {
    for (const VarId input : desc.inputs[slot]) {
      if (!places_.contains(input) || is_among(desc.schema->inputs()[slot].name, {"Index", "Source"})) continue;
      gives = true;
      reads = reads || (!handles && places_.at(input) != written_as(desc));
    }
  }
  for (const VarId result : flatten(desc.outputs)) {
    if (gives && is_integer(op.type(result).dtype)) places_[result] = written_as(desc);
  }
  return reads;
}

void Placement::check_example_wise(const OpView& op) {
  const OpDesc& desc = op.op();
  const bool reads_places = follow_places(op);
  if (is_vouched_for(desc)) return;
  require(is_builtin(desc.type()),
          "lodc cannot tell whether it keeps the examples of a batch apart; if it does, list {} in `example_wise`",
          written_as(desc));
  for (const Slots* slots : {&desc.inputs, &desc.outputs}) {
    for (const VarId var : flatten(*slots)) check_shape(op.type(var));
  }
  require_exact(!works_along_batch(op), "it works along the batch, from one example to the next");
  require_exact(!reads_places && !picks_by_place(op), "it goes by places in the batch, which differ from rank to rank");
}

bool Placement::sums_examples(const OpView& op, const std::string& slot) const {
  const OpDesc& desc = op.op();
  if (desc.type() == "scatter_rows") return !op.has_input("Base");
  if (desc.type() == "split") return desc.provenance.role == Role::backward && is_vouched_for(desc);
  if (desc.type() == "accuracy") return slot != "Accuracy";
  if (desc.type() == "chunk_eval") return slot.starts_with("Num");
  // The gradient of what every example reads is the sum of theirs.
  const bool is_gradient =
      !desc.schema->docs().gradient_of.empty() || (!is_builtin(desc.type()) && desc.provenance.role == Role::backward);
  return is_gradient || is_among(desc.type(), {"reduce_sum", "matmul", "correlate", "layer_norm_grad",
                                               "scatter_elements", "auc_counts", "edit_distance"});
}

std::vector<VarId> Placement::terms_of(const OpView& op, const std::function<bool(VarId)>& used) {
  add_levels(op);
  if (op.op().schema->has_bodies()) return terms_of_blocks(op);
  check_example_wise(op);
  std::vector<VarId> terms;
  for (size_t slot = 0; slot < op.op().outputs.size(); ++slot) {
    const std::string& name = op.op().schema->outputs()[slot].name;
    for (const VarId result : op.op().outputs[slot]) {
      if (is_split(op.type(result)) || !used(result)) continue;
      require_exact(sums_examples(op, name),
                    "its result {} depends on the whole batch, and is no sum over the examples", name);
      terms.push_back(result);
    }
  }
  return terms;
}

std::vector<Placement::Part> Placement::results_of_block(const OpView& op, const char* attribute,
                                                         const std::vector<Type>& given) {
  const std::vector<Type> arguments = op.types(op.block(attribute).arguments);
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (arguments[k] != given.at(k) && is_split(given[k].dim(0))) add_rows(arguments[k]);
  }
  Program body = extract_block(op.program(), op.attr<BlockId>(attribute));
  expand_composites(body);
  remove_dead_code(body);

  auto outer_places = std::exchange(places_, {});
  std::unordered_map<VarId, Part> parts;
  for (const OpDesc& inner : body.ops()) {
    const OpView view(body, inner);
    const std::vector<VarId> inputs = flatten(inner.inputs);
    const auto count = [&](Part part) -> size_t {
      return std::ranges::count(inputs, part, [&](VarId input) { return parts[input]; });
    };
    with_place(title(inner), [&] {
      if (count(Part::term) > 0) {
        require_exact(!reads_batch(view) &&
                          keeps_sum(view, count(Part::term), count(Part::zeros), parts[inputs.front()] == Part::term),
                      "it needs a sum over the batch, but ranks cannot talk inside a sub-block");
        for (const VarId result : flatten(inner.outputs)) parts[result] = Part::term;
      } else if (reads_batch(view)) {
        for (const VarId term : terms_of(view, [](VarId) { return true; })) parts[term] = Part::term;
      } else if (gives_zeros(inner) || (is_among(inner.type(), {"view", "assign"}) && count(Part::zeros) > 0)) {
        parts[inner.outputs[0][0]] = Part::zeros;
      }
    });
  }
  places_ = std::move(outer_places);

  std::vector<Part> results;
  results.reserve(body.outputs.size());
  for (const Output& output : body.outputs) results.push_back(parts[output.var]);
  return results;
}

std::vector<VarId> Placement::terms_of_blocks(const OpView& op) {
  const OpDesc& desc = op.op();
  const std::vector<VarId> results = flatten(desc.outputs);
  std::vector<VarId> terms;
  if (desc.type() == "scan") {
    const std::vector<Part> parts = results_of_block(op, "body", op.types(flatten(desc.inputs)));
    for (size_t k = 0; k < results.size(); ++k) {
      if (is_split(op.type(results[k]))) continue;
      require_exact(parts[k] != Part::all,
                    "it adds up a value for each step, and ranks take different numbers of them");
      terms.push_back(results[k]);
    }
  } else if (desc.type() == "cond") {
    const std::vector<Part> first = results_of_block(op, "if_true", op.inputs("X"));
    const std::vector<Part> second = results_of_block(op, "if_false", op.inputs("X"));
    for (size_t k = 0; k < results.size(); ++k) {
      if (first[k] != Part::term && second[k] != Part::term) continue;
      require_exact(first[k] != Part::all && second[k] != Part::all, "only one of its branches sums over the batch");
      terms.push_back(results[k]);
    }
  } else {
    require_exact(is_among(desc.type(), {"while", "while_grad"}), "lodc cannot tell how it runs its sub-blocks");
    std::vector<Type> given = op.inputs("Init");
    const size_t carried = given.size();
    std::ranges::copy(op.inputs("Whole"), std::back_inserter(given));
    require_exact(!std::ranges::contains(results_of_block(op, "body", given), Part::term),
                  "it carries a sum over the batch, but ranks cannot talk inside a sub-block");
    for (size_t k = 0; k < carried; ++k) {
      require_exact(is_split(given[k]) == is_split(op.type(op.block("body").results[k + 1])),
                    "carried value {} has the rows of the batch in some passes only", k);
      if (desc.type() == "while" || is_split(given[k]) || !is_float(given[k].dtype)) continue;
      require_exact(is_zeros(op.program(), desc.input("OutGrad")[k]),
                    "the loss reads both rows of the batch and a shared value from one loop");
      terms.push_back(desc.output("InitGrad")[k]);
    }
    if (desc.type() == "while_grad") std::ranges::copy(desc.output("WholeGrad"), std::back_inserter(terms));
    std::erase_if(terms, [&](VarId term) { return is_split(op.type(term)); });
  }
  return terms;
}

}  // namespace lodc::mpi
