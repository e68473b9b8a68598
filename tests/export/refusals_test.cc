#include <bit>

#include "export/exported.h"

namespace lodc::test {
namespace {

namespace fs = std::filesystem;
using Ints = std::vector<int64_t>;

constexpr const char* small_model = R"(
  feed ids: i64[ids.rows] over (ids.0, ids.1)
  feed weight: f32[weight.rows, 1] over (weight.0, weight.1)
  param table: f32[10, 2] = uniform_random()
  kept = sequence_erase(ids, tokens=[0])
  rows = lookup_table_v2(table, ids)
  scaled = elementwise_mul(rows, weight)
  loss = mean(scaled)
)";

TEST_CASE("an exported model refuses bad input, and changes nothing", "[sanitized]") {
  Program program = parse_program(small_model);
  const Builder b(program);
  Sgd({.learning_rate = 0.5}).minimize(b.var("loss"));
  const CompileOptions options{.fetch = {"kept", "loss"}};
  const Exported exported(program, {},
                          {.max = {{"ids.rows", 6}, {"ids.1", 4}, {"ids.0.count", 2}, {b.var("kept").dim(0).name(), 5}},
                           .compile = options});
  CHECK(exported.report.max == std::map<std::string, int64_t>{{"ids.0", 6},
                                                              {"ids.0.count", 2},
                                                              {"ids.1", 4},
                                                              {"ids.1.count", 6},
                                                              {"ids.rows", 6},
                                                              {"weight.0", 6},
                                                              {"weight.0.count", 2},
                                                              {"weight.1", 4},
                                                              {"weight.1.count", 6},
                                                              {"weight.rows", 6}});
  const auto batch = [](const LoDTensor& ids) {
    return TensorMap{{"ids", ids},
                     {"weight", ids.converted(f32).reshaped({ids.numel(), 1}, {ids.lod()[0], ids.lod()[1]})}};
  };
  const TensorMap good = batch("i64[((1, 2, 0, 9)), ((), (3, 3))]"_t);
  const auto before = exported.trained();
  const auto refuses = [&](const Exported::Words& inputs, Status status, const std::string& why) {
    const Exported::Outcome outcome = exported.call(inputs);
    INFO(why);
    CHECK(outcome.status == status);
    CHECK_MENTIONS(outcome.error, why);
    CHECK(exported.trained() == before);
    CHECK(std::ranges::count(outcome.words, 0) == std::ssize(outcome.words));
  };
  const auto refuses_ids = [&](const LoDTensor& ids, Status status, const std::string& why) {
    refuses(exported.inputs(batch(ids)), status, why);
  };
  refuses_ids("i64[((0, 0, 0, 0), (0, 0, 0))]"_t, Status::too_large, "ids.rows is 7, but its bound is 6");
  refuses_ids("i64[((1)), (), ()]"_t, Status::too_large, "ids.0.count is 3");
  refuses_ids("i64[((), (0, 0, 0, 0, 0))]"_t, Status::too_large, "sequence 1 of ids.1 has length 5");
  refuses_ids("i64[((1, 1, 1), (1, 1, 1))]"_t, Status::too_large, "items is 6, but its bound is 5");
  refuses_ids("i64[((1, 10))]"_t, Status::bad_value, "the id 10 at position 1 is out of range");
  refuses_ids("i64[((-1))]"_t, Status::bad_value, "the id -1");

  // The words of `ids`: values, rows, and offsets and count for each level. Then those of `weight`.
  const auto with = [&](size_t word, auto value) {
    Exported::Words words = exported.inputs(good);
    words.at(word) = std::bit_cast<int64_t>(value);
    return words;
  };
  const auto refuses_offsets = [&](const Ints& offsets, const std::string& why) {
    refuses(with(4, offsets.data()), Status::bad_offsets, why);
  };
  refuses_offsets({1, 4, 4, 6}, "ids: offsets must start at 0");
  refuses_offsets({0, 4, 3, 6}, "must not decrease");
  refuses_offsets({0, 4, 4, 1000}, "offsets end at 1000");
  refuses_offsets({0, 3, 4, 6}, "differ");
  refuses(with(0, int64_t{0}), Status::bad_argument, "values of ids are null");
  refuses(with(2, int64_t{0}), Status::bad_argument, "offsets of ids are null");
  refuses(with(1, int64_t{-1}), Status::bad_shape, "ids.rows is -1");
  refuses(with(3, int64_t{-1}), Status::bad_offsets, "-1 sequences");
  refuses(with(5, std::numeric_limits<int64_t>::max()), Status::too_large, "sequences");
  refuses(with(8, int64_t{2}), Status::bad_shape, "weight must be f32[weight.rows, 1]");
  const std::vector<float> huge(6, std::numeric_limits<float>::infinity());
  refuses(with(6, huge.data()), Status::not_finite, "the gradient of table");
  CHECK(reinterpret_cast<Status (*)(const void*, void*)>(exported.symbol("model_run"))(nullptr, nullptr) ==
        Status::bad_argument);

  check_matches(exported, program, {}, options, {good});
  const Exported::Outcome outcome = exported.call(with(0, exported.call(exported.inputs(good)).words[0]));
  CHECK(outcome.status == Status::bad_argument);
  CHECK_MENTIONS(outcome.error, "lies in the arena");
}

TEST_CASE("names stay text in exported code") {
  Program program;
  const Builder b(program);
  const std::vector<std::string> names{"*/ #error x /*", "a\\",    "a\n#error y", "?\?/", "\"; {}%s", "int",
                                       "NULL",           "a b",    "a_b",         "7",    "",         "\u202e\u00e9",
                                       "unix",           "int64_t"};
  TensorMap feeds;
  ExportOptions options;
  for (const std::string& name : names) {
    const Var x = b.data(name.empty() ? "_" : name, f32, {2}, 1);
    b.output(
        (sequence_pool(x, Pool::sum) * b.parameter({f32, {2}}, {.name = name + "w", .initializer = init::normal(0, 1)}))
            .named(name + "."));
    feeds[x.name()] = "[([1, 2], [3, 4]), ()]"_t;
    options.max[x.dim(0).name()] = 2;
  }
  const Exported exported(program, {}, options);
  check_matches(exported, program, {}, {}, {feeds});
  shell(fmt::format("{} -x c -std=c99 -Wall -Wextra -Wpedantic -Werror -fsyntax-only '{}'", LODC_CXX,
                    (exported.folder / "model.h").string()));
}

std::map<std::string, std::string> contents(const Path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder))
    files[entry.path().lexically_relative(folder)] = entry.is_regular_file() ? read_file(entry.path()) : "";
  return files;
}

