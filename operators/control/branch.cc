#include "lodc/operators/control/branch.h"

#include "lodc/framework/runtime/body_runner.h"
#include "lodc/operators/control/block_support.h"
#include "lodc/operators/control/while.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

constexpr std::array branch_names{"if_true", "if_false"};

void infer_cond(InferShapeContext& context) {
  require(context.input("Cond").numel() == 1, "Cond must be one bool");
  infer_from_block(context, "if_true", context.inputs("X"), "Out");
  require(context.types(context.block("if_false").arguments) == context.inputs("X"), "both branches must take X");
  const std::vector<Type> first = context.types(context.block("if_true").results);
  const std::vector<Type> second = context.types(context.block("if_false").results);
  require(first == second, "its branches must give the same types, not ({}) and ({})", fmt::join(first, ", "),
          fmt::join(second, ", "));
  for (const char* branch : branch_names) require_no_own_levels(context, branch, first);
}

/// `branch(k, arguments)` builds the k-th branch, and may read nothing else.
std::vector<Var> append_cond(const Var& condition, const std::vector<Var>& inputs,
                             const std::function<std::vector<Var>(int, const std::vector<Var>&)>& branch) {
  const Builder builder(condition);
  Attributes blocks;
  for (int k = 0; k < 2; ++k) {
    blocks.push_back(
        {branch_names.at(k), builder.block(types_of(inputs), [&](const auto& in) { return branch(k, in); }).id});
  }
  return builder.append_op("cond", {{"Cond", condition}, {"X", inputs}}, blocks).all();
}

void cond_gradient(GradOpMaker& g) {
  const std::vector<Var> inputs = g.inputs("X");
  std::vector<Var> seeds;
  std::vector<bool> wanted;
  for (size_t k = 0; k < g.op().output("Out").size(); ++k) {
    if (g.has_output_grad("Out", k)) seeds.push_back(g.output_grad("Out", k));
  }
  wanted.reserve(inputs.size());
  for (size_t k = 0; k < inputs.size(); ++k) wanted.push_back(g.wants("X", k));
  const std::vector<Var> gradients =
      append_cond(g.input("Cond"), joined({inputs, seeds}), [&](int branch, const std::vector<Var>& in) {
        Dealer<Var> dealer(in);
        const std::vector<Var> arguments = dealer.take(inputs.size());
        std::vector<Var> given;
        given.reserve(g.op().output("Out").size());
        for (size_t k = 0; k < g.op().output("Out").size(); ++k)
          given.push_back(g.has_output_grad("Out", k) ? dealer.take(1).front() : Var());
        std::vector<Var> results =
            g.block_gradients(g.attr<BlockId>(branch_names.at(branch)), arguments, given, wanted);
        std::erase_if(results, [](const Var& gradient) { return !gradient; });
        return results;
      });
  for (size_t k = 0, next = 0; k < inputs.size(); ++k) {
    if (wanted[k]) g.set_input_grad("X", gradients[next++], k);
  }
}

void cond_kernel(const KernelContext& k) {
  const int branch = *k.input(0).data<bool>() ? 0 : 1;
  BodyRunner& body = k.workspace<std::array<BodyRunner, 2>>().at(branch);
  body.attach(k, branch, k.threads());
  for (int index = 0; index < k.input_count(1); ++index) body.set(index, k.input(1, index));
  body.run(0);
  for (int index = 0; index < k.output_count(0); ++index) {
    const Operand result = body.result(index);
    store_result(result.data<std::byte>(), result.numel(), k.output(0, index));
  }
}

OpSchema cond_op() {
  return OpSchema("cond", "Runs one of two sub-blocks.")
      .example(
          "c = bool[0]; x = [3]; cond(c, [x], if_true={ (a: f32[1]) return a }, if_false={ (a: f32[1]) b = square(a) "
          "return b }) -> [9]")
      .onnx("If")
      .input("Cond", "One bool.", {.types = {boolean}})
      .input("X", "The arguments of either block.", {.types = storable_types, .list = true, .optional = true})
      .output("Out", "The results of the block that ran. Both must give the same types.", {.list = true})
      .required_attr("if_true", AttrKind::block)
      .required_attr("if_false", AttrKind::block)
      .runs_blocks()
      .infer(infer_cond)
      .cost([](const OpView& op, Cost& cost) {
        const Cost first = block_cost(op, "if_true");
        const Cost second = block_cost(op, "if_false");
        cost = {max(first.operations, second.operations), cost.bytes + max(first.bytes, second.bytes)};
      })
      .gradient(cond_gradient)
      .kernel(boolean, cond_kernel);
}

}  // namespace

std::vector<OpSchema> branch_ops() { return {cond_op(), while_op(), while_grad_op()}; }

std::vector<Var> cond(const Arg& condition, const Branch& if_true, const Branch& if_false) {
  // Which outer variables a branch reads is known only once it is built, and both must take the same ones.
  const Builder builder(condition);
  const std::array<BuiltBlock, 2> built{builder.block({}, [&](const auto&) { return if_true(); }),
                                        builder.block({}, [&](const auto&) { return if_false(); })};
  const ProvenanceScope scope(condition);
  std::vector<Var> inputs = built[0].captures;
  const auto position = [&](const Var& var) { return std::ranges::find(inputs, var.id(), &Var::id) - inputs.begin(); };
  for (const Var& capture : built[1].captures) {
    if (position(capture) == std::ssize(inputs)) inputs.push_back(capture);
  }
  std::vector<Type> types;
  return append_cond(condition, inputs, [&](int branch, const std::vector<Var>& in) {
    std::vector<Var> arguments;
    for (const Var& capture : built.at(branch).captures) arguments.push_back(in[position(capture)]);
    std::vector<Var> results = builder.inline_block(built.at(branch).id, arguments);
    if (branch == 0) types = types_of(results);
    // Sizes that are not provably equal are compared when the second branch runs.
    for (size_t k = 0; k < std::min(results.size(), types.size()); ++k) {
      const bool may_agree = std::ranges::equal(results[k].shape(), types[k].shape, std::not_fn(provably_different));
      if (may_agree && (results[k].lod().empty() || results[k].lod() == types[k].lod))
        results[k] = view(results[k], types[k].shape, types[k].lod);
    }
    return results;
  });
}

}  // namespace lodc
