#include "lodc/operators/structured/chunk.h"

#include <bit>

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/chunk.h"

namespace lodc {
namespace {

/// In the order of ChunkScheme.
constexpr std::array scheme_names{"IOB", "IOE", "IOBES", "plain"};
constexpr std::array<std::string_view, 4> scheme_tags{"BI", "IE", "BIES", "I"};

constexpr std::array ratio_slots{"Precision", "Recall", "F1-Score"};
constexpr std::array count_slots{"NumInferChunks", "NumLabelChunks", "NumCorrectChunks"};

unsigned tags_among(std::string_view tags, std::string_view wanted) {
  unsigned bits = 0;
  for (size_t k = 0; k < tags.size(); ++k) bits |= wanted.find(tags[k]) != std::string_view::npos ? 1U << k : 0;
  return bits;
}

void infer_chunks(InferShapeContext& context) {
  const Type& inference = context.input("Inference");
  const Type& label = context.input("Label");
  require_column(inference, "Inference");
  require_column(label, "Label");
  require(!label.lod.empty(), "needs sequences, but Label has no LoD");
  context.require_equal(inference.dim(0), label.dim(0), "the rows of Inference and Label");
  if (!inference.lod.empty()) context.require_same_lod(inference.lod, label.lod, "Inference and Label");
  const int64_t types = context.attr<int64_t>("num_chunk_types");
  require(types > 0 && types <= std::numeric_limits<int32_t>::max(), "there cannot be {} chunk types", types);
  for (const char* slot : ratio_slots) context.set_output(slot, {f32, {1}});
  for (const char* slot : count_slots) context.set_output(slot, {i64, {1}});
}

OpSchema chunk_eval_op() {
  OpSchema schema("chunk_eval",
                  "Precision, recall and F1 of chunks, such as names. One is correct if its start, end and type are.");
  for (const char* slot : ratio_slots) schema.output(slot, "f32[1]; 0 if there is nothing to divide by.");
  for (const char* slot : count_slots) schema.output(slot, "i64[1].");
  return schema
      .example(
          "x = i64[(0, 1, 2, 0)]; y = i64[(0, 1, 2, 2)]; chunk_eval(x, y, num_chunk_types=1) -> "
          "[0.5], [1], [0.666667], i64[2], i64[1], i64[1]")
      .input("Inference", "The predicted label of each row.", indices)
      .input("Label", "The true ones, with a LoD of any depth. The run fails for a label out of range.", indices)
      .required_attr("num_chunk_types", AttrKind::integer)
      .choice("chunk_scheme", {scheme_names.begin(), scheme_names.end()},
              "Each type has n tags: B and I; I and E; B, I, E and S; or just one. Tag k of type t is the label "
              "t * n + k, and `num_chunk_types` * n is outside.")
      .attr("excluded_chunk_types", Ints{}, "Left out of every count.")
      .no_gradient("It works on integers.")
      .infer(infer_chunks)
      .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("Label").numel() * 2; })
      .lower([](Lowering& lowering) {
        const std::string_view tags = scheme_tags.at(lowering.choice<size_t>("chunk_scheme"));
        Chunking chunking{std::countr_zero(tags.size()), tags_among(tags, "BI"), tags_among(tags, "IE"),
                          lowering.attr<int64_t>("num_chunk_types"), lowering.attr<Ints>("excluded_chunk_types")};
        std::ranges::sort(chunking.excluded);
        lowering.params = chunking;
        lowering.levels = {lowering.input("Label").level()};
      })
      .kernel(i64, chunk_kernel)
      .trait(portable<Chunking>("chunk.h", "chunk_kernel(k)"));
}

}  // namespace

std::vector<OpSchema> chunk_ops() { return {chunk_eval_op()}; }

ChunkScores chunk_eval(const Arg& inference, const Var& label, int64_t chunk_types, const ChunkOptions& options) {
  const std::vector<Var> out = append_op("chunk_eval", {{"Inference", inference}, {"Label", label}},
                                         {{"num_chunk_types", chunk_types},
                                          {"chunk_scheme", scheme_names.at(static_cast<size_t>(options.scheme))},
                                          {"excluded_chunk_types", options.excluded_types}},
                                         inference.where)
                                   .all();
  return {out[0], out[1], out[2], out[3], out[4], out[5]};
}

void ChunkCounts::add(const Results& results, const ChunkScores& scores) {
  const auto count = [&](const Var& var) { return results[var].values<int64_t>().front(); };
  *this = {inferred + count(scores.inferred), labelled + count(scores.labelled), correct + count(scores.correct)};
}

double ChunkCounts::precision() const { return chunk_ratio(correct, inferred); }

double ChunkCounts::recall() const { return chunk_ratio(correct, labelled); }

double ChunkCounts::f1() const { return chunk_ratio(2 * correct, inferred + labelled); }

}  // namespace lodc
