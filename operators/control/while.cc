#include "lodc/operators/control/while.h"

#include <deque>

#include "lodc/framework/runtime/body_runner.h"
#include "lodc/operators/control/block_support.h"
#include "lodc/operators/control/branch.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

enum Slot { cond_slot, init_slot, whole_slot, seed_slot };

/// The types of a loop's carried values: at the start, as its body takes them, and as its body gives them.
struct Carried {
  std::vector<Type> initial;
  std::vector<Type> taken;
  std::vector<Type> given;

  explicit Carried(const OpView& op) : initial(op.inputs("Init")) {
    const Block& body = op.block("body");
    Dealer<Type> arguments(op.types(body.arguments));
    Dealer<Type> results(op.types(body.results));
    const Type again = results.take(1).front();
    require(op.input("Cond").numel() == 1 && again.dtype == boolean && again.numel() == 1,
            "a condition must be one bool");
    taken = arguments.take(initial.size());
    given = results.rest();
    require(arguments.rest() == op.inputs("Whole"), "its body must take each of Whole as it is");
    require(given.size() == initial.size(), "it carries {} values, but its body gives {}", initial.size(),
            given.size());
    for (size_t k = 0; k < initial.size(); ++k) {
      const bool may_vary = initial[k].rank() > 0 && taken[k].rank() > 0 && !taken[k].dim(0).is_constant();
      const auto fits = [&](const Type& type) {
        if (!may_vary || type.rank() == 0) return type == initial[k];
        return type.lod.size() == initial[k].lod.size() && type.with_rows(1) == initial[k].with_rows(1);
      };
      require(fits(taken[k]), "its body cannot take {} as {}", initial[k], taken[k]);
      require(fits(given[k]), "carried value {} starts as {}, and cannot become {}{}", k, initial[k], given[k],
              may_vary ? "" : "; if its rows change, list it as varying");
    }
  }

  /// True if the value is known to end with the type that it starts with.
  bool keeps_type(size_t k) const { return given[k] == taken[k] || given[k] == initial[k]; }
};

/// A value that varies ends with levels of its own, under one more that has a single sequence and so counts the rest.
void infer_while(InferShapeContext& context) {
  const Carried carried(context);
  for (size_t k = 0; k < carried.initial.size(); ++k) {
    if (carried.keeps_type(k)) {
      context.set_output("Out", carried.initial[k]);
      continue;
    }
    LoD lod;
    for (size_t depth = 0; depth <= carried.initial[k].lod.size(); ++depth) {
      lod.push_back(context.fresh_level(fmt::format("loop{}.{}", k, depth), lod.empty() ? 1 : lod.back().items(),
                                        NewLevel::unbounded));
    }
    context.set_output("Out", carried.initial[k].with_rows(lod.back().items(), {lod.begin() + 1, lod.end()}));
  }
}

void set_arguments(BodyRunner& body, const KernelContext& k, const std::vector<LoDTensor>& carried) {
  for (int index = 0; index < std::ssize(carried); ++index) body.set(index, carried[index]);
  for (int index = 0; index < k.input_count(whole_slot); ++index)
    body.set(static_cast<int>(carried.size()) + index, k.input(whole_slot, index));
}

/// Runs the loop. Its values stay until the next run: those of every pass, or else only the last two sets.
class Loop {
 public:
  /// Returns the number of passes.
  size_t run(const KernelContext& k, bool keep_all) {
    keep_all_ = keep_all;
    body_.attach(k, 0, k.threads());
    const int count = k.input_count(init_slot);
    for (int index = 0; index < count; ++index) copy_operand(k.input(init_slot, index), before(0, count)[index]);
    size_t pass = 0;
    for (bool again = *k.input(cond_slot).data<bool>(); again; ++pass) {
      k.stop_if_cancelled();
      set_arguments(body_, k, before(pass, count));
      body_.run(pass);
      again = *body_.result(0).data<bool>();
      for (int index = 0; index < count; ++index) copy_operand(body_.result(index + 1), before(pass + 1, count)[index]);
    }
    last_ = &before(pass, count);
    return pass;
  }

  std::vector<LoDTensor>& before(size_t pass, size_t count) {
    const size_t place = keep_all_ ? pass : pass % 2;
    if (place == stack_.size()) stack_.emplace_back(count);
    return stack_[place];
  }
  const std::vector<LoDTensor>& last() const { return *last_; }

 private:
  BodyRunner body_;
  std::deque<std::vector<LoDTensor>> stack_;
  const std::vector<LoDTensor>* last_ = nullptr;
  bool keep_all_ = false;
};

/// The positions of the values that end with new levels.
using Varying = std::vector<size_t>;

