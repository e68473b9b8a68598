#include "lodc/operators/control/scan.h"

#include <unordered_map>

#include "lodc/operators/control/scan_parts.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

constexpr std::array input_slots{"Init", "X", "Context", "Whole"};
constexpr std::array output_slots{"Final", "Out", "ContextSum", "Total"};

ScanParts<Type> input_types(const OpView& op) {
  return {op.inputs("Init"), op.inputs("X"), op.inputs("Context"), op.inputs("Whole")};
}

/// Checks an input that is dealt out in `units`, each a row or, if the body sees levels, a sequence.
void check_dealt(InferShapeContext& context, const Type& input, const Type& argument, Dim units, Dim rows,
                 const char* what) {
  const size_t depth = argument.lod.size();
  require(argument.rank() > 0 && depth <= input.lod.size() &&
              argument == input.with_rows(argument.dim(0), argument.lod) && (depth > 0 || argument.dim(0) == rows),
          "its body cannot take {} as {}", input, argument);
  context.require_equal(depth == 0 ? input.dim(0) : input.lod[input.lod.size() - depth].groups(), units, what);
}

/// The type of a result that is gathered from each step: a row of `plain`, or shaped like one of the dealt inputs.
Type gathered_type(const Type& result, const Type& plain, const std::vector<Type>& inputs,
                   const std::vector<Type>& arguments, Dim rows) {
  if (has_plain_rows(result, rows)) return result.with_rows(plain.dim(0), plain.lod);
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (!result.lod.empty() && result.lod == arguments[k].lod) return result.with_rows(inputs[k].dim(0), inputs[k].lod);
  }
  fail("a result of the cell must have a row for each sequence, or the LoD of one of the cell's inputs, but one is {}",
       result);
}

void infer_scan(InferShapeContext& context) {
  const Level level = level_of(context);
  const auto& lod = context.attr<LoD>("lod");
  const Block& body = context.block("body");
  const ScanParts<Type> inputs = input_types(context);
  const ScanParts<Type> arguments = inputs.deal(context.types(body.arguments));
  const Dim rows = step_rows(context.program(), body);
  require(rows.kind() == Dim::Kind::symbol, "the rows of its body's states must be an extent of their own");
  require(arguments.whole == inputs.whole, "its body must take each of Whole as it is");

  Dealer<Type> results(context.types(body.results));
  const std::vector<Type> states = results.take(inputs.states.size());
  for (size_t k = 0; k < states.size(); ++k) {
    require(has_plain_rows(arguments.states[k], rows), "a state must be a row for each sequence");
    check_dealt(context, inputs.states[k], arguments.states[k], level.groups(), rows,
                "the rows of an initial state and the sequences");
    require(states[k] == arguments.states[k], "state {} is {}, but the cell gives {}", k, arguments.states[k],
            states[k]);
    context.set_output("Final", states[k].with_rows(level.groups(), outer_levels(lod)));
  }
  for (size_t k = 0; k < inputs.steps.size(); ++k) {
    check_dealt(context, inputs.steps[k], arguments.steps[k], level.items(), rows,
                "the items of an input and of the level");
    const LoD& own = inputs.steps[k].lod;
    const size_t above = own.size() - arguments.steps[k].lod.size();
    if (above > 0) context.require_same_lod({own[above - 1]}, {level}, "the inputs");
  }
  for (size_t k = 0; k < inputs.context.size(); ++k) {
    check_dealt(context, inputs.context[k], arguments.context[k], level.groups(), rows,
                "the items of a context and the sequences");
  }
  for (const Type& result : results.take(context.attr<int64_t>("outputs"))) {
    context.set_output("Out", gathered_type(result, {f32, {level.items()}, lod}, inputs.steps, arguments.steps, rows));
  }
  const auto summed = [&](const char* slot, const Type& type) {
    require(is_float(type.dtype), "only floats can be summed over steps");
    context.set_output(slot, type);
  };
  for (const Type& result : results.take(context.attr<int64_t>("context_sums"))) {
    summed("ContextSum", gathered_type(result, {f32, {level.groups()}}, inputs.context, arguments.context, rows));
  }
  for (const Type& result : results.rest()) summed("Total", result);
}

