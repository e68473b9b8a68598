#include "random_programs/checks.h"

#include <cmath>

#include "random_programs/generator.h"

namespace lodc::test {
namespace {

/// Floats may differ by rounding, in proportion to the largest of them.
void require_close(const LoDTensor& actual, const LoDTensor& wanted, const std::string& name) {
  require(actual.dtype() == wanted.dtype() && actual.dims() == wanted.dims(), "{} is {}, not {}", name,
          describe(actual), describe(wanted));
  require(actual.lengths() == wanted.lengths(), "{} has lengths {}, not {}", name, actual.lengths(), wanted.lengths());
  const std::vector<double> a = actual.to_vector();
  const std::vector<double> b = wanted.to_vector();
  double largest = 1;
  for (const double value : b) largest = std::max(largest, std::abs(value));
  const double tolerance = is_float(wanted.dtype()) ? largest * (wanted.dtype() == f32 ? 2e-4 : 1e-10) : 0;
  for (size_t k = 0; k < a.size(); ++k) {
    if (!(std::abs(a[k] - b[k]) <= tolerance)) fail("element {} of {} is {}, not {}", k, name, a[k], b[k]);
  }
}

void require_close(const TensorMap& actual, const TensorMap& wanted) {
  for (const auto& [name, value] : wanted) require_close(actual.at(name), value, name);
}

void require_round_trip(const std::string& text) {
  const std::string again = to_string(parse_program(text));
  require(again == text, "the text\n{}\nis read back as\n{}", text, again);
}

/// Each extent and level must have one value in all the tensors of a run, and each dimension must follow from those.
class TypeChecker {
 public:
  void add(const Type& type, const LoDTensor& tensor) {
    require(type.dtype == tensor.dtype() && type.shape.size() == tensor.dims().size() &&
                type.lod.size() == tensor.lod().size(),
            "{} was inferred for {}", type, describe(tensor));
    for (size_t k = 0; k < type.lod.size(); ++k) {
      const Offsets& offsets = tensor.lod()[k];
      require(levels_.emplace(type.lod[k], offsets).first->second == offsets, "{} has two values", type.lod[k]);
      bind(type.lod[k].groups(), std::ssize(offsets) - 1);
      bind(type.lod[k].items(), offsets.back());
    }
    for (size_t axis = 0; axis < type.shape.size(); ++axis) bind(type.shape[axis], tensor.dims()[axis]);
  }

 private:
  void bind(Dim dim, int64_t size) {
    const bool follows = std::ranges::all_of(dim.symbols(), [&](Dim symbol) { return sizes_.contains(symbol); });
    const int64_t inferred =
        follows ? dim.evaluate([&](Dim symbol) { return sizes_.at(symbol); }) : sizes_.emplace(dim, size).first->second;
    require(inferred == size, "{} is {}, but the run gives {}", dim, inferred, size);
  }

  std::unordered_map<Dim, int64_t> sizes_;
  std::unordered_map<Level, Offsets> levels_;
};

void require_inferred_types(const Program& program, const TensorMap& feeds, const TensorMap& results) {
  TypeChecker checker;
  for (const auto& [name, feed] : feeds) checker.add(program.var(program.lookup(name)).type, feed);
  for (const auto& [name, var] : program.outputs) checker.add(program.var(var).type, results.at(name));
}

class Checks {
 public:
  explicit Checks(uint64_t seed)
      : seed_(seed), random_(~seed), made_(random_program(seed, random_.chance(0.6) ? f32 : f64)) {}

  void run() {
    const std::string text = to_string(made_.whole);
    try {
      require_round_trip(text);
      const auto fast = optimised();
      // The oracle comes through the text form, which shows that the text means the same.
      const auto plain = compile(parse_program(text), {.inference = inference_, .optimize = false});
      with_place("optimised against -O0", [&] { compare_runs(fast, plain); });
      with_place("in a fixed arena", [&] { compare_arenas(fast); });
      if (made_.local) with_place("a batch against its sequences", [&] { compare_one_by_one(fast); });
      if (made_.smooth) with_place("finite differences", [&] { compare_gradients(); });
    } catch (const std::exception& error) {
      fail("{}\npasses switched off: {}; inference: {}\n{}", error.what(), disabled_, inference_, text);
    }
  }

 private:
  TensorMap batch(int count) { return batch_of(made_.feeds, random_examples(random_, made_.feeds, count)); }

  std::shared_ptr<const Plan> optimised() {
    // Without one pass, the later ones meet programs that they otherwise would not.
    if (random_.chance(0.25)) {
      const std::vector<std::string> required = pass_names({.optimize = false});
      std::vector<std::string> optional = pass_names();
      std::erase_if(optional, [&](const std::string& name) { return std::ranges::contains(required, name); });
      disabled_ = {random_.one_of(optional)};
    }
    bool lowered = false;
    std::string last;
    const auto dump = [&](const std::string& pass, const std::string& text) {
      lowered = lowered || pass == "lower";
      if (!lowered && text != last) with_place("after " + pass, [&] { require_round_trip(last = text); });
    };
    return compile(made_.whole, {.inference = inference_, .disable = disabled_, .verify = true, .dump = dump});
  }

