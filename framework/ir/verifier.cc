#include "lodc/framework/ir/verifier.h"

#include <unordered_set>

#include "lodc/framework/base/names.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/framework/schema/op_schema.h"

namespace lodc {
namespace {

class BlockVerifier {
 public:
  BlockVerifier(const Program& program, BlockId id) : program_(program), id_(id) {
    const Block& block = program.block(id);
    for (const VarId argument : block.arguments) define(argument);
    for (const OpDesc& op : block.ops) {
      require(op.schema != nullptr && op.inputs.size() == op.schema->inputs().size(), "an op does not fit its schema");
      explain_failure(program, op, [&] { check_op(op); });
    }
    for (const VarId result : block.results) use(result);
  }

  void use(VarId var) const {
    require(defined_.contains(var), "{} is read where it is not defined", spell(program_.var(var).name));
  }

 private:
  void define(VarId var) {
    const VarDesc& desc = program_.var(var);
    require(desc.block == id_, "{} is defined outside its block", spell(desc.name));
    require(defined_.insert(var).second, "{} is defined twice", spell(desc.name));
    require(program_.find(program_.name_of(var), id_) == var, "the name {} leads elsewhere", spell(desc.name));
  }

  void check_op(const OpDesc& op) {
    for (const VarId input : flatten(op.inputs)) use(input);
    require(op.attributes.size() == op.schema->attributes().size(), "its attributes do not fit its schema");
    for (size_t k = 0; k < op.attributes.size(); ++k) {
      const AttributeSpec& spec = op.schema->attributes()[k];
      require(spec.checked(op.attributes[k]) == op.attributes[k], "the attribute {} must be {}", spec.name, spec.kind);
      if (const auto* body = op.attributes[k].get_if<BlockId>()) {
        require(*body != id_ && *body != BlockId::root, "a block cannot hold itself");
        const BlockVerifier inner(program_, *body);
      }
    }
    const Inference inferred = infer(program_, op);
    require(op.outputs.size() == inferred.outputs.size(), "its results do not fit its schema");
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      require(op.outputs[slot].size() == inferred.outputs[slot].size(), "it has the wrong number of results");
      for (size_t k = 0; k < op.outputs[slot].size(); ++k) {
        const VarDesc& output = program_.var(op.outputs[slot][k]);
        require(output.type == inferred.outputs[slot][k], "{} is {}, but the shape rule gives {}", spell(output.name),
                output.type, inferred.outputs[slot][k]);
        define(op.outputs[slot][k]);
      }
    }
  }

  const Program& program_;
  BlockId id_;
  std::unordered_set<VarId> defined_;
};

}  // namespace

void verify(const Program& program) {
  const BlockVerifier root(program, BlockId::root);
  for (const Output& output : program.outputs) root.use(output.var);
  for (const auto& [target, value] : program.updates) {
    root.use(target);
    root.use(value);
    require(program.var(target).persistable() && program.var(target).type == program.var(value).type,
            "{} cannot be updated with {}", spell(program.var(target).name), program.var(value).type);
  }
}

}  // namespace lodc
