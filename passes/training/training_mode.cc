#include "lodc/passes/training/training_mode.h"

#include <algorithm>
#include <utility>

#include "lodc/framework/schema/op_schema.h"

namespace lodc {
namespace {

void clear_is_test(Program& program, BlockId block) {
  for (OpDesc& op : program.block(block).ops) {
    if (op.schema->has_attribute("is_test") && (block == BlockId::root || op.type() != "batch_norm"))
      op.set_attribute("is_test", false);
    for (const Attribute& attribute : op.attributes) {
      if (const auto* body = attribute.get_if<BlockId>()) clear_is_test(program, *body);
    }
  }
}

/// Each use of a layer reads the statistics that the use before it gave, and the last use's are stored.
void update_statistics(Program& program) {
  std::unordered_map<VarId, VarId> stored_in;
  for (OpDesc& op : program.block().ops) {
    if (op.type() != "batch_norm") continue;
    for (const std::string slot : {"Mean", "Variance"}) {
      VarId& read = op.inputs[op.schema->input_index(slot)].front();
      const VarId written = op.output(slot + "Out").front();
      const VarId target = stored_in.contains(read) ? stored_in.at(read) : read;
      stored_in[written] = target;
      if (!program.var(target).persistable() || op.attr<bool>("use_global_stats")) continue;
      program.var(target).trainable = false;
      require(program.var(written).type == program.var(target).type, "{}: its {}Out is {}, and cannot update {}",
              title(op), slot, program.var(written).type, program.var(target).type);
      const auto update = std::ranges::find(program.updates, target, &Update::target);
      if (update == program.updates.end()) {
        program.updates.push_back({target, written});
      } else if (stored_in.contains(update->value) && update->value != written) {
        read = std::exchange(update->value, written);
      }
    }
  }
}

}  // namespace

void switch_to_training(Program& program) {
  for (const OpDesc& op : program.ops()) {
    require(op.provenance.role == Role::forward, "{}: switch to training before adding gradients", title(op));
  }
  clear_is_test(program, BlockId::root);
  update_statistics(program);
}

}  // namespace lodc