  void compare_runs(const std::shared_ptr<const Plan>& fast_plan, const std::shared_ptr<const Plan>& plain_plan) {
    Scope fast_scope;
    initialize(made_.whole, fast_scope);
    Scope plain_scope = fast_scope;
    Executor fast(fast_plan, fast_scope, {.threads = 1 + random_.below(3)});
    Executor plain(plain_plan, plain_scope, {.threads = 1});
    TensorMap kept;
    TensorMap kept_copy;
    for (const int count : {3, random_.below(2), random_.chance(0.1) ? random_.one_of({60, 60, 250}) : 5, 2}) {
      if (random_.chance(0.2)) try_bad_batch(fast, fast_scope);
      const TensorMap feeds = batch(count);
      const TensorMap before = clone(feeds);
      const TensorMap wanted = plain.run(feeds).by_name();
      const bool as_views = random_.chance(0.3);
      const TensorMap results = (as_views ? fast.run_views(feeds) : fast.run(feeds)).by_name();
      require_close(results, wanted);
      require_close(fast_scope.tensors(), plain_scope.tensors());
      require(feeds == before && kept == kept_copy, "a run changed its feeds, or the results of an earlier run");
      if (!as_views) kept_copy = clone(kept = random_.chance(0.5) ? results : TensorMap());
      require_inferred_types(made_.whole, feeds, results);
    }
  }

  static TensorMap clone(TensorMap tensors) {
    for (auto& [name, tensor] : tensors) tensor = tensor.clone();
    return tensors;
  }

  /// A run that meets an id outside its table must change nothing.
  void try_bad_batch(Executor& executor, Scope& scope) {
    TensorMap feeds = batch(2);
    std::ranges::fill(feeds.at("ids").mutable_values<int64_t>(), 2 * vocabulary);
    const TensorMap before = clone(scope.tensors());
    const uint64_t step = scope.step;
    try {
      executor.run(feeds);
    } catch (const Error&) {
      return require(scope.tensors() == before && scope.step == step, "a run that failed changed the Scope");
    }
    for (const auto& [name, value] : before) scope.set(name, value);
    scope.step = step;
  }

  void compare_arenas(const std::shared_ptr<const Plan>& plan) {
    const auto unbounded = [](const OpDesc& op) { return op.type() == "while" && !op.new_levels.empty(); };
    if (std::ranges::any_of(plan->program.ops(), unbounded)) return;
    const TensorMap feeds = batch(2);
    Scope own_scope;
    Scope fixed_scope;
    Executor own(plan, own_scope, {.threads = 1});
    const size_t bytes = own.arena_bytes(feeds);
    if (constexpr size_t most_bytes = 1 << 20; bytes > most_bytes) return;
    std::vector<double> memory(bytes / sizeof(double) + 1, std::nan(""));
    const auto arena = std::as_writable_bytes(std::span(memory)).first(bytes);
    require_close(Executor(plan, fixed_scope, {.threads = 1, .arena = arena}).run(feeds).by_name(),
                  own.run(feeds).by_name());
    require_close(fixed_scope.tensors(), own_scope.tensors());
  }

  void compare_one_by_one(const std::shared_ptr<const Plan>& plan) {
    Scope scope;
    Executor executor(plan, scope, {.threads = 1});
    const std::vector<TensorMap> examples = random_examples(random_, made_.feeds, 4);
    const Results together = executor.run(batch_of(made_.feeds, examples));
    std::vector<Results> alone;
    alone.reserve(examples.size());
    for (const TensorMap& example : examples) alone.push_back(executor.run(example));
    for (const auto& [name, var] : made_.whole.outputs) {
      std::vector<LoDTensor> rest;
      for (size_t k = 1; k < alone.size(); ++k) rest.push_back(alone[k][name]);
      const bool per_sequence = !made_.whole.var(var).type.numel().is_constant();
      require_close(together[name], per_sequence ? appended(alone[0][name], rest) : rest.back(), name);
    }
  }

  void compare_gradients() {
    const RandomProgram precise = made_.feeds.dtype == f64 ? made_ : random_program(seed_, f64);
    const TensorMap feeds = batch_of(precise.feeds, random_examples(random_, precise.feeds, 3));
    // With the default step, rounding in a sum over thousands of outputs reaches the tolerance.
    const GradientReport report = check_gradients(precise.forward, feeds, {.step = 1e-5, .most_elements = 3});
    require(report.failure.empty(), "{}", report.failure);
  }

  uint64_t seed_;
  Random random_;
  RandomProgram made_;
  bool inference_ = random_.chance(0.05);
  std::vector<std::string> disabled_;
};

}  // namespace

void check_random_program(uint64_t seed) { Checks(seed).run(); }

}  // namespace lodc::test
