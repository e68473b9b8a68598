// Paddle programs made here, for what no recording covers: unusual control flow, and bad files.

#include <lodc/formats/paddle/wire.h>

#include <fstream>

#include "support/testing.h"

namespace lodc::test {
namespace {

namespace fs = std::filesystem;
using paddle::Attr;
using paddle::AttrType;
using paddle::Op;

constexpr int32_t bools = 0;
constexpr int32_t longs = 3;
constexpr int32_t floats = 5;

Attr integer(int64_t value) { return {AttrType::one_int, {value}}; }
Attr integers(std::vector<int64_t> values) { return {AttrType::ints, std::move(values)}; }
Attr real(double value) { return {AttrType::one_float, {}, {value}}; }
Attr text(const std::string& value) { return {AttrType::one_string, {}, {}, {value}}; }

/// An op with the slots X, perhaps Y, and Out.
Op op(const std::string& out, const std::string& type, const paddle::Names& in, decltype(Op::attrs) attrs = {}) {
  Op made{type, {}, {{"Out", {out}}}, std::move(attrs)};
  for (size_t k = 0; k < in.size(); ++k) made.inputs[k == 0 ? "X" : "Y"] = {in[k]};
  return made;
}
Op fill(const std::string& out, double value, int32_t element = longs) {
  return op(out, "fill_constant", {}, {{"shape", integers({1})}, {"value", real(value)}, {"dtype", integer(element)}});
}
Op at_index(const std::string& out, const std::string& type, const std::string& x, const std::string& index) {
  return {type, {{"X", {x}}, {"I", {index}}}, {{"Out", {out}}}};
}
Op loop(const std::string& condition, int64_t block) {
  return {"while", {{"Condition", {condition}}}, {}, {{"sub_block", {AttrType::one_block, {block}}}}};
}

class PaddleModel {
 public:
  paddle::Description program{{paddle::Block()}};

  PaddleModel& feed(const std::string& name, std::vector<int64_t> dims, int32_t element = floats,
                    int32_t lod_level = 0) {
    program.blocks[0].variables[name] = {.element = element, .dims = std::move(dims), .lod_level = lod_level};
    return add({{"feed", {}, {{"Out", {name}}}, {{"col", integer(feeds_++)}}}});
  }
  PaddleModel& parameter(const std::string& name, const LoDTensor& value) {
    program.blocks[0].variables[name] = {
        .element = floats, .dims = {value.dims().begin(), value.dims().end()}, .persistable = true};
    values_[name] = value;
    return *this;
  }
  PaddleModel& array(const std::string& name) {
    program.blocks[0].variables[name] = {.kind = paddle::Kind::tensor_array};
    return *this;
  }
  PaddleModel& add(const std::vector<Op>& ops, size_t block = 0) {
    if (block == program.blocks.size()) program.blocks.push_back({0});
    std::ranges::copy(ops, std::back_inserter(program.blocks[block].ops));
    return *this;
  }
  PaddleModel& fetch(const std::string& name) { return add({{"fetch", {{"X", {name}}}, {}, {{"col", integer(0)}}}}); }

  Path operator/(const std::string& name) const { return folder_ / name; }
  const Path& folder() const { return folder_.path(); }
  /// With the parameters in one file, if that is named.
  const Path& save(const std::string& program_file = "__model__", const std::string& combined = "") const {
    write_file(folder_ / program_file, paddle::to_protobuf(program));
    if (!combined.empty()) write_tensors(folder_ / combined, values_);
    for (const auto& each : combined.empty() ? values_ : TensorMap()) write_tensors(folder_ / each.first, {each});
    return folder();
  }
  LoDTensor run(const TensorMap& feeds) const {
    const Model model = load_model(save());
    return run_both_ways(model.program, feeds, {}, model.scope).begin()->second;
  }

  static void write_tensors(const Path& path, const TensorMap& tensors) {
    AtomicFile file(path);
    for (const auto& each : tensors) paddle::write_record(file, each.second);
    file.commit();
  }

