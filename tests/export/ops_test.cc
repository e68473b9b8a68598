// Many ops go into one program, since it is the compiler that takes the time.

#include <lodc/operators/pointwise/pointwise.h>

#include <set>

#include "export/band_kernel.h"
#include "export/exported.h"
#include "support/op_examples.h"

namespace lodc::test {
namespace {

/// Program texts side by side, with a prefix on the names of each one's feeds and results.
class Medley {
 public:
  void add(const std::string& text, const TensorMap& given, const std::string& label) {
    const std::string prefix = fmt::format("{}{}_", label, count_++);
    const size_t end = text.rfind("return ");
    std::set<std::string> names;
    for (const std::string& name : split_outside_brackets(text.substr(end + 7), ", ")) {
      names.insert(name);
      results_.push_back(prefix + name);
    }
    for (const auto& [name, feed] : given) {
      names.insert(name);
      feeds[prefix + name] = feed;
    }
    const auto in_word = [](char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; };
    for (auto at = text.begin(), last = at + static_cast<ptrdiff_t>(end); at != last;) {
      const auto next = in_word(*at) ? std::find_if_not(at, last, in_word) : at + 1;
      const std::string word(at, next);
      const bool is_name = names.contains(word) && *next != '=' && *next != '(' && !text_.ends_with('.');
      text_ += is_name ? prefix + word : word;
      at = next;
    }
  }

  Program program() const { return parse_program(fmt::format("{}return {}", text_, fmt::join(results_, ", "))); }

  /// Bounds that the feeds just meet, and a loose one for what only the data tells.
  std::map<std::string, int64_t> bounds(const Program& program) const {
    std::map<std::string, int64_t> max;
    for (const auto& [name, feed] : feeds) {
      const Type& type = program.var(program.lookup(name)).type;
      if (type.rank() > 0 && !type.dim(0).is_constant()) max[type.dim(0).name()] = feed.dims()[0];
      for (size_t k = 0; k < type.lod.size(); ++k) {
        const Ints lengths = feed.lengths()[k];
        if (!type.lod[k].groups().is_constant()) max[type.lod[k].groups().name()] = std::ssize(lengths);
        max[type.lod[k].name()] = lengths.empty() ? 0 : std::ranges::max(lengths);
      }
    }
    for (const OpDesc& op : program.ops()) {
      for (const NewLevel& made : op.new_levels) {
        if (op.type() == "sequence_mask" || op.type() == "while") max[made.level.items().name()] = 300;
      }
    }
    return max;
  }

  TensorMap feeds;

