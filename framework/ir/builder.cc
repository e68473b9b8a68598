#include "lodc/framework/ir/builder.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "lodc/framework/base/names.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/framework/schema/op_registry.h"

namespace lodc {
namespace {

/// The line to blame: the caller's, unless a layer further out has claimed it.
Location blame(const Program& program, Location where) {
  return program.cursor.provenance ? program.cursor.provenance->where : where;
}

Program& program_of(const Arg& arg) {
  return with_place(arg.where, [&]() -> Program& { return arg.program(); });
}

void check_feed_levels(const Type& type) {
  Dim items = type.lod.empty() ? 0 : type.dim(0);
  for (auto level = type.lod.rbegin(); level != type.lod.rend(); ++level) {
    require(*level == Level::fed(level->name(), items), "the level {} cannot group the {} items of the feed {}", *level,
            items, type);
    items = level->groups();
  }
}

}  // namespace

OpResult::OpResult(Program& program, const OpDesc& op)
    : Var(program, op.outputs.front().front()), schema_(op.schema), outputs_(op.outputs) {}

std::vector<Var> OpResult::list(std::string_view slot) const {
  return vars_of(program(), outputs_[schema_->output_index(slot)]);
}

Var OpResult::operator[](std::string_view slot) const {
  const std::vector<Var> results = list(slot);
  require(results.size() == 1, "{} of {} has {} results, not one", slot, schema_->type(), results.size());
  return results.front();
}

Var Builder::data(const std::string& name, DType dtype, const Shape& row_shape, int lod_level, Location where) const {
  const LoD lod = with_place(where, [&] { return fed_lod(name, lod_level, Dim::symbol(name + ".rows")); });
  return data(name, dtype, row_shape, lod, where);
}

Var Builder::data(const std::string& name, DType dtype, const Shape& row_shape, const LoD& lod, Location where) const {
  Type type{dtype, row_shape, lod};
  type.shape.insert(type.shape.begin(), lod.empty() ? Dim::symbol(name + ".rows") : lod.back().items());
  return feed(name, type, where);
}

Var Builder::feed(const std::string& name, const Type& type, Location where) const {
  return with_place(blame(*program_, where), [&] {
    check_feed_levels(type);
    return Var(*program_, program_->declare({name, type, VarKind::feed}));
  });
}

Var Builder::persistent(VarDesc desc, Location where) const {
  return with_place(blame(*program_, where), [&] {
    if (const auto existing = program_->find(desc.name + "#0")) {
      const VarDesc& other = program_->var(*existing);
      require(other.kind == desc.kind, "there is already a variable {} of another kind", spell(desc.name));
      require(other.type == desc.type, "{} cannot be shared: it is {}, and is now asked for as {}", spell(desc.name),
              other.type, desc.type);
      return Var(*program_, *existing);
    }
    require(desc.type.lod.empty() && desc.type.numel().is_constant(),
            "{} must have a constant shape and no LoD, not {}", spell(desc.name), desc.type);
    require(std::isfinite(desc.learning_rate), "{} has the learning rate {}", spell(desc.name), desc.learning_rate);
    check_limits(desc.type);
    if (desc.initializer) initializer_op(desc);
    return Var(*program_, program_->declare(std::move(desc)));
  });
}

Var Builder::parameter(const Type& type, const ParamAttr& attr, Location where) const {
  std::string name = attr.name;
  while (name.empty() || (attr.name.empty() && program_->find(name))) name = program_->unique_name("param");
  return persistent({.name = name,
                     .type = type,
                     .kind = VarKind::parameter,
                     .initializer = attr.initializer,
                     .trainable = attr.trainable && is_float(type.dtype),
                     .learning_rate = attr.learning_rate},
                    where);
}

Var Builder::state(const std::string& name, const Type& type, const std::optional<Initializer>& initializer,
                   Location where) const {
  return persistent({.name = name, .type = type, .kind = VarKind::state, .initializer = initializer}, where);
}

Var Builder::var(std::string_view name) const { return {*program_, program_->lookup(name)}; }

Var Builder::output(const Var& var, const std::string& name) const {
  const VarId id = reach(var, BlockId::root);
  if (!name.empty() && var.desc().kind == VarKind::result && !program_->find(name)) program_->rename(id, name);
  const std::string exposed = name.empty() ? var.name() : name;
  for (const Output& output : program_->outputs) {
    require(output.name != exposed || output.var == id, "there is already an output {}", spell(exposed));
    if (output.name == exposed) return var;
  }
  program_->outputs.push_back({exposed, id});
  return var;
}

/// `var` as `block` sees it. A variable of a block further out becomes an argument of each block on the way in.
VarId Builder::reach(const Var& var, BlockId block_id) const {
  require(&var.program() == program_, "{} belongs to another Program", spell(var.desc().name));
  if (var.desc().block == block_id) return var.id();
  require(block_id != BlockId::root, "{} belongs to a sub-block that has ended", spell(var.desc().name));
  Block& inner = program_->block(block_id);
  const VarId outer = reach(var, inner.parent);
  const auto known = std::find(inner.captures.begin(), inner.captures.end(), outer);
  if (known != inner.captures.end()) return *(inner.arguments.end() - (inner.captures.end() - known));
  std::string name = var.desc().name;
  while (program_->find(name, block_id)) name += "_";
  inner.captures.push_back(outer);
  return program_->declare({.name = name, .type = var.type(), .kind = VarKind::argument, .block = block_id});
}

OpResult Builder::append_op(std::string_view type, const Inputs& inputs, const Attributes& attributes,
                            const OutputNames& outputs, Location where) const {
  const Provenance provenance = program_->cursor.provenance.value_or(Provenance{where});
  const OpSchema& schema =
      with_place(provenance.where, [&]() -> const OpSchema& { return OpRegistry::global().at(type); });
  OpDesc op{.schema = &schema, .inputs = Slots(schema.inputs().size()), .provenance = provenance};
  std::vector<std::vector<std::string>> names(outputs.empty() ? 0 : schema.outputs().size());
  explain_failure(*program_, op, [&] {
    for (const auto& [slot, vars] : inputs) {
      for (const Var& var : vars) {
        if (var || vars.size() > 1) op.inputs[schema.input_index(slot)].push_back(reach(var, program_->cursor.block));
      }
    }
    op.attributes = schema.complete(attributes);
    for (const auto& [slot, slot_names] : outputs) names[schema.output_index(slot)] = slot_names;
  });
  return {*program_, program_->append(std::move(op), names)};
}

OpResult Builder::clone_op(const OpDesc& op, const std::vector<Var>& inputs) const {
  OpDesc copy{.schema = op.schema, .inputs = op.inputs, .attributes = op.attributes, .provenance = op.provenance};
  // A copy made for the backward pass belongs to it.
  if (const auto& pinned = program_->cursor.provenance; pinned && pinned->role > op.provenance.role) {
    copy.provenance = derived_from(op);
    copy.provenance.role = pinned->role;
  }
  size_t next = 0;
  for (auto& slot : copy.inputs) {
    for (VarId& input : slot) input = reach(inputs.at(next++), program_->cursor.block);
  }
  return {*program_, program_->append(std::move(copy))};
}

BuiltBlock Builder::block(const std::vector<Type>& argument_types, const BlockBody& body) const {
  const BlockId outer = program_->cursor.block;
  const BlockId id = program_->add_block(outer);
  program_->cursor.block = id;
  try {
    std::vector<Var> arguments;
    for (const Type& type : argument_types) {
      const std::string name = fmt::format("arg{}", arguments.size());
      arguments.emplace_back(*program_,
                             program_->declare({.name = name, .type = type, .kind = VarKind::argument, .block = id}));
    }
    for (const Var& result : body(arguments)) program_->block(id).results.push_back(reach(result, id));
  } catch (...) {
    program_->cursor.block = outer;
    throw;
  }
  program_->cursor.block = outer;
  return {id, vars_of(*program_, program_->block(id).captures)};
}

OpResult Builder::import_op(const Program& source, OpDesc op, const std::vector<Var>& inputs) const {
  for (Attribute& attribute : op.attributes) {
    const auto* held = attribute.get_if<BlockId>();
    if (held == nullptr || &source == program_) continue;
    std::vector<Type> types;
    for (const VarId argument : source.block(*held).arguments) types.push_back(source.var(argument).type);
    attribute =
        block(types, [&](const std::vector<Var>& arguments) { return inline_block(source, *held, arguments); }).id;
  }
  return clone_op(op, inputs);
}

std::vector<Var> Builder::inline_block(BlockId id, const std::vector<Var>& arguments, const OpCopier& copier) const {
  return inline_block(*program_, id, arguments, copier);
}

std::vector<Var> Builder::inline_block(const Program& source, BlockId id, const std::vector<Var>& arguments,
                                       const OpCopier& copier) const {
  const Block& body = source.block(id);
  std::unordered_map<VarId, Var> copies;
  const auto bind = [&](const std::vector<VarId>& originals, const std::vector<Var>& vars) {
    for (size_t k = 0; k < originals.size(); ++k) copies[originals[k]] = vars.at(k);
  };
  const auto copies_of = [&](const std::vector<VarId>& originals) {
    std::vector<Var> vars;
    vars.reserve(originals.size());
    for (const VarId original : originals) vars.push_back(copies.at(original));
    return vars;
  };
  bind(body.arguments, arguments);
  for (const OpDesc& op : body.ops) {
    const std::vector<Var> inputs = copies_of(flatten(op.inputs));
    bind(flatten(op.outputs), copier ? copier(op, inputs) : import_op(source, op, inputs).all());
  }
  if (id != BlockId::root) return copies_of(body.results);
  std::vector<VarId> outputs;
  std::ranges::transform(source.outputs, std::back_inserter(outputs), &Output::var);
  return copies_of(outputs);
}

Program extract_block(const Program& program, BlockId id) {
  Program extracted;
  extracted.seed = program.seed;
  extracted.cursor.next_site = program.cursor.next_site;
  std::vector<Var> feeds;
  for (const VarId argument : program.block(id).arguments) {
    feeds.emplace_back(extracted,
                       extracted.declare({program.var(argument).name, program.var(argument).type, VarKind::feed}));
  }
  for (const Var& result : Builder(extracted).inline_block(program, id, feeds)) {
    extracted.outputs.push_back({fmt::format("result{}", extracted.outputs.size()), result.id()});
  }
  return extracted;
}

OpResult append_op(std::string_view type, const Inputs& inputs, const Attributes& attributes, Location where) {
  for (const auto& input : inputs) {
    for (const Var& var : input.items) {
      if (var) return Builder(program_of({var, where})).append_op(type, inputs, attributes, {}, where);
    }
  }
  fail("{}: {} has no input", where, type);
}

ProvenanceScope::ProvenanceScope(Program& program, const Provenance& provenance, bool overrides)
    : program_(program), outer_(program.cursor.provenance) {
  if (overrides || !outer_) program.cursor.provenance = provenance;
}

ProvenanceScope::ProvenanceScope(const Arg& arg) : ProvenanceScope(program_of(arg), {arg.where}) {}

OpDesc initializer_op(const VarDesc& var) {
  require(var.initializer.has_value(), "{} has no initialiser", spell(var.name));
  return with_place("the initialiser of " + spell(var.name), [&] {
    const OpSchema& schema = OpRegistry::global().at(var.initializer->type);
    Attributes attributes = var.initializer->attributes;
    attributes.push_back({"shape", var.type.shape});
    attributes.push_back({"dtype", var.type.dtype});
    // Keyed by name, a parameter's first value does not depend on what else the program holds.
    if (schema.has_site()) attributes.push_back({"site", stable_hash(var.name) >> 3 | uint64_t{1} << 61});
    OpDesc op{.schema = &schema, .inputs = Slots(schema.inputs().size()), .attributes = schema.complete(attributes)};
    const Inference inferred = infer(Program(), op);
    require(inferred.outputs.front().front() == var.type, "it does not give {}", var.type);
    return op;
  });
}

}  // namespace lodc
