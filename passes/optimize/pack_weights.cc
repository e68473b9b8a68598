#include <map>
#include <unordered_set>

#include "lodc/operators/dense/product.h"
#include "lodc/operators/quantized/quantized.h"
#include "lodc/passes/optimize/nested_rewrite.h"
#include "lodc/passes/optimize/passes.h"
#include "lodc/passes/optimize/scan_copy.h"
#include "lodc/passes/optimize/steady_values.h"

namespace lodc {
namespace {

/// The packed copy is held beside the matrix, and one larger than this is read from main memory in either form.
constexpr int64_t largest_packed = 16 << 20;

bool can_pack(const Program& program, const OpDesc& op) {
  if (op.type() != "matmul") return false;
  const Type& y = program.var(op.input("Y").front()).type;
  if (y.dtype != f32 || y.rank() != 2 || !y.numel().is_constant()) return false;
  // A long column fills one lane of a panel, but every lane of a dot product.
  const bool is_long_column = y.dim(op.attr<bool>("transpose_Y") ? 0 : 1) == 1 && y.numel().value() >= 32;
  return y.numel() != 0 && y.numel().value() <= largest_packed && !is_long_column;
}

class Packer {
 public:
  /// Y as the product `op` reads it.
  Var packed(const OpDesc& op, const Var& y) {
    Var& copy = copies_[{y.id(), op.attr<bool>("transpose_Y")}];
    if (!copy) copy = pack_matrix(y, op.attr<bool>("transpose_Y"));
    return copy;
  }

  Var product(const OpDesc& op, const Var& x, const Var& y) {
    return binary("packed_matmul", x, packed(op, y),
                  {{"transpose_X", op.attr<bool>("transpose_X")},
                   {"alpha", op.attr<double>("alpha")},
                   {"packed_columns", y.dim(op.attr<bool>("transpose_Y") ? 0 : 1).value()}});
  }

 private:
  std::map<std::pair<VarId, bool>, Var> copies_;
};

/// Packs the matrices that the current op's body multiplies by, and that are among its last arguments, `whole`. Gives
/// what copies the body's ops to read those, or nothing if there are none.
OpCopier pack_for_body(Rewriter& r, Packer& packer, const std::vector<Var>& whole) {
  const Block& body = r.view().block("body");
  const std::vector<VarId> arguments(body.arguments.end() - std::ssize(whole), body.arguments.end());
  std::unordered_set<VarId> products;
  for (const OpDesc& op : body.ops) {
    if (!can_pack(r.program(), op)) continue;
    const auto place = std::ranges::find(arguments, op.input("Y").front());
    if (place == arguments.end()) continue;
    packer.packed(op, whole[place - arguments.begin()]);
    products.insert(op.outputs[0][0]);
  }
  if (products.empty()) return {};
  return [&r, &packer, products](const OpDesc& op, const std::vector<Var>& inputs) {
    if (!products.contains(op.outputs[0][0])) return r.builder().clone_op(op, inputs).all();
    const ProvenanceScope scope(r.program(), op.provenance, true);
    return std::vector{packer.product(op, inputs[0], inputs[1])};
  };
}

void pack_for_steps(Rewriter& r, Packer& packer) {
  ScanCopy copy(r);
  copy.copier = pack_for_body(r, packer, copy.spec.inputs.whole);
  if (copy.copier) copy.replace();
}

void pack_for_passes(Rewriter& r, Packer& packer) {
  const OpCopier copier = pack_for_body(r, packer, r.inputs("Whole"));
  if (!copier) return;
  replace_loop(
      r, [&](const std::vector<Var>& in) { return r.builder().inline_block(r.attr<BlockId>("body"), in, copier); });
}

/// Only packed int8 weights have vector code, so all are packed, outside every block that is given them whole.
void pack_quantized_weights(Program& program) {
  const auto is_quantized = [&](VarId argument) { return program.var(argument).type.dtype == i8; };
  if (std::ranges::none_of(program.block().arguments, is_quantized)) return;
  for (OpDesc& op : program.block().ops) {
    if (op.type() == "dequantize") op.set_attribute("once", true);
  }
  std::map<VarId, Var> copies;
  rewrite_nested(program, [&](const OpDesc& op, std::vector<Var> inputs) {
    if (op.type() != "quantized_matmul" || inputs[1].rank() != 2) return std::vector<Var>();
    Var& copy = copies[inputs[1].id()];
    if (!copy) copy = in_block(program, inputs[1].desc().block, [&] { return pack_quantized(inputs[1]); });
    const Var& x = inputs[0];
    if (!x.dim(1).is_constant()) inputs[0] = view(x, {x.dim(0), inputs[1].dim(1)}, x.lod());
    inputs[1] = copy;
    return Builder(program).clone_op(op, inputs).all();
  });
}

}  // namespace

void pack_weights(Program& program) {
  pack_quantized_weights(program);
  const std::vector<bool> steady = steady_values(program);
  const auto reads_steady = [&](const OpDesc& op) {
    const auto is_steady = [&](VarId var) { return index_of(var) < steady.size() && steady[index_of(var)]; };
    return can_pack(program, op) && is_steady(op.input("Y").front());
  };
  const auto may_change = [&](const OpDesc& op) {
    return op.type() == "scan" || op.type() == "while" || reads_steady(op);
  };
  if (std::ranges::none_of(program.ops(), may_change)) return;
  Packer packer;
  rewrite(program, [&](Rewriter& r) {
    if (r.is("scan")) pack_for_steps(r, packer);
    if (r.is("while")) pack_for_passes(r, packer);
    if (reads_steady(r.op())) r.replace(packer.product(r.op(), r.input("X"), r.input("Y")));
  });
}

}  // namespace lodc