void scan_cost(const OpView& op, Cost& cost) {
  const std::vector<Type> inputs = input_types(op).all();
  const std::vector<Type> arguments = op.types(op.block("body").arguments);
  std::unordered_map<Dim, Dim> totals{{step_rows(op.program(), op.block("body")), level_of(op).items()}};
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (arguments[k].lod.empty() || arguments[k] == inputs[k]) continue;
    totals.emplace(arguments[k].dim(0), inputs[k].dim(0));
    totals.emplace(arguments[k].lod.front().groups(), level_of(op).items());
  }
  const Cost body =
      block_cost(op, "body", [&](Dim symbol) { return totals.contains(symbol) ? totals.at(symbol) : symbol; });
  cost = {body.operations, cost.bytes + body.bytes};
}

/// The states as each step found them, from the scan's own results if it gives them.
std::vector<Var> state_history(const GradOpMaker& g, const ScanSpec& spec) {
  const Block& body = g.view().block("body");
  const size_t states = spec.inputs.states.size();
  const auto first = body.results.begin() + static_cast<ptrdiff_t>(states);
  const auto last = first + g.attr<int64_t>("outputs");
  std::vector<Var> history;
  for (size_t k = 0; k < states; ++k) {
    if (const auto kept = std::find(first, last, body.arguments[k]); kept != last)
      history.push_back(g.output("Out", kept - first));
  }
  if (history.size() == states) return history;
  return append_scan(spec,
                     [&](const ScanParts<Var>& in) {
                       return ScanParts<Var>{
                           Dealer(g.builder().inline_block(g.attr<BlockId>("body"), in.all())).take(states), in.states};
                     })
      .steps;
}

/// The same steps in the opposite order, with the gradients of the states as states. Each step works out the forward
/// step again from the saved states; that needs no state of this scan, so it is hoisted into large products.
void scan_gradient(GradOpMaker& g) {
  const ScanSpec forward = scan_spec(g);
  const ScanParts<Var> outputs = scan_slots(g.program(), g.op().outputs);
  const ScanParts<Type> results = outputs.deal(g.view().types(g.view().block("body").results));
  const size_t states = outputs.states.size();

  ScanSpec spec = forward;
  spec.rewind = !forward.rewind;
  for (size_t k = 0; k < states; ++k) spec.inputs.states[k] = g.output_grad("Final", k);
  spec.inputs.steps = joined({forward.inputs.steps, state_history(g, forward)});
  spec.arguments.steps = joined({forward.arguments.steps, forward.arguments.states});
  // Where the new body finds the gradient of each forward result: a kind, and a place in it.
  std::vector<std::optional<std::pair<size_t, size_t>>> seeds;
  for (size_t kind = 0; kind < 4; ++kind) {
    for (size_t k = 0; k < outputs.kinds()[kind]->size(); ++k) {
      if (kind > 0 && !g.has_output_grad(output_slots[kind], k)) {
        seeds.emplace_back();
        continue;
      }
      seeds.emplace_back(std::pair(kind, kind == 0 ? k : spec.inputs.kinds()[kind]->size()));
      if (kind == 0) continue;
      spec.inputs.kinds()[kind]->push_back(g.output_grad(output_slots[kind], k));
      spec.arguments.kinds()[kind]->push_back((*results.kinds()[kind])[k]);
    }
  }
  std::vector<bool> wanted;
  for (size_t kind = 0; kind < 4; ++kind) {
    for (size_t k = 0; k < forward.inputs.kinds()[kind]->size(); ++k)
      wanted.push_back(kind == 0 || g.wants(input_slots[kind], k));
  }

  const ScanParts<Var> gradients = append_scan(spec, [&](const ScanParts<Var>& in) {
    Dealer<Var> steps(in.steps);
    ScanParts<Var> arguments{{},
                             steps.take(forward.inputs.steps.size()),
                             Dealer(in.context).take(forward.inputs.context.size()),
                             Dealer(in.whole).take(forward.inputs.whole.size())};
    arguments.states = steps.take(states);
    std::vector<Var> given;
    given.reserve(seeds.size());
    for (const auto& place : seeds) given.push_back(place ? (*in.kinds()[place->first])[place->second] : Var());
    ScanParts<Var> out = arguments.deal(g.block_gradients(g.attr<BlockId>("body"), arguments.all(), given, wanted));
    for (size_t k = 0; k < states; ++k) out.states[k] = out.states[k] ? out.states[k] : in.states[k];
    for (std::vector<Var>* kind : out.kinds()) std::erase_if(*kind, [](const Var& gradient) { return !gradient; });
    out.steps = joined({out.steps, in.states});
    return out;
  });
  for (size_t kind = 0; kind < 4; ++kind) {
    size_t next = 0;
    for (size_t k = 0; k < forward.inputs.kinds()[kind]->size(); ++k) {
      if (kind == 0 || g.wants(input_slots[kind], k))
        g.set_input_grad(input_slots[kind], (*gradients.kinds()[kind])[next++], k);
    }
  }
}

