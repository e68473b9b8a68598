#include "lodc/operators/sequence/attention.h"

#include "lodc/operators/dense/product.h"
#include "lodc/operators/nn/layer_support.h"
#include "lodc/operators/portable/attention.h"
#include "lodc/operators/sequence/pairs.h"

namespace lodc {
namespace {

void check_operands(InferShapeContext& context) {
  const Type& q = context.input("Q");
  const Type& k = context.input("K");
  const Type& v = context.input("V");
  const int64_t heads = context.attr<int64_t>("heads");
  require(q.rank() == 2 && k.rank() == 2 && v.rank() == 2, "Q, K and V must be matrices");
  context.require_same_dtype(q, k);
  context.require_same_dtype(q, v);
  context.require_equal(q.dim(1), k.dim(1), "the columns of Q and K");
  context.require_equal(q.level().groups(), k.level().groups(), "the numbers of sequences of Q and K");
  context.require_same_lod({k.level()}, {v.level()}, "K and V");
  require(heads > 0, "heads must be positive, not {}", heads);
  for (const Dim width : {q.dim(1), v.dim(1)})
    context.require_equal(width / heads * heads, width, "the columns and a multiple of heads");
}

Type result_type(const OpView& op, Dim width) {
  const Type& q = op.input("Q");
  return {q.dtype, {q.dim(0), width}, q.lod};
}

OpSchema attention_schema(const char* type, const char* summary, int products) {
  return OpSchema(type, summary)
      .input("Q", "[rows, heads * D].", floats)
      .input("K", "[rows, heads * D], with as many innermost sequences as Q.", floats)
      .input("V", "[rows, heads * E], grouped as K is.", floats)
      .attr("heads", 1)
      .attr("causal", false, "A query sees no key after its own place, counted from the ends of the two sequences.")
      .attr("scale", std::numeric_limits<double>::quiet_NaN(), "For the scores; by default, 1 / sqrt(D).")
      .never_fails()
      .cost([products](const OpView& op, Cost& cost) {
        cost.operations = even_pairs(op.input("Q").level(), op.input("K").level()) *
                          (op.input("Q").dim(1) + op.input("V").dim(1)) * products;
      })
      .lower([](Lowering& l) {
        l.params = AttentionParams{l.attr<int64_t>("heads"), l.attr<bool>("causal"), l.attr<double>("scale")};
      });
}

void attention_gradient(GradOpMaker& g) {
  // The slope of a score is its weight times (d · v - offset).
  const Var d = g.output_grad("Out");
  const Var log_sums = g.output("LogSumExp");
  const Dim heads = log_sums.dim(1);
  Var offsets = reduce_sum(view(d * g.output("Out"), {d.dim(0), heads, d.dim(1) / heads}, d.lod()), {2});
  if (g.has_output_grad("LogSumExp")) offsets = offsets - g.output_grad("LogSumExp");
  Attributes attributes;
  for (const char* name : {"heads", "causal", "scale"}) attributes.push_back({name, g.op().attribute(name)});
  const OpResult result = append_op("attention_grad",
                                    {{"Q", g.input("Q")},
                                     {"K", g.input("K")},
                                     {"V", g.input("V")},
                                     {"LogSumExp", log_sums},
                                     {"Offsets", offsets},
                                     {"OutGrad", d}},
                                    attributes);
  for (const std::string slot : {"Q", "K", "V"}) g.set_input_grad(slot, result[slot + "Grad"]);
}

OpSchema attention_op() {
  return with_float_kernels(
             attention_schema("attention",
                              "softmax(Q Kᵀ scale) V for each head of each innermost sequence, with no padding and in "
                              "memory linear in the "
                              "rows. The cost assumes sequences of one length.",
                              2)
                 .example("q = [([0], [0])]; v = [([2], [4])]; attention(q, q, v, causal=true) -> [([2], [3])], [([0], "
                          "[0.693147])]")
                 .output("Out", "[rows of Q, heads * E]. A query with no key to see gives zeros.")
                 .output("LogSumExp", "[rows of Q, heads]: the log of each softmax's denominator.")
                 .infer([](InferShapeContext& context) {
                   check_operands(context);
                   context.set_output("Out", result_type(context, context.input("V").dim(1)));
                   context.set_output("LogSumExp", result_type(context, context.attr<int64_t>("heads")));
                 })
                 .gradient(attention_gradient)
                 .first_order_only(),
             [](const KernelContext& k, const auto& machine) { attention_kernel(k, machine); })
      .trait(
          portable<AttentionParams>("attention.h", "attention_kernel(k, machine)").with(&Exportable::uses_tiles, true));
}

OpSchema attention_grad_op() {
  return with_float_kernels(
             attention_schema("attention_grad", "Works out attention's weights again, block by block.", 5)
                 .input("LogSumExp", "", floats)
                 .input("Offsets", "For each query and head, the product of the result and its gradient.", floats)
                 .input("OutGrad", "", floats)
                 .output("QGrad")
                 .output("KGrad")
                 .output("VGrad")
                 .infer([](InferShapeContext& context) {
                   check_operands(context);
                   const Type each_head = result_type(context, context.attr<int64_t>("heads"));
                   require(context.input("LogSumExp") == each_head && context.input("Offsets") == each_head &&
                               context.input("OutGrad") == result_type(context, context.input("V").dim(1)),
                           "its inputs do not match attention's results");
                   for (const std::string slot : {"Q", "K", "V"})
                     context.set_output(slot + "Grad", context.input(slot));
                 })
                 .final_gradient("attention"),
             [](const KernelContext& k, const auto& machine) { attention_grad_kernel(k, machine); })
      .trait(portable<AttentionParams>("attention.h", "attention_grad_kernel(k, machine)")
                 .with(&Exportable::uses_tiles, true));
}

}  // namespace

std::vector<OpSchema> attention_ops() {
  return {attention_op(), attention_grad_op(), sequence_dot_op(), sequence_matmul_op()};
}

Var attention(const Arg& q, const Var& k, const Var& v, const AttentionOptions& options) {
  Attributes attributes{{"heads", options.heads}, {"causal", options.causal}};
  if (options.scale) attributes.push_back({"scale", *options.scale});
  return append_op("attention", {{"Q", q}, {"K", k}, {"V", v}}, attributes, q.where);
}

Var multi_head_attention(const Arg& x, int64_t heads, const MultiHeadOptions& options) {
  const ProvenanceScope scope(x);
  const int64_t width = with_place(x.where, [&] { return x.dim(-1).value(); });
  const auto project = [&](const Var& input, const char* suffix) {
    return fc(input, width, {.name = options.name.empty() ? "" : options.name + suffix});
  };
  const Var memory = options.memory ? options.memory : x;
  const Var q = project(x, ".query");
  const Var k = project(memory, ".key");
  const Var v = project(memory, ".value");
  return project(attention(q, k, v, {.heads = heads, .causal = options.causal}), ".output");
}

}  // namespace lodc
