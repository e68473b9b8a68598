#include "lodc/formats/paddle/import/translator.h"

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/framework/base/names.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

constexpr int deepest_blocks = 16;

/// Fails unless the blocks form a shallow tree.
void check_nesting(const Description& source) {
  std::vector<int> depths(source.blocks.size(), -1);
  std::vector<size_t> open{0};
  for (depths[0] = 0; !open.empty();) {
    const size_t block = open.back();
    open.pop_back();
    require(depths[block] <= deepest_blocks, "its blocks are nested deeper than the limit of {}", deepest_blocks);
    for (const Op& op : source.blocks[block].ops) {
      const std::optional<size_t> inner = sub_block_of(op);
      if (!inner) continue;
      require(*inner < depths.size() && depths[*inner] < 0, "{} names the block {}, which is missing or in use",
              spell(op.type), static_cast<int64_t>(*inner));
      depths[*inner] = depths[block] + 1;
      open.push_back(*inner);
    }
  }
}

void gather_usage(const Description& source, size_t block, std::vector<Usage>& usages) {
  Usage usage;
  NameSet defined;
  const auto read = [&](const std::string& name) {
    if (!defined.contains(name)) usage.incoming.insert(name);
  };
  for (const Op& op : source.blocks[block].ops) {
    for (const std::string& name : read_by(op)) {
      read(name);
      ++usage.reads[name];
    }
    if (const std::optional<size_t> inner = sub_block_of(op)) {
      gather_usage(source, *inner, usages);
      std::ranges::for_each(usages[*inner].incoming, read);
      usage.written.insert(usages[*inner].written.begin(), usages[*inner].written.end());
      for (const auto& [name, count] : usages[*inner].reads) usage.reads[name] += count;
      if (op.type != "recurrent") continue;  // the others may write nothing
    }
    for (const auto& [slot, names] : op.outputs) {
      for (const std::string& name : names) {
        if (op.type == "write_to_array") read(name);  // its other entries stay
        defined.insert(name);
        usage.written.insert(name);
      }
    }
  }
  if (block > 0)
    std::erase_if(usage.written, [&](const auto& name) { return source.blocks[block].variables.contains(name); });
  usages[block] = std::move(usage);
}

std::vector<Usage> usages_of(const Description& source) {
  check_nesting(source);
  std::vector<Usage> usages(source.blocks.size());
  gather_usage(source, 0, usages);
  return usages;
}

/// The variables of the ops `feed` or `fetch`, by column.
Names by_column(const Block& block, std::string_view type) {
  std::multimap<int64_t, std::string> columns;
  for (const Op& op : block.ops) {
    if (op.type != type) continue;
    const Names& names = type == "feed" ? names_in(op.outputs, "Out") : names_in(op.inputs, "X");
    const auto column = op.attrs.find("col");
    require(names.size() == 1 && column != op.attrs.end() && column->second.integers.size() == 1,
            "a {} op must have one variable and a column", type);
    columns.emplace(column->second.integers[0], names[0]);
  }
  Names names;
  for (const auto& column : columns) names.push_back(column.second);
  return names;
}

Type feed_type(const std::string& name, const Variable& variable, const Dims* pinned) {
  require(variable.kind == Kind::tensor, "it is not a tensor");
  Type type{stored_element(variable.element).dtype};
  for (const int64_t dim : variable.dims) {
    const size_t axis = type.shape.size();
    // A LoD groups any number of rows, whatever is declared.
    const bool open = dim < 0 || (axis == 0 && variable.lod_level > 0);
    type.shape.push_back(!open ? Dim(dim)
                               : Dim::symbol(axis == 0 ? name + ".rows" : fmt::format("{}.dim{}", name, axis)));
  }
  if (pinned != nullptr) {
    // Paddle's predictor does not hold a feed to its declared sizes, and models are used at others.
    require(pinned->size() == type.shape.size(), "it has rank {}, and cannot have the shape {}", type.rank(), *pinned);
    type.shape.assign(pinned->begin(), pinned->end());
  }
  require(variable.lod_level == 0 || type.rank() > 0, "it has a LoD but no rows");
  if (variable.lod_level != 0) type.lod = fed_lod(name, variable.lod_level, type.dim(0));
  return type;
}

/// Running statistics, which no optimiser may change.
NameSet statistics_of(const Description& source) {
  NameSet statistics;
  for (const Block& block : source.blocks) {
    for (const Op& op : block.ops) {
      for (const char* slot : {"Mean", "Variance"})
        statistics.insert(names_in(op.inputs, slot).begin(), names_in(op.inputs, slot).end());
    }
  }
  return statistics;
}