/// What the cell sees of `input`, which has `units` to deal out and `depth` levels below them.
Type dealt_type(const Type& input, size_t depth, const std::string& prefix, Dim rows) {
  if (depth == 0) return input.with_rows(rows);
  // Named after the outer levels, so that inputs which share those share these.
  LoD lod;
  const Dim items = Dim::symbol(fmt::format("{}@{}.rows", prefix, input.lod.back().name()));
  for (auto level = input.lod.rbegin(); lod.size() < depth; ++level) {
    lod.insert(lod.begin(),
               Level::fed(fmt::format("{}@{}", prefix, level->name()), lod.empty() ? items : lod.front().groups()));
  }
  return input.with_rows(items, lod);
}

LoD levels_down_to(const Type& type, int level) {
  const auto depth = static_cast<int>(type.lod.size());
  require(level >= -depth && level < depth, "{} has no LoD level {}", type, level);
  return {type.lod.begin(), type.lod.begin() + (level < 0 ? level + depth : level) + 1};
}

/// How many of the input's levels lie below the first `above`.
size_t levels_below(const Type& input, size_t above) { return input.lod.size() > above ? input.lod.size() - above : 0; }

/// A pooled result has as many rows as a level of the step has sequences, which is `rows` under another name.
Var with_step_rows(const Var& value, Dim rows) {
  return value.rank() > 0 && value.lod().empty() && !value.dim(0).is_constant()
             ? view(value, value.type().with_rows(rows).shape)
             : value;
}

}  // namespace

std::vector<OpSchema> scan_ops() {
  constexpr SlotOptions any_number{.list = true, .optional = true};
  return {with_scan_kernel(
      OpSchema(
          "scan",
          "Runs a body along each sequence of a level. All sequences go side by side, longest first, so each step has "
          "one item of each that is long enough. The body's arguments and results follow the order of the slots.")
          .example("h = [0, 0]; x = [(1, 2, 3), (4)]; scan([h], [x], lod=x.0, outputs=1, body={ (s: f32[n], a: f32[n]) "
                   "t = elementwise_add(s, a) return t, t }) -> [6, 4], [(1, 3, 6), (4)]")
          .input("Init", "The first states, with a row for each sequence.", {.list = true})
          .input("X", "A row for each item of the level, or a sequence if the body takes it with a LoD.", any_number)
          .input("Context", "A row or a sequence for each sequence, given at each of its steps.", any_number)
          .input("Whole", "Given whole at every step.", {.types = storable_types, .list = true, .optional = true})
          .output("Final", "The last states.", {.list = true})
          .output("Out", "A result of each step, in the place of its item.", any_number)
          .output("ContextSum", "A result summed over the steps of each sequence.", any_number)
          .output("Total", "A result summed over all steps.", any_number)
          .required_attr("lod", AttrKind::lod, "It walks the innermost of these levels.")
          .attr("outputs", 0, "How many of the body's results, after the states, are for Out.")
          .attr("context_sums", 0, "How many after those are for ContextSum. The rest are for Total.")
          .attr("reverse", false, "Walk each sequence from its end.")
          .attr("rewind", false, "Take the steps last first, as the gradient of a scan does.")
          .required_attr("body", AttrKind::block)
          .infer(infer_scan)
          .cost(scan_cost)
          .gradient(scan_gradient))};
}

