#include "lodc/operators/pointwise/assembler.h"

#include <map>

#include "lodc/framework/base/error.h"

namespace lodc {
namespace {

using kernels::Instruction;
using Step = Instruction::Step;

int64_t work_of(const Instruction& instruction) {
  if (instruction.step != Step::compute) return instruction.converts || instruction.step == Step::gather ? 2 : 0;
  switch (instruction.opcode) {
    case Opcode::div:
    case Opcode::sqrt:
      return 2;
    case Opcode::exp:
    case Opcode::log:
    case Opcode::log1p:
    case Opcode::tanh:
    case Opcode::sigmoid:
    case Opcode::erf:
      return 4;
    case Opcode::sin:
    case Opcode::cos:
    case Opcode::pow:
      return 50;
    default:
      return 1;
  }
}

/// How many times each node is read by a store or by a node that a store needs.
std::vector<int> count_uses(const Formula& formula, const std::vector<Store>& stores) {
  std::vector<int> uses(formula.nodes.size());
  for (const Store& store : stores) ++uses[store.node];
  for (size_t node = uses.size(); node-- > 0;) {
    if (uses[node] == 0) continue;
    for (const int argument : formula.nodes[node].arguments) ++uses[argument];
  }
  return uses;
}

void contract_products(Formula& formula, const std::vector<int>& uses) {
  const auto is = [](const Formula::Node& node, Opcode opcode) {
    return node.instruction.step == Step::compute && node.instruction.opcode == opcode;
  };
  for (Formula::Node& node : formula.nodes) {
    for (int side = 0; side < 2 && is(node, Opcode::add); ++side) {
      const Formula::Node& product = formula.nodes[node.arguments[side]];
      if (!is(product, Opcode::mul) || uses[node.arguments[side]] != 1) continue;
      node.instruction.opcode = Opcode::mul_add;
      node.arguments = {product.arguments[0], product.arguments[1], node.arguments[1 - side]};
    }
  }
}

class Assembler {
 public:
  Assembler(const Formula& formula, const std::vector<Store>& stores, uint8_t axes)
      : nodes_(formula.nodes), uses_(count_uses(formula, stores)), registers_(nodes_.size(), -1) {
    define_uniforms(axes);
    std::multimap<int, Instruction> by_node;
    for (const Store& store : stores) by_node.emplace(store.node, store.instruction);
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      auto [store, end] = by_node.equal_range(node);
      if (uses_[node] > 0 && nodes_[node].instruction.step == Step::compute) {
        const bool direct = store != end && !store->second.converts;
        define(node, direct ? &store++->second : nullptr);
        if (direct) release(node);
      }
      for (; store != end; ++store) write(node, store->second);
    }
    find_overwrites(stores);
  }

  Assembly assembly;

 private:
  void define_uniforms(uint8_t axes) {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      const Instruction& instruction = nodes_[node].instruction;
      // In a map of one element every load would qualify, even that of a product which is yet to be computed.
      const bool is_uniform = instruction.step == Step::constant ||
                              (instruction.step == Step::load && axes != 0 && (instruction.varies & axes) == 0);
      if (uses_[node] == 0 || !is_uniform) continue;
      define(node, nullptr);
      ++uses_[node];  // so that its register is never freed
    }
    assembly.uniforms = assembly.registers;
  }

  /// Other loads wait for their first use, which keeps few registers live.
  uint8_t read(int node) {
    if (registers_[node] < 0) define(node, nullptr);
    return static_cast<uint8_t>(registers_[node]);
  }

  void release(int node) {
    if (--uses_[node] == 0) free_.push_back(registers_[node]);
  }

  int allocate() {
    if (free_.empty()) free_.push_back(assembly.registers++);
    require(assembly.registers <= kernels::max_map_registers, "a fused region needs too many registers");
    const int chosen = free_.back();
    free_.pop_back();
    return chosen;
  }

  void emit(Instruction instruction, const std::vector<int>& arguments) {
    if (!arguments.empty()) {
      instruction.a = read(arguments[0]);
      instruction.b = arguments.size() > 1 ? read(arguments[1]) : instruction.a;
      instruction.c = arguments.size() > 2 ? read(arguments[2]) : instruction.a;
    }
    // The target is chosen while the arguments still hold their registers: a repeated value is laid out differently
    // from a result, and would be overwritten before it is read.
    instruction.target = static_cast<uint8_t>(allocate());
    const auto position = static_cast<int>(assembly.code.size());
    for (const int argument : arguments) {
      if (nodes_[argument].instruction.step == Step::load) last_read_[nodes_[argument].instruction.operand] = position;
      release(argument);
    }
    if (instruction.step == Step::compute || instruction.step == Step::store) written_[instruction.operand] = position;
    assembly.work += work_of(instruction);
    assembly.code.push_back(instruction);
  }

  /// With `store`, the node is computed straight into that operand.
  void define(int node, const Instruction* store) {
    Instruction instruction = nodes_[node].instruction;
    if (store != nullptr) {
      instruction.operand = store->operand;
      instruction.pitch = store->pitch;
      instruction.column = store->column;
    }
    emit(instruction, nodes_[node].arguments);
    registers_[node] = assembly.code.back().target;
  }

  void write(int node, Instruction store) {
    if (!store.converts) store.step = Step::compute;  // a vector copy
    emit(store, {node});
    free_.push_back(assembly.code.back().target);
  }

  void find_overwrites(const std::vector<Store>& stores) {
    std::map<int, kernels::ElementType> types;
    for (const Instruction& instruction : assembly.code) {
      if (instruction.step == Step::load) types[instruction.operand] = instruction.type;
      // An element that is broadcast, gathered or in another range of columns is read by other tiles.
      if (instruction.step == Step::load && (instruction.varies != 0xff || instruction.pitch != 0))
        last_read_.erase(instruction.operand);
      if (instruction.step != Step::gather) continue;
      last_read_.erase(instruction.operand);
      last_read_.erase(instruction.index);
    }
    for (const Store& store : stores) {
      if (store.instruction.pitch != 0) continue;
      for (const auto& [input, position] : last_read_) {
        if (position <= written_.at(store.instruction.operand) && types.at(input) == store.instruction.type) {
          assembly.overwrites.emplace_back(input, store.instruction.operand);
        }
      }
    }
  }

  const std::vector<Formula::Node>& nodes_;
  std::vector<int> uses_;
  std::vector<int> registers_;
  std::vector<int> free_;
  // By operand, the position of an instruction.
  std::map<int, int> last_read_;
  std::map<int, int> written_;
};

}  // namespace

Assembly assemble(Formula formula, const std::vector<Store>& stores, uint8_t axes, bool contract) {
  if (contract) contract_products(formula, count_uses(formula, stores));
  return Assembler(formula, stores, axes).assembly;
}

}  // namespace lodc