 private:
  int count_ = 0;
  std::string text_;
  std::vector<std::string> results_;
};

TEST_CASE("every built-in op can be exported") {
  const std::set<std::string> written_by_the_exporter{"assign_value",           "cond", "fused_map", "fused_matmul",
                                                      "fused_quantized_matmul", "scan", "while",     "while_grad"};
  for (const OpSchema& schema : builtin_schemas()) {
    INFO(schema.type());
    const bool has_kernel = std::ranges::any_of(
        all_dtypes, [&](DType dtype) { return schema.find_kernel(Device::reference, dtype) != nullptr; });
    CHECK((!has_kernel || schema.is_alias() || schema.find_trait<Pointwise>() != nullptr ||
           schema.find_trait<Exportable>() != nullptr || written_by_the_exporter.contains(schema.type())));
  }
}

TEST_CASE("every op's example is true of an exported model") {
  Medley medley;
  std::vector<LoDTensor> wanted;
  for (const OpSchema& schema : builtin_schemas()) {
    if (schema.docs().example.empty()) continue;
    const Example example(schema.docs().example);
    medley.add(example.text, example.feeds, schema.type());
    for (const std::string& result : example.results) wanted.push_back(parse_tensor(result));
  }
  const Program program = medley.program();
  // Folded, the examples with no feed would leave nothing to run.
  const Exported exported(program, {}, {.max = medley.bounds(program), .compile = {.disable = {"fold_constants"}}});
  const TensorMap results = exported.run(medley.feeds);
  REQUIRE(program.outputs.size() == wanted.size());
  for (size_t k = 0; k < wanted.size(); ++k) {
    INFO(program.outputs[k].name);
    CHECK_CLOSE(results.at(program.outputs[k].name), wanted[k]);
  }
  // There, int32_t is not int, and a size has 32 bits.
  if (!shell("command -v arm-none-eabi-g++ || true").empty()) {
    shell(fmt::format("arm-none-eabi-g++ -std=c++20 -mcpu=cortex-m4 -Wall -Wextra -Werror -fsyntax-only '{}'",
                      (exported.folder / "model.cc").string()));
  }
}

// Too slow for every run. LODC_CASES names the family.
TEST_CASE("op cases are true of an exported model", "[.cases]") {
  Medley medley;
  std::vector<std::optional<LoDTensor>> wanted;
  for (const OpCase& each : op_cases(environment("LODC_CASES"))) {
    if (each.batch != "nested" && each.batch != "empty sequences" && each.batch != "no sequences") continue;
    std::string text = each.text;
    for (size_t at = 0; (at = text.find("FLOAT")) != std::string::npos;) text.replace(at, 5, "f32");
    medley.add(text, each.feeds(f32), each.op);
    for (const Output& output : each.program(f32).outputs)
      wanted.push_back(each.wanted.contains(output.name) ? std::optional(each.wanted.at(output.name)) : std::nullopt);
  }
  const Program program = medley.program();
  const TensorMap results = Exported(program, {}, {.max = medley.bounds(program)}).run(medley.feeds);
  for (size_t k = 0; k < wanted.size(); ++k) {
    INFO(program.outputs[k].name);
    if (const auto& tensor = wanted[k]) CHECK_CLOSE(results.at(program.outputs[k].name), *tensor, 2e-4);
  }
}

OpSchema band_schema(const std::string& type) {
  return OpSchema(type)
      .input("X")
      .output("Out")
      .attr("mode", "lax")
      .infer([](InferShapeContext& context) { context.set_output("Out", context.input("X")); })
      .lower([](Lowering& lowering) { lowering.params = user::Band{{0.1, 2}, user::Side::outside, {-1, 7}}; })
      .kernels<float, double>([]<class T>(const KernelContext& k) { user::band_kernel<T>(k); });
}

TEST_CASE("a user's op travels, and those that cannot are all named") {
  const Path here = Path(LODC_SOURCE_DIR) / "tests/export";
  register_op(band_schema("band").trait(exportable<user::Band>(here / "band_kernel.h", "user::band_kernel<T>(k)")));
  register_op(band_schema("lost").trait(exportable<user::Band>("nowhere.h", "kernel(k)")));
  register_op(band_schema("hosted").trait(exportable<user::Band>("lodc/passes/compile.h", "kernel(k)")));
  register_op(band_schema("untyped").trait(exportable(here / "band_kernel.h", "user::band_kernel<T>(k)")));
  for (const char* type : {"stays", "stays_too"}) register_op(band_schema(type));

  const Exported exported(parse_program("feed x: f64[3] y = band(x, mode=strict)"), {}, {});
  CHECK(exported.run({{"x", "f64[0, 0.1, 3]"_t}}).at("y") == "f64[7, -1, 7]"_t);
  const TensorMap negative{{"x", "f64[0, -2.5, 3]"_t}};
  const Exported::Outcome refused = exported.call(exported.inputs(negative));
  CHECK(refused.status == Status::bad_value);
  CHECK_MENTIONS(refused.error, "band: -2.500000 is negative");

  const auto attempt = [&](const std::string& ops) {
    export_model(exported.folder / "more", parse_program("feed x: f32[3] feed c: bool[1] " + ops), {});
  };
  CHECK_FAILS(attempt("y = stays(x) z = cond(c, [y], if_true={ (a: f32[3]) b = stays_too(a) return b }, "
                      "if_false={ (a: f32[3]) return a })"),
              "Exportable", ": stays\n", ": stays_too");
  CHECK_FAILS(attempt("y = lost(x)"), "lost", "nowhere.h", "cannot open");
  CHECK_FAILS(attempt("y = hosted(x)"), "hosted", "lodc/passes/compile.h needs the lodc library");
  CHECK_FAILS(attempt("y = untyped(x)"), "untyped", "params");
  CHECK(!std::filesystem::exists(exported.folder / "more"));
}

}  // namespace
}  // namespace lodc::test
