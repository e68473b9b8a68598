#include <map>
#include <unordered_map>

#include "lodc/operators/dense/product.h"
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
  return y.dtype == f32 && y.rank() == 2 && y.numel().is_constant() && y.numel() != 0 &&
         y.numel().value() <= largest_packed;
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

void pack_for_steps(Rewriter& r, Packer& packer) {
  ScanCopy copy(r);
  const Block& body = r.view().block("body");
  const std::vector<VarId> whole = copy.spec.inputs.deal(body.arguments).whole;
  const auto packs = [&](const OpDesc& op) {
    return can_pack(r.program(), op) && std::ranges::count(whole, op.input("Y").front()) > 0;
  };
  if (std::ranges::none_of(body.ops, packs)) return;
  for (const OpDesc& op : body.ops) {
    if (packs(op))
      packer.packed(op, copy.spec.inputs.whole[std::ranges::find(whole, op.input("Y").front()) - whole.begin()]);
  }
  copy.copier = [&](const OpDesc& op, const std::vector<Var>& inputs) {
    if (!packs(op)) return r.builder().clone_op(op, inputs).all();
    const ProvenanceScope scope(r.program(), op.provenance, true);
    return std::vector{packer.product(op, inputs[0], inputs[1])};
  };
  copy.replace();
}

}  // namespace

void pack_weights(Program& program) {
  const std::vector<bool> steady = steady_values(program);
  const auto reads_steady = [&](const OpDesc& op) {
    const auto is_steady = [&](VarId var) { return index_of(var) < steady.size() && steady[index_of(var)]; };
    return can_pack(program, op) && is_steady(op.input("Y").front());
  };
  const auto may_change = [&](const OpDesc& op) { return op.type() == "scan" || reads_steady(op); };
  if (std::ranges::none_of(program.ops(), may_change)) return;
  Packer packer;
  rewrite(program, [&](Rewriter& r) {
    if (r.is("scan")) pack_for_steps(r, packer);
    if (reads_steady(r.op())) r.replace(packer.product(r.op(), r.input("X"), r.input("Y")));
  });
}

}  // namespace lodc