void measure_while(const KernelContext& k) {
  auto& loop = k.workspace<Loop>();
  loop.run(k, false);
  int level = 0;
  for (const size_t index : k.params<Varying>()) {
    const LoDTensor& value = loop.last()[index];
    k.new_offsets(level++).back() = value.lod().empty() ? value.dims()[0] : std::ssize(value.lod().front()) - 1;
    for (const Offsets& offsets : value.lod()) k.set_new_offsets(level++, offsets);
  }
}

void while_kernel(const KernelContext& k) {
  auto& loop = k.workspace<Loop>();
  if (k.params<Varying>().empty()) loop.run(k, false);  // otherwise, measuring has run it
  for (int index = 0; index < k.output_count(0); ++index) {
    store_result(loop.last()[index].data(), loop.last()[index].numel(), k.output(0, index));
  }
}

void while_gradient(GradOpMaker& g) {
  const Carried carried(g.view());
  const size_t count = carried.initial.size();
  std::vector<Var> seeds;
  std::vector<bool> wanted(count, true);
  seeds.reserve(count);
  for (size_t k = 0; k < count; ++k) seeds.push_back(g.output_grad("Out", k));
  for (size_t k = 0; k < g.op().input("Whole").size(); ++k) wanted.push_back(g.wants("Whole", k));
  Ints summed;
  // What the body gives may have sizes that it works out itself, which its gradient cannot be told from outside.
  std::vector<Type> seed_types = carried.given;
  const std::string prefix = block_prefix(g.program(), "seed");
  for (size_t k = 0; k < count; ++k) {
    if (!carried.keeps_type(k)) seed_types[k] = loosened(seed_types[k], fmt::format("{}.{}", prefix, k));
  }
  const BuiltBlock backward =
      g.builder().block(joined({carried.taken, g.view().inputs("Whole"), seed_types}), [&](const auto& in) {
        Dealer<Var> dealer(in);
        const std::vector<Var> arguments = dealer.take(wanted.size());
        const std::vector<Var> gradients =
            g.block_gradients(g.attr<BlockId>("body"), arguments, joined<Var>({{Var()}, dealer.rest()}), wanted);
        std::vector<Var> results;
        for (size_t k = 0; k < gradients.size(); ++k) {
          if (k < count || gradients[k]) results.push_back(gradients[k] ? gradients[k] : zeros_like(arguments[k]));
          if (k >= count && gradients[k]) summed.push_back(static_cast<int64_t>(k - count));
        }
        return results;
      });
  const OpResult result = g.builder().append_op(
      "while_grad",
      {{"Cond", g.input("Cond")}, {"Init", g.inputs("Init")}, {"Whole", g.inputs("Whole")}, {"OutGrad", seeds}},
      {{"summed", summed}, {"body", g.attr<BlockId>("body")}, {"backward", backward.id}});
  for (size_t k = 0; k < count; ++k) g.set_input_grad("Init", result.list("InitGrad")[k], k);
  for (size_t k = 0; k < summed.size(); ++k) g.set_input_grad("Whole", result.list("WholeGrad")[k], summed[k]);
}

void infer_while_grad(InferShapeContext& context) {
  const Carried carried(context);
  const std::vector<Type> whole = context.inputs("Whole");
  const std::vector<Type> seeds = context.inputs("OutGrad");
  const auto alike = [](const Type& a, const Type& b) {
    return a.dtype == b.dtype && a.rank() == b.rank() && a.lod.size() == b.lod.size();
  };
  require(std::ranges::equal(seeds, carried.initial, alike), "OutGrad must match the loop's results");
  std::vector<Type> results = carried.taken;
  for (const Type& type : carried.initial) context.set_output("InitGrad", type);
  for (const int64_t k : context.attr<Ints>("summed")) {
    require(k >= 0 && k < std::ssize(whole) && is_float(whole[k].dtype), "summed must list floats of Whole");
    context.set_output("WholeGrad", results.emplace_back(whole[k]));
  }
  const Block& backward = context.block("backward");
  Dealer<Type> arguments(context.types(backward.arguments));
  const auto alike_in_rows = [&](const Type& a, const Type& b) {
    return alike(a, b) && (a.rank() == 0 || a.with_rows(1) == b.with_rows(1));
  };
  require(arguments.take(carried.taken.size()) == carried.taken && arguments.take(whole.size()) == whole &&
              std::ranges::equal(arguments.rest(), carried.given, alike_in_rows) &&
              context.types(backward.results) == results,
          "its backward block does not match its body");
}

struct Rewind {
  Loop loop;
  BodyRunner backward;
  std::array<std::vector<LoDTensor>, 2> gradients;
};