const Variable* persistable_tensor(const Description& source, const std::string& name) {
  for (const Block& block : source.blocks) {
    const auto found = block.variables.find(name);
    if (found != block.variables.end())
      return found->second.persistable && found->second.kind == Kind::tensor ? &found->second : nullptr;
  }
  return nullptr;
}

}  // namespace

std::optional<size_t> sub_block_of(const Op& op) {
  const auto found = op.attrs.find("sub_block");
  if (found == op.attrs.end() || found->second.integers.size() != 1) return std::nullopt;
  return static_cast<size_t>(found->second.integers[0]);
}

Names read_by(const Op& op) {
  Names names;
  for (const auto& [slot, variables] : op.inputs) {
    const bool only_lists = (op.type == "while" && slot == "X") || (op.type == "conditional_block" && slot == "Input");
    if (!only_lists) names.insert(names.end(), variables.begin(), variables.end());
  }
  for (const auto& [name, attr] : op.attrs) {
    if (attr.names_variables()) names.insert(names.end(), attr.texts.begin(), attr.texts.end());
  }
  return names;
}

NameSet parameters_read(const Description& source) {
  NameSet names = usages_of(source).front().incoming;
  std::erase_if(names, [&](const std::string& name) { return persistable_tensor(source, name) == nullptr; });
  return names;
}

void refuse_unsupported_ops(const Description& source) {
  std::map<std::string, int> missing;
  for (const Block& block : source.blocks) {
    for (const Op& op : block.ops) {
      if (op.type != "feed" && op.type != "fetch" && !find_rule(op.type)) ++missing[op.type];
    }
  }
  Names listed;
  for (const auto& [type, count] : missing)
    listed.push_back(count == 1 ? spell(type) : fmt::format("{} ({} times)", spell(type), count));
  const bool trains = std::ranges::any_of(missing, [](const auto& each) { return each.first.ends_with("_grad"); });
  require(missing.empty(), "it uses ops that lodc does not have: {}. {}", fmt::join(listed, ", "),
          trains ? "Save it with save_inference_model; lodc makes its own gradients"
                 : "An op that you register under such a name will be used");
}

Translator::Translator(const Description& source, std::string file)
    : source_(source), file_(std::move(file)), usages_(usages_of(source)), ops_before_{0}, frames_{{0, {}}} {
  for (const Block& block : source.blocks) ops_before_.push_back(ops_before_.back() + block.ops.size());
  // A loop's body is translated again until its types settle, and so is each loop inside it.
  ops_left_ = 10'000 + 20 * static_cast<int64_t>(ops_before_.back());
}

Model Translator::run(const LoadOptions& options, const TensorMap& parameters) && {
  with_place(file_, [&] {
    declare_feeds(options);
    declare_parameters(parameters);
  });
  for (size_t place = 0; place < source_.blocks[0].ops.size(); ++place) translate_op(0, place);
  with_place(file_, [&] {
    for (const std::string& name : by_column(source_.blocks[0], "fetch")) builder().output(tensor(name), name);
  });
  return std::move(model_);
}

void Translator::declare_feeds(const LoadOptions& options) {
  Names feeds = by_column(source_.blocks[0], "feed");
  // A program that was not saved for inference has no feed ops.
  for (const std::string& name : feeds.empty() ? usage(0).incoming : NameSet()) {
    const Variable* variable = declared(name);
    if (variable != nullptr && variable->kind == Kind::tensor && !variable->persistable &&
        !usage(0).written.contains(name))
      feeds.push_back(name);
  }
  for (const auto& pinned : options.shapes) {
    require(std::ranges::contains(feeds, pinned.first), "{} is not a feed{}", spell(pinned.first),
            suggestion(pinned.first, feeds));
  }
  for (const std::string& name : feeds) {
    with_place("the feed " + spell(name), [&] {
      require(declared(name) != nullptr, "it is not declared");
      const auto pinned = options.shapes.find(name);
      const Type type = feed_type(name, *declared(name), pinned == options.shapes.end() ? nullptr : &pinned->second);
      const ProvenanceScope scope(model_.program, {Location::in_file(file_, 0)});
      frames_[0].values[name] = builder().feed(name, type);
    });
  }
}