TEST_CASE("an export says which bounds are wrong", "[sanitized]") {
  const Program program = parse_program(small_model);
  const TemporaryFolder folder;
  const auto attempt = [&](const ExportOptions& options) { return export_model(folder.path(), program, {}, options); };
  CHECK_FAILS(attempt({}), "state a maximum for", "ids.0.count", "ids.rows");
  CHECK_FAILS(attempt({.max = {{"ids.1", 4}}}), "ids.1.count");
  CHECK_FAILS(attempt({.max = {{"ids.row", 4}}}), "no extent or level ids.row", "did you mean ids.rows");
  CHECK_FAILS(attempt({.max = {{"ids.rows", -1}}}), "ids.rows cannot be -1");
  CHECK_FAILS(attempt({.max = {{"ids.rows", int64_t{1} << 62}}}), "2 GiB");
  CHECK_FAILS(attempt({.max = {{"ids.rows", 4}}, .name = "../x"}), "name must be");
  CHECK_FAILS(export_model(folder.path(), parse_program("param w: f32[2] y = relu(w)"), {}), "w has no value");
  CHECK(fs::is_empty(folder.path()));
  CHECK(attempt({.max = {{"ids.0.count", 2}, {"ids.0", 3}, {"ids.1", 4}}}).max.at("weight.rows") == 24);
  // These outputs have no use for the second bound.
  CHECK(attempt({.max = {{"ids.rows", 4}, {"weight.rows", 9}}, .compile = {.fetch = {"kept"}}}).max.size() == 5);
}

TEST_CASE("an export replaces an earlier one, and nothing else", "[sanitized]") {
  const Program program = parse_program(small_model);
  const TemporaryFolder temporary;
  const Path folder = temporary / "a/b/";
  const auto attempt = [&](const std::string& name, const char* fetch) {
    export_model(folder, program, {}, {.max = {{"ids.rows", 4}}, .name = name, .compile = {.fetch = {fetch}}});
  };
  attempt("model", "loss");
  write_file(folder / "main.c", "mine");
  write_file(folder / "other_weights.h", "mine too");
  const auto first = contents(folder);
  CHECK_FAILS(attempt("other", "loss"), "other_weights.h is not from an earlier export");
  CHECK(contents(folder) == first);
  attempt("model", "kept");
  CHECK(!fs::exists(folder / "model_kernels/operators/portable/reduce.h"));
  attempt("model", "loss");
  CHECK(contents(folder) == first);
  CHECK_FAILS(export_model(folder / "main.c", program, {}, {.max = {{"ids.rows", 4}}}), "not a folder");

  // What travels is what the library was built from.
  const auto code = [](std::string text) { return text.erase(0, text.find("\nnamespace")); };
  for (const std::string header : {"operators/kernels/row_kernels.h", "operators/portable/reduce.h"})
    CHECK(code(first.at("model_kernels/" + header)) == code(read_file(Path(LODC_SOURCE_DIR) / header)));
}

TEST_CASE("the arena of a chain of layers holds only two of them") {
  Program program;
  Var x = Builder(program).data("x", f32, {32}, 1);
  for (int layer = 0; layer < 6; ++layer) x = fc(x, 32, {.activation = "relu"});
  const TemporaryFolder folder;
  const ExportReport report = export_model(folder.path(), program, {}, {.max = {{"x.rows", 10}}});
  CHECK(report.arena_bytes == 2 * 10 * 32 * 4);
  CHECK(report.constant_bytes == 6 * 33 * 32 * 4);
}

}  // namespace
}  // namespace lodc::test
