#include "lodc/framework/ir/program.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "lodc/framework/base/names.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/framework/schema/op_schema.h"

namespace lodc {
namespace {

struct VersionedName {
  std::string base;
  std::optional<int> version;
};

VersionedName split_version(std::string_view name) {
  const size_t mark = name.rfind('#');
  if (mark != std::string_view::npos) {
    int version = 0;
    const auto [end, status] = std::from_chars(name.data() + mark + 1, name.data() + name.size(), version);
    if (status == std::errc() && end == name.data() + name.size() && version >= 0) {
      return {std::string(name.substr(0, mark)), version};
    }
  }
  return {std::string(name), std::nullopt};
}

void check_output_names(const OpDesc& op, const Inference& inferred,
                        const std::vector<std::vector<std::string>>& names) {
  for (size_t slot = 0; slot < names.size(); ++slot) {
    const size_t count = inferred.outputs[slot].size();
    require(names[slot].empty() || names[slot].size() == count, "{} has {} results, but {} names are given",
            op.schema->outputs()[slot].name, count, names[slot].size());
  }
}

}  // namespace

const Block& Program::block(BlockId id) const {
  require(static_cast<size_t>(id) < blocks_.size(), "the program has no block {}", static_cast<int>(id));
  return blocks_[static_cast<size_t>(id)];
}

Block& Program::block(BlockId id) { return const_cast<Block&>(std::as_const(*this).block(id)); }

std::optional<VarId> Program::find(std::string_view name, BlockId block_id) const {
  const auto [base, version] = split_version(name);
  const auto entry = block(block_id).names.find(base);
  if (entry == block(block_id).names.end()) return std::nullopt;
  const std::vector<VarId>& versions = entry->second;
  if (!version) return versions.back();
  const auto found = std::partition_point(versions.begin(), versions.end(),
                                          [&, wanted = *version](VarId id) { return var(id).version < wanted; });
  return found != versions.end() && var(*found).version == *version ? std::optional(*found) : std::nullopt;
}

VarId Program::lookup(std::string_view name, BlockId block_id) const {
  if (const auto id = find(name, block_id)) return *id;
  std::vector<std::string> known;
  for (const auto& entry : block(block_id).names) known.push_back(entry.first);
  fail("there is no variable {}{}", spell(name), suggestion(name, known));
}

std::string Program::name_of(VarId id) const {
  const VarDesc& desc = var(id);
  return find(desc.name, desc.block) == id ? desc.name : fmt::format("{}#{}", desc.name, desc.version);
}

std::vector<VarId> Program::variables() const {
  std::vector<VarId> all = block().arguments;
  for (const OpDesc& op : ops()) {
    for (const auto& slot : op.outputs) all.insert(all.end(), slot.begin(), slot.end());
  }
  return all;
}

std::vector<VarId> Program::arguments(VarKind kind) const {
  std::vector<VarId> found = block().arguments;
  std::erase_if(found, [&](VarId id) { return var(id).kind != kind; });
  return found;
}

std::vector<Output> Program::default_outputs() const {
  if (!outputs.empty()) return outputs;
  std::vector<bool> used(var_count());
  for (const OpDesc& op : ops()) {
    for (const VarId input : flatten(op.inputs)) used[index_of(input)] = true;
  }
  for (const Update& update : updates) used[index_of(update.value)] = true;
  std::vector<Output> unread;
  for (const VarId id : variables()) {
    if (!used[index_of(id)] && var(id).kind == VarKind::result) unread.push_back({name_of(id), id});
  }
  return unread;
}

BlockId Program::add_block(BlockId parent) {
  blocks_.emplace_back().parent = parent;
  return static_cast<BlockId>(blocks_.size() - 1);
}

int Program::version_for(std::string_view name, const Type& type, BlockId block_id) const {
  const auto [base, version] = split_version(name);
  require(!base.empty() && !split_version(base).version, "{} cannot be a variable's name", quote(name));
  const auto entry = block(block_id).names.find(base);
  if (entry == block(block_id).names.end()) return version.value_or(0);
  const VarDesc& first = var(entry->second.front());
  if (first.persistable() && first.type != type)
    fail("{} is {}, and cannot be given {}", spell(base), first.type, type);
  if (version) {
    require(!find(name, block_id), "{} is already defined", name);
    return *version;
  }
  const int last = var(entry->second.back()).version;
  require(last < std::numeric_limits<int>::max(), "{} has too many versions", name);
  return last + 1;
}

void Program::bind_name(VarId id, std::string_view name, int version) {
  VarDesc& desc = var(id);
  desc.name = split_version(name).base;
  desc.version = version;
  std::vector<VarId>& versions = block(desc.block).names[desc.name];
  const auto older = [&](VarId other) { return var(other).version < version; };
  versions.insert(std::partition_point(versions.begin(), versions.end(), older), id);

  const VarId first = versions.front();
  if (first == id || versions.back() != id || !var(first).persistable()) return;
  // Only a name's second version can be the first to write it, and that is by far the common case.
  if (versions.size() > 2) std::erase_if(updates, [&](const Update& update) { return update.target == first; });
  updates.push_back({first, id});
}

VarId Program::declare(VarDesc desc) {
  require(!desc.name.empty() && !split_version(desc.name).version, "{} cannot be a variable's name", quote(desc.name));
  require(!find(desc.name, desc.block), "there is already a variable {}", spell(desc.name));
  check_limits(desc.type);
  const auto id = static_cast<VarId>(vars_.size());
  const VarDesc& added = vars_.emplace_back(std::move(desc));
  block(added.block).arguments.push_back(id);
  block(added.block).names[added.name] = {id};
  return id;
}

const OpDesc& Program::append(OpDesc op, const std::vector<std::vector<std::string>>& names) {
  const OpSchema& schema = *op.schema;
  if (schema.has_site()) {
    if (op.attr<int64_t>("site") < 0) op.set_attribute("site", cursor.next_site);
    cursor.next_site = std::max(cursor.next_site - 1, op.attr<int64_t>("site") % (int64_t{1} << 62)) + 1;
  }
  Inference inferred = explain_failure(*this, op, [&] {
    Inference result = infer(*this, op);
    check_output_names(op, result, names);
    for (size_t slot = 0; slot < names.size(); ++slot) {
      for (size_t k = 0; k < names[slot].size(); ++k)
        version_for(names[slot][k], result.outputs[slot][k], cursor.block);
    }
    return result;
  });

  std::string stem;
  op.outputs.assign(inferred.outputs.size(), {});
  for (size_t slot = 0; slot < inferred.outputs.size(); ++slot) {
    for (size_t k = 0; k < inferred.outputs[slot].size(); ++k) {
      std::string name;
      if (slot < names.size() && !names[slot].empty()) {
        name = names[slot][k];
      } else {
        name = stem.empty() ? stem = unique_name(schema.type()) : stem;
        if (schema.outputs().size() > 1) name += "." + schema.outputs()[slot].name;
        if (inferred.outputs[slot].size() > 1) name += fmt::format(".{}", k);
        if (find(name, cursor.block)) name = unique_name(name);
      }
      const int version = version_for(name, inferred.outputs[slot][k], cursor.block);
      const auto id = static_cast<VarId>(vars_.size());
      vars_.push_back({.name = "", .type = std::move(inferred.outputs[slot][k]), .block = cursor.block});
      bind_name(id, name, version);
      op.outputs[slot].push_back(id);
    }
  }
  op.checks = std::move(inferred.checks);
  for (Check& check : op.checks) check.op = title(op);
  op.new_levels = std::move(inferred.new_levels);
  return block(cursor.block).ops.emplace_back(std::move(op));
}

void Program::rename(VarId id, std::string_view name) {
  const VarDesc& desc = var(id);
  if (desc.name == name) return;
  const auto first = find(desc.name + "#0", desc.block);
  require(desc.kind == VarKind::result && !(first && var(*first).persistable()),
          "{} is an input or a parameter, and keeps its name", spell(desc.name));
  const int version = version_for(name, desc.type, desc.block);
  const std::string owned(name);
  forget(id);
  bind_name(id, owned, version);
}

void Program::inherit_name(VarId heir, VarId old) {
  forget(heir);
  var(heir).name = var(old).name;
  var(heir).version = var(old).version;
  std::vector<VarId>& versions = block(var(old).block).names.at(var(old).name);
  const auto older = [&](VarId other) { return var(other).version < var(old).version; };
  *std::partition_point(versions.begin(), versions.end(), older) = heir;
}

void Program::forget(VarId id) {
  auto& names = block(var(id).block).names;
  const auto entry = names.find(var(id).name);
  if (entry == names.end()) return;
  std::vector<VarId>& versions = entry->second;
  const auto older = [&](VarId other) { return var(other).version < var(id).version; };
  const auto found = std::partition_point(versions.begin(), versions.end(), older);
  if (found != versions.end() && *found == id) versions.erase(found);
  if (versions.empty()) names.erase(entry);
}

std::string Program::unique_name(const std::string& prefix) {
  int& counter = name_counters_[prefix];
  const auto& names = block(cursor.block).names;
  std::string name;
  do {
    name = fmt::format("{}_{}", prefix, counter++);
  } while (names.contains(name));
  return name;
}

}  // namespace lodc