void Translator::declare_parameters(const TensorMap& parameters) {
  const NameSet statistics = statistics_of(source_);
  const ProvenanceScope scope(model_.program, {Location::in_file(file_, 0)});
  for (const std::string& name : usage(0).incoming) {
    const Variable* variable = persistable_tensor(source_, name);
    if (variable == nullptr || find(name) != nullptr) continue;
    with_place("the parameter " + spell(name), [&] {
      const auto given = parameters.find(name);
      const Dims dims = given == parameters.end() ? Dims(variable->dims) : given->second.dims();
      const Type type{stored_element(variable->element).dtype, Shape(dims.begin(), dims.end())};
      const bool trainable = !variable->frozen && !statistics.contains(name);
      frames_[0].values[name] = builder().parameter(type, {.name = name, .trainable = trainable});
      if (given != parameters.end()) model_.scope.set(name, given->second.converted(type.dtype));
    });
  }
}

void Translator::translate_op(size_t block, size_t place) {
  const Op& op = source_.blocks[block].ops[place];
  if (block == 0 && (op.type == "feed" || op.type == "fetch")) return;
  const Location where = Location::in_file(file_, static_cast<int>(ops_before_[block] + place + 1));
  try {
    require(--ops_left_ >= 0, "the types of the loops around it do not settle");
    const ProvenanceScope scope(model_.program, {where}, true);
    const Rule rule = find_rule(op.type);
    require(rule != nullptr, "it cannot be inside a block");
    Call call(*this, op);
    rule(call);
    call.finish();
  } catch (const Error& error) {
    // The builder's errors, and those from inside a block, already have their place.
    if (std::string_view(error.what()).starts_with(file_ + ":")) throw;
    fail("{}: {}: {}", where, op.type, error.what());
  }
}

Values Translator::run_block(size_t block, Values given, const std::function<bool(const Op&)>& wanted) {
  frames_.push_back({block, std::move(given)});
  const auto pop = [&] {
    Values values = std::move(frames_.back().values);
    frames_.pop_back();
    return values;
  };
  try {
    const std::vector<Op>& ops = source_.blocks[block].ops;
    for (size_t place = 0; place < ops.size(); ++place) {
      if (!wanted || wanted(ops[place])) translate_op(block, place);
    }
  } catch (const Error&) {
    pop();
    throw;
  }
  return pop();
}

const KnownValues& Translator::known() {
  const Program& program = model_.program;
  std::vector<BlockId> open{program.cursor.block};
  while (open.back() != BlockId::root) open.push_back(program.block(open.back()).parent);
  for (auto block = open.rbegin(); block != open.rend(); ++block)
    known_.learn(program, *block, std::exchange(learnt_[*block], program.block(*block).ops.size()));
  return known_;
}

const Value* Translator::find(const std::string& name) const {
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame) {
    if (const auto found = frame->values.find(name); found != frame->values.end()) return &found->second;
  }
  return nullptr;
}

const Value& Translator::value(const std::string& name) const {
  const Value* found = find(name);
  if (found == nullptr) {
    static const Value empty = Array();
    const Variable* variable = declared(name);
    require(variable != nullptr && variable->kind == Kind::tensor_array, "{} is read before it has a value",
            spell(name));
    return empty;
  }
  if (const auto* dropped = std::get_if<Dropped>(found)) fail("{} is read, but {}", spell(name), dropped->why);
  return *found;
}

Var Translator::tensor(const std::string& name) const {
  const Var* var = std::get_if<Var>(&value(name));
  require(var != nullptr, "{} must be a tensor, not an array or a rank table", spell(name));
  return *var;
}

void Translator::bind(const std::string& name, Value value) {
  if (Var* var = std::get_if<Var>(&value)) {
    const VarDesc& desc = var->desc();
    const bool is_new = desc.kind == VarKind::result && desc.block == model_.program.cursor.block;
    const Value* old = find(name);
    const bool unchanged = old != nullptr && std::holds_alternative<Var>(*old) && std::get<Var>(*old).id() == var->id();
    if (!unchanged) {
      if (!is_new || named_.contains(var->id())) *var = assign(*var);
      named_.insert(var->named(name).id());
    }
  }
  frames_.back().values[name] = std::move(value);
}

bool Translator::writes(const Op& op, const std::string& name) const {
  const auto has_name = [&](const auto& slot) { return std::ranges::contains(slot.second, name); };
  const std::optional<size_t> inner = sub_block_of(op);
  return inner && op.type != "recurrent" ? usage(*inner).written.contains(name)
                                         : std::ranges::any_of(op.outputs, has_name);
}

const Variable* Translator::declared(const std::string& name) const {
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame) {
    const auto& variables = source_.blocks[frame->block].variables;
    if (const auto found = variables.find(name); found != variables.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace lodc::paddle