 private:
  TemporaryFolder folder_;
  TensorMap values_;
  int64_t feeds_ = 0;
};

void add_line(PaddleModel& model) {
  model.feed("x", {-1, 2}).parameter("w", "[[1], [10]]"_t).parameter("b", "[100]"_t);
  model.add({op("h", "mul", {"x", "w"}), op("y", "elementwise_add", {"h", "b"})}).fetch("y");
}

void check_line(const Path& path, const LoadOptions& options = {}) {
  const Model model = load_model(path, options);
  CHECK_CLOSE(run_both_ways(model.program, {{"x", "[[1, 2]]"_t}}, {}, model.scope).at("y"), "[[121]]"_t);
}

TEST_CASE("a Paddle model is found by its folder, prefix or file", "[paddle]") {
  for (const auto& [program, parameters] :
       std::vector<std::pair<std::string, std::string>>{{"__model__", ""},
                                                        {"__model__", "__params__"},
                                                        {"model", "params"},
                                                        {"net.v2.pdmodel", "net.v2.pdiparams"}}) {
    PaddleModel model;
    add_line(model);
    check_line(model.save(program, parameters));
    check_line(model / program);
    if (program.ends_with(".pdmodel")) {
      check_line(model / "net.v2");
      check_line(model / parameters);
      model.save("other.pdmodel");
      CHECK_FAILS(load_model(model.folder()), "several programs", "net.v2.pdmodel, other.pdmodel");
    }
  }
  PaddleModel model;
  add_line(model);
  model.save("graph", "weights");
  check_line(model / "graph", {.parameter_file = model / "weights"});
  CHECK_FAILS(load_model(model / "graph"), "its parameters are missing");
  CHECK(load_model(model / "graph", {.weights = Weights::if_present}).scope.tensors().empty());
  CHECK_FAILS(load_model(model.folder()), "it has no Paddle program");
}

TEST_CASE("a Paddle model cut short anywhere is refused", "[paddle]") {
  PaddleModel model;
  add_line(model);
  model.save("m.pdmodel", "m.pdiparams");
  for (const std::string name : {"m.pdmodel", "m.pdiparams"}) {
    const std::string whole = read_file(model / name);
    // The last field of a program is its version, which old files lack.
    for (size_t size = 0; size + (name == "m.pdmodel" ? 4 : 0) < whole.size(); ++size) {
      std::ofstream(model / name, std::ios::binary) << whole.substr(0, size);
      CHECK_FAILS(load_model(model / "m"), name);
    }
    write_file(model / name, whole);
  }
}

TEST_CASE("Paddle files that do not belong together are refused", "[paddle]") {
  PaddleModel model;
  add_line(model);
  model.save("m.pdmodel", "m.pdiparams");
  const std::string program = read_file(model / "m.pdmodel");
  const std::string parameters = read_file(model / "m.pdiparams");
  const auto with = [&](const std::string& name, const std::string& bytes) {
    write_file(model / "m.pdmodel", program);
    write_file(model / "m.pdiparams", parameters);
    write_file(model / name, bytes);
    return model / "m";
  };
  CHECK_FAILS(load_model(with("m.pdmodel", parameters)), "m.pdmodel", "it holds parameters, not a program");
  CHECK_FAILS(load_model(with("m.pdiparams", program)), "m.pdiparams", "it holds a program, not parameters");
  CHECK_FAILS(load_model(with("m.pdiparams", parameters + parameters)), "bytes are left after its 2 tensors");
  CHECK_FAILS(load_model(with("m.pdmodel", "version https://git-lfs.github.com/spec/v1\n")), "not a Paddle program");

  // An f32 tensor of [2^20, 2^20].
  const std::string huge =
      std::string(16, '\0') + std::string("\x0a\0\0\0\x08\x05\x10\x80\x80\x40\x10\x80\x80\x40", 14);
  CHECK_FAILS(load_model(with("m.pdiparams", huge)), "the parameter b", "4398046511104 more bytes are declared");
  std::string empty_ops;
  for (int k = 0; k < 2'000'000; ++k) empty_ops.append("\x22\0", 2);
  CHECK_FAILS(load_model(with("m.pdmodel", "\x0a\x80\x92\xf4\x01" + empty_ops)), "more than the limit of 128 MB");

  fs::remove(model / "m.pdiparams");
  model.save("m.pdmodel");
  fs::rename(model / "w", model / "b");
  CHECK_FAILS(load_model(model / "m"), "the parameter b", "declares f32[1]", "has f32[2, 1]");
  PaddleModel::write_tensors(model / "b", {{"b", "[1]"_t}});
  CHECK_FAILS(load_model(model / "m"), "/w: there is no such file");
}

TEST_CASE("a variable's name cannot lead out of the model's folder", "[paddle]") {
  PaddleModel outer;
  outer.parameter("secret", "[7]"_t).save();
  fs::create_directory(outer / "inner");
  for (const std::string& name :
       {std::string("../secret"), std::string("a/../../secret"), (outer / "secret").string()}) {
    PaddleModel model;
    model.parameter(name, "[0]"_t).add({op("y", "relu", {name})}).fetch("y");
    write_file(outer / "inner/__model__", paddle::to_protobuf(model.program));
    CHECK_FAILS(load_model(outer / "inner"), "would be a file outside it");
    Program program;
    Builder(program).parameter({f32, {1}}, {.name = name});
    Scope scope;
    CHECK_FAILS(load_parameters(outer / "inner", program, scope), "would be a file outside it");
  }
}

TEST_CASE("every unsupported op is named at once, and a user's op loads under its own name", "[paddle]") {
  PaddleModel model;
  model.feed("x", {-1}).add({op("a", "paddle_test_shift", {"x"}, {{"by", real(2)}}), op("b", "nms", {"a"})});
  model.add({op("c", "nms", {"b"}), op("d", "hash", {"c"})}).fetch("a");
  CHECK_FAILS(load_model(model.save()), "hash, nms (2 times), paddle_test_shift");

  register_op(
      OpSchema("paddle_test_shift", "Adds a number.").input("X").output("Out").attr("by", 0.0).expand([](Expansion& e) {
        e.set_output("Out", e.input("X") + e.attr<double>("by"));
      }));
  std::erase_if(model.program.blocks[0].ops, [](const Op& each) { return each.type == "nms" || each.type == "hash"; });
  CHECK_CLOSE(model.run({{"x", "[1]"_t}}), "[3]"_t);
}

TEST_CASE("what a translation does not read is refused, unless it changes nothing", "[paddle]") {
  const auto load_with = [](const std::function<void(Op&)>& change) {
    PaddleModel model;
    add_line(model);
    change(model.program.blocks[0].ops[1]);
    return error_of([&] { load_model(model.save()); });
  };
  CHECK(load_with([](Op& mul) { mul.attrs = {{"use_mkldnn", integer(1)}, {"scale_out", real(1)}}; }) == "no error");
  CHECK_MENTIONS(load_with([](Op& mul) { mul.attrs["scale_out"] = real(2); }), "__model__:2: mul", "scale_out");
  CHECK_MENTIONS(load_with([](Op& mul) { mul.attrs["novel"] = integer(0); }), "cannot honour its attribute novel");
  CHECK_MENTIONS(load_with([](Op& mul) { mul.attrs["x_num_col_dims"] = text("1"); }), "x_num_col_dims", "numbers");
  CHECK_MENTIONS(load_with([](Op& mul) { mul.inputs["Bias"] = {"b"}; }), "cannot honour its input Bias");
  CHECK_MENTIONS(load_with([](Op& mul) { mul.inputs["X"] = {"ghost"}; }), "ghost is read before it has a value");
  CHECK_MENTIONS(load_with([](Op& mul) { mul.outputs = {{"Out", {"z"}}, {"Scratch", {"h"}}}; }), "h is read",
                 "Scratch of mul");
}

TEST_CASE("unknown sizes become extents, and rewritten names become versions", "[paddle]") {
  PaddleModel model;
  model.feed("x", {-1, -1}, floats, 1).feed("other", {-1, -1}, floats, 1);
  model.program.blocks[0].variables["y"] = {.element = bools, .dims = {7}};  // which is never believed
  model.add({op("y", "elementwise_add", {"x", "other"}), op("y", "square", {"y"})}).fetch("y");
  Model loaded = load_model(model.save());
  CHECK(to_string(Builder(loaded.program).var("y").type()) == "f32[x.rows, x.dim1] over x.0");
  const TensorMap feeds{{"x", "[([1]), ([2], [3])]"_t}, {"other", "[([1], [1], [1])]"_t}};
  const TensorMap results = run_both_ways(loaded.program, feeds, {"y#0", "y"});
  CHECK_CLOSE(results.at("y#0"), "[([2]), ([3], [4])]"_t);
  CHECK_CLOSE(results.at("y"), "[([4]), ([9], [16])]"_t);
  CHECK_FAILS(load_model(model.folder(), {.shapes = {{"x", {3}}}}), "the feed x", "rank 2");
}

TEST_CASE("a rank that depends on the input is settled by a pinned shape, and never guessed wrongly", "[paddle]") {
  PaddleModel model;
  model.feed("x", {-1, -1})
      .add({op("y", "squeeze2", {"x"}, {{"axes", integers({1})}}), op("z", "softmax", {"y"})})
      .fetch("z");
  CHECK(load_model(model.save()).wants_shapes);
  CHECK_CLOSE(model.run({{"x", "[[0], [0]]"_t}}), "[0.5, 0.5]"_t);
  CHECK_FAILS(model.run({{"x", "[[0, 0, 0, 0]]"_t}}), "__model__:2");
  const Model pinned = load_model(model.folder(), {.shapes = {{"x", {1, 4}}}});
  CHECK(!pinned.wants_shapes);
  CHECK_CLOSE(run_both_ways(pinned.program, {{"x", "[[0, 0, 0, 0]]"_t}}).at("z"), "[[0.25, 0.25, 0.25, 0.25]]"_t);
}

/// `for (i = 0; i < n; ++i)` around `body`.
void add_loop(PaddleModel& model, std::vector<Op> body) {
  model.feed("n", {1}, longs).add({fill("i", 0), op("go", "less_than", {"i", "n"}), loop("go", 1)});
  body.insert(body.end(), {op("i", "increment", {"i"}), op("go", "less_than", {"i", "n"})});
  model.add(body, 1);
}

TEST_CASE("a loop may change any size of a variable, or be the first to write it", "[paddle]") {
  PaddleModel model;
  model.feed("x", {-1, 1}).add({op("cache", "assign", {"x"})});
  add_loop(model, {op("doubled", "scale", {"cache"}, {{"scale", real(2)}}),
                   {"concat", {{"X", {"x", "doubled"}}}, {{"Out", {"cache"}}}, {{"axis", integer(1)}}}});
  PaddleModel inner;
  inner.program = model.program;
  CHECK_CLOSE(model.fetch("cache").run({{"x", "[[1], [3]]"_t}, {"n", "i64[2]"_t}}), "[[1, 2, 4], [3, 6, 12]]"_t);
  CHECK_CLOSE(model.run({{"x", "[[1]]"_t}, {"n", "i64[0]"_t}}), "[[1]]"_t);
  CHECK_CLOSE(inner.fetch("doubled").run({{"x", "[[1], [3]]"_t}, {"n", "i64[2]"_t}}), "[[2, 4], [6, 12]]"_t);
}

TEST_CASE("an array can be written out of order, and read anywhere", "[paddle]") {
  PaddleModel model;
  model.feed("x", {-1}).feed("k", {1}, longs).array("all");
  add_loop(model, {{"concat", {{"X", {"x", "x"}}}, {{"Out", {"x"}}}}, at_index("all", "write_to_array", "x", "i")});
  model.add({fill("one", 1), fill("nine", 9, floats), at_index("all", "write_to_array", "nine", "one")});
  model.add({at_index("y", "read_from_array", "all", "k")}).fetch("y");
  const auto entry = [&](const LoDTensor& k) { return model.run({{"x", "[5]"_t}, {"n", "i64[3]"_t}, {"k", k}}); };
  CHECK_CLOSE(entry("i64[0]"_t), "[5, 5]"_t);
  CHECK_CLOSE(entry("i64[1]"_t), "[9]"_t);
  CHECK_CLOSE(entry("i64[2]"_t), "[5, 5, 5, 5, 5, 5, 5, 5]"_t);
  CHECK_FAILS(entry("i64[3]"_t), "__model__:");
}

TEST_CASE("blocks that loop or nest without end are refused", "[paddle]") {
  PaddleModel model;
  model.feed("go", {1}, bools).add({loop("go", 1)}).add({loop("go", 1)}, 1);
  CHECK_FAILS(load_model(model.save()), "the block 1, which is missing or in use");
  model.program.blocks[1].ops.clear();
  CHECK_FAILS(load_model(model.save()), "never changes its condition");
  for (size_t block = 1; block < 40; ++block) model.add({loop("go", static_cast<int64_t>(block) + 1)}, block);
  CHECK_FAILS(load_model(model.add({}, 40).save()), "nested deeper than the limit of 16");
}

TEST_CASE("a DynamicRNN becomes a scan, and gives the same as a plain loop", "[paddle]") {
  const TemporaryFolder folder;
  python_output(fmt::format("paddle/unpack.py '{}/tests/paddle/recordings/fluid_models.tar.xz' '{}'", LODC_SOURCE_DIR,
                            folder.path().string()));
  int found = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
    if (entry.path().filename() != "__model__") continue;
    paddle::Description program = paddle::parse_protobuf(read_file(entry.path()));
    std::vector<Op>& body = program.blocks.back().ops;
    const auto shrink = std::ranges::find(body, "shrink_rnn_memory", &Op::type);
    if (shrink == body.end()) continue;
    INFO(entry.path());
    ++found;
    std::vector<Model> forms{load_model(entry.path())};
    body.insert(body.begin(), op("step", "assign", shrink->inputs["I"]));  // no scan has the counter
    write_file(entry.path(), paddle::to_protobuf(program));
    forms.push_back(load_model(entry.path()));
    CHECK(to_string(forms[0].program).find("while(") == std::string::npos);
    CHECK(to_string(forms[1].program).find("while(") != std::string::npos);

    const TensorMap feeds = read_npz(entry.path().parent_path().parent_path() / "feed1.npz");
    std::vector<TensorMap> results;
    for (Model& form : forms) {
      const Var first(form.program, form.program.outputs.front().var);
      const std::vector<Var> parameters = vars_of(form.program, form.program.arguments(VarKind::parameter));
      for (int k = 0; const Var& gradient : gradients({sin(first)}, parameters))
        Builder(first).output(gradient, fmt::format("g{}", k++));
      results.push_back(Executor(compile(form.program, {.verify = true}), form.scope).run(feeds).by_name());
    }
    for (const auto& [name, wanted] : results[0]) CHECK_CLOSE(results[1].at(name), wanted, 1e-4);
  }
  CHECK(found >= 7);
}

TEST_CASE("the docs list every op of Paddle's that lodc runs", "[paddle]") {
  const std::string page = read_file(LODC_SOURCE_DIR "/docs/paddle.md");
  for (const std::string& type : paddle_op_types()) CHECK_MENTIONS(page.substr(page.find("## Ops")), "`" + type + "`");
}

TEST_CASE("a save_persistables folder loads by name, and a bad one changes nothing", "[paddle]") {
  PaddleModel saved;
  saved.parameter("w", "[[1], [10]]"_t).parameter("b", "[[100]]"_t).parameter("w_moment1_0", "[0]"_t).save();
  fs::remove(saved / "__model__");
  Program program;
  const Builder builder(program);
  builder.parameter({f32, {2, 1}}, {.name = "w"});
  builder.parameter({f32, {1}}, {.name = "b"});
  builder.parameter({f32, {1}}, {.name = "new"});
  Scope scope;
  const LoadReport report = load_parameters(saved.folder(), program, scope);
  CHECK(report.missing == std::vector<std::string>{"new"});
  CHECK(report.unused == std::vector<std::string>{"w_moment1_0"});
  CHECK_CLOSE(scope.get("b"), "[100]"_t);

  PaddleModel::write_tensors(saved / "b", {{"b", "[5]"_t}});
  fs::resize_file(saved / "w", 30);
  CHECK_FAILS(load_parameters(saved.folder(), program, scope), "the parameter w", "cut short");
  CHECK_CLOSE(scope.get("b"), "[100]"_t);
}

}  // namespace
}  // namespace lodc::test