void while_grad_kernel(const KernelContext& k) {
  auto& [loop, backward, gradients] = k.workspace<Rewind>();
  const int count = k.input_count(init_slot);
  const size_t passes = loop.run(k, true);
  backward.attach(k, 1, k.threads());
  for (auto& set : gradients) set.resize(count);
  for (int index = 0; index < count; ++index) copy_operand(k.input(seed_slot, index), gradients[0][index]);
  for (int index = 0; index < k.output_count(1); ++index) {
    std::fill_n(k.output(1, index).data<std::byte>(), k.output(1, index).numel() * size_of(k.output(1, index).dtype()),
                std::byte{0});
  }
  for (size_t pass = passes; pass-- > 0; std::swap(gradients[0], gradients[1])) {
    set_arguments(backward, k, loop.before(pass, count));
    for (int index = 0; index < count; ++index)
      backward.set(count + k.input_count(whole_slot) + index, gradients[0][index]);
    backward.run(pass);
    for (int index = 0; index < count; ++index) copy_operand(backward.result(index), gradients[1][index]);
    for (int index = 0; index < k.output_count(1); ++index) {
      const ResultOperand total = k.output(1, index);
      add_floats(total.dtype(), backward.result(count + index).data<std::byte>(),
                 total.numel() * size_of(total.dtype()), total.data<std::byte>());
    }
  }
  for (int index = 0; index < count; ++index)
    store_result(gradients[0][index].data(), gradients[0][index].numel(), k.output(0, index));
}

OpSchema loop_schema(const char* type, const char* summary) {
  return OpSchema(type, summary)
      .input("Cond", "One bool: whether to make the first pass.", {.types = {boolean}})
      .input("Init", "The carried values, which are the body's first arguments.", {.list = true})
      .input("Whole", "The body's other arguments.", {.types = storable_types, .list = true, .optional = true})
      .required_attr("body", AttrKind::block, "Gives whether to go on, and then the carried values.")
      .runs_blocks()
      .cost([](const OpView& op, Cost& cost) { cost += block_cost(op, "body"); });
}

}  // namespace

Type loosened(const Type& type, const std::string& name) {
  const Dim rows = Dim::symbol(name + ".rows");
  return type.with_rows(rows, fed_lod(name, static_cast<int>(type.lod.size()), rows));
}

OpSchema while_op() {
  return loop_schema("while",
                     "Replaces values by a body's results for as long as it says to go on. Their rows and offsets may "
                     "change from "
                     "pass to pass. The cost is that of one pass.")
      .example(
          "c = bool[1]; x = [3]; while(c, [x], body={ (a: f32[1]) b = square(a) limit = fill_constant(shape=[], "
          "value=20) "
          "go = less_than(b, limit) return go, b }) -> [81]")
      .onnx("Loop")
      .output("Out", "The last carried values.", {.list = true})
      .site()
      .infer(infer_while)
      .gradient(while_gradient)
      .first_order_only()
      .lower([](Lowering& lowering) {
        const Carried carried(lowering);
        Varying varying;
        for (size_t k = 0; k < carried.initial.size(); ++k) {
          if (!carried.keeps_type(k)) varying.push_back(k);
        }
        lowering.params = varying;
      })
      .measure(measure_while)
      .kernel(boolean, while_kernel);
}

OpSchema while_grad_op() {
  return loop_schema("while_grad",
                     "Runs a loop again, keeping the values of each pass, and takes gradients back through them.")
      .input("OutGrad", "", {.list = true})
      .output("InitGrad", "", {.list = true})
      .output("WholeGrad", "", {.list = true, .optional = true})
      .attr("summed", Ints{}, "Which of Whole get a gradient.")
      .required_attr("backward", AttrKind::block, "The gradient of one pass.")
      .infer(infer_while_grad)
      .final_gradient("while")
      .kernel(boolean, while_grad_kernel);
}

std::vector<Var> while_loop(const LoopCondition& condition, const BlockBody& body, const std::vector<Var>& initial,
                            const WhileOptions& options, Location where) {
  require(!initial.empty(), "{}: while_loop needs a value to carry", where);
  const Builder builder(initial.front());
  const std::string prefix = block_prefix(builder.program(), "pass");
  std::vector<Type> types = types_of(initial);
  for (const size_t k : options.varying)
    require(k < types.size() && types[k].rank() > 0, "{}: no carried value {} has rows to vary", where, k);
  for (size_t k = 0; k < types.size(); ++k) {
    const bool varies = types[k].rank() > 0 && (!types[k].dim(0).is_constant() || !types[k].lod.empty());
    if (varies || std::ranges::contains(options.varying, k))
      types[k] = loosened(types[k], fmt::format("{}.{}", prefix, k));
  }
  const Var first = condition(initial);
  const BuiltBlock block = builder.block(types, [&](const std::vector<Var>& carried) {
    const std::vector<Var> next = body(carried);
    require(next.size() == carried.size(), "{}: the loop carries {} values, but its body gives {}", where,
            carried.size(), next.size());
    return joined<Var>({{condition(next)}, next});
  });
  return builder
      .append_op("while", {{"Cond", first}, {"Init", initial}, {"Whole", block.captures}}, {{"body", block.id}}, {},
                 where)
      .all();
}

}  // namespace lodc