ScanSpec scan_spec(const OpVars& scan) {
  const ScanParts<Var> inputs = scan_slots(scan.program(), scan.op().inputs);
  return {scan.attr<LoD>("lod"), scan.attr<bool>("reverse"), scan.attr<bool>("rewind"), inputs,
          inputs.deal(scan.view().types(scan.view().block("body").arguments))};
}

ScanParts<Var> append_scan(const ScanSpec& spec, const std::function<ScanParts<Var>(const ScanParts<Var>&)>& body) {
  const Builder builder(spec.inputs.states.front());
  ScanParts<Var> results;
  const BuiltBlock block = builder.block(spec.arguments.all(), [&](const std::vector<Var>& arguments) {
    results = body(spec.inputs.deal(arguments));
    return results.all();
  });
  const ScanParts<Var>& in = spec.inputs;
  const Inputs inputs{
      {"Init", in.states}, {"X", in.steps}, {"Context", in.context}, {"Whole", joined({in.whole, block.captures})}};
  return results.deal(builder
                          .append_op("scan", inputs,
                                     {{"lod", spec.lod},
                                      {"outputs", results.steps.size()},
                                      {"context_sums", results.context.size()},
                                      {"reverse", spec.reverse},
                                      {"rewind", spec.rewind},
                                      {"body", block.id}})
                          .all());
}

ScanResult scan(const std::vector<Var>& inputs, const std::vector<Var>& initial_states, const Cell& cell,
                const ScanOptions& options, Location where) {
  require(!inputs.empty() && !initial_states.empty(), "{}: scan needs an input and a state", where);
  Program& program = inputs.front().program();
  const std::string prefix = block_prefix(program, "step");
  const Dim rows = Dim::symbol(prefix + ".rows");
  std::optional<ProvenanceScope> scope(std::in_place, program, Provenance{where});
  ScanSpec spec{{}, options.reverse, false, {initial_states, inputs, options.context}, {}};
  with_place(program.cursor.provenance->where, [&] {
    spec.lod = levels_down_to(inputs.front().type(), options.level);
    for (const Var& state : initial_states) spec.arguments.states.push_back(state.type().with_rows(rows));
    for (const Var& input : inputs)
      spec.arguments.steps.push_back(
          dealt_type(input.type(), levels_below(input.type(), spec.lod.size()), prefix, rows));
    for (const Var& each : options.context) {
      spec.arguments.context.push_back(
          dealt_type(each.type(), levels_below(each.type(), spec.lod.size() - 1), prefix + ".context", rows));
    }
  });

  size_t outputs = 0;
  ScanParts<Var> results = append_scan(spec, [&](const ScanParts<Var>& in) {
    scope.reset();  // the cell's ops belong to the cell's own lines
    CellResult given = cell({in.steps, in.states, in.context});
    scope.emplace(program, Provenance{where});
    require(given.states.size() == in.states.size(), "{}: the scan has {} states, but its cell gives {}", where,
            in.states.size(), given.states.size());
    for (Var& state : given.states) state = with_step_rows(state, rows);
    for (Var& output : given.outputs) output = with_step_rows(output, rows);
    if (given.outputs.empty()) given.outputs = given.states;
    outputs = given.outputs.size();
    // The incoming states are for the gradient. A pass drops them if there is none.
    return ScanParts<Var>{given.states, joined({given.outputs, in.states})};
  });
  results.steps.resize(outputs);
  return {results.steps, results.states};
}

Var zero_state(const Arg& x, const Shape& row_shape, int level) {
  const ProvenanceScope scope(x);
  const Dim groups = with_place(x.where, [&] { return levels_down_to(x.type(), level).back().groups(); });
  return fill_constant(Builder(x), joined<Dim>({{groups}, row_shape}), is_float(x.dtype()) ? x.dtype() : f32, 0);
}

}  // namespace lodc
