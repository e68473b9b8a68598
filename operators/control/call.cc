#include "lodc/operators/control/block_support.h"
#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> call_ops() {
  return {OpSchema("call", "Applies a sub-block to its inputs. It is inlined before it runs, so it costs nothing.")
              .example("x = [3]; call(x, body={ (a: f32[1]) b = square(a) c = sum(a, b) return b, c }) -> [9], [12]")
              .input("X", "The body's arguments.", {.types = storable_types, .list = true})
              .output("Out", "The body's results.", {.list = true})
              .required_attr("body", AttrKind::block)
              .infer([](InferShapeContext& context) {
                infer_from_block(context, "body", context.inputs("X"), "Out");
                for (const OpDesc& op : context.block("body").ops) context.adopt_levels(op);
              })
              .cost([](const OpView& op, Cost& cost) { cost = block_cost(op, "body"); })
              .expand([](Expansion& e) { inline_body(e, e.inputs("X")); })};
}

std::vector<Var> call(const std::vector<Var>& inputs, const BlockBody& body, Location where) {
  require(!inputs.empty(), "{}: call needs an input", where);
  const Builder builder(inputs.front());
  const BuiltBlock block = builder.block(types_of(inputs), body);
  const std::vector<Var> arguments = joined({inputs, block.captures});
  return builder.append_op("call", {{"X", arguments}}, {{"body", block.id}}, {}, where).all();
}

}  // namespace lodc
