#include "lodc/operators/structured/chunk.h"

#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

/// In the order of ChunkScheme.
constexpr std::array scheme_names{"IOB", "IOE", "IOBES", "plain"};
constexpr std::array<std::string_view, 4> scheme_tags{"BI", "IE", "BIES", "I"};

constexpr std::array ratio_slots{"Precision", "Recall", "F1-Score"};
constexpr std::array count_slots{"NumInferChunks", "NumLabelChunks", "NumCorrectChunks"};

double ratio(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

struct Chunking {
  std::string_view tags;
  int64_t types;
  Ints excluded;

  int64_t outside() const { return types * std::ssize(tags); }
  int64_t type(int64_t label) const { return label / std::ssize(tags); }
  char tag(int64_t label) const { return tags[label % std::ssize(tags)]; }
  bool counts(int64_t label) const { return label != outside() && !std::ranges::binary_search(excluded, type(label)); }

  /// The row after the chunk that starts at `row`.
  int64_t chunk_end(const int64_t* labels, int64_t row, int64_t end) const {
    const auto continues = [&](int64_t before, int64_t next) {
      return type(before) == type(next) && (tag(before) == 'B' || tag(before) == 'I') &&
             (tag(next) == 'I' || tag(next) == 'E');
    };
    ++row;
    while (row < end && continues(labels[row - 1], labels[row])) ++row;
    return row;
  }
};

void count_chunks(const Chunking& chunking, const int64_t* inference, const int64_t* label, int64_t begin, int64_t end,
                  ChunkCounts& counts) {
  // Each side's next chunk starts at these rows. Rows outside every chunk are passed over in the same way.
  for (int64_t inferred = begin, labelled = begin; inferred < end || labelled < end;) {
    const int64_t row = std::min(inferred, labelled);
    const bool is_inferred = inferred == row && chunking.counts(inference[row]);
    const bool is_labelled = labelled == row && chunking.counts(label[row]);
    if (inferred == row) inferred = chunking.chunk_end(inference, row, end);
    if (labelled == row) labelled = chunking.chunk_end(label, row, end);
    counts.inferred += is_inferred ? 1 : 0;
    counts.labelled += is_labelled ? 1 : 0;
    const bool alike = inferred == labelled && chunking.type(inference[row]) == chunking.type(label[row]);
    counts.correct += is_inferred && is_labelled && alike ? 1 : 0;
  }
}

void chunk_kernel(const KernelContext& k) {
  const auto& chunking = k.params<Chunking>();
  for (const char* slot : {"Inference", "Label"}) {
    const auto labels = k.input(slot).values<int64_t>();
    const auto bad = std::ranges::find_if(labels, [&](int64_t x) { return x < 0 || x > chunking.outside(); });
    if (bad != labels.end()) {
      fail("{}[{}] is {}, but labels go from 0 to {}", slot, bad - labels.begin(), *bad, chunking.outside());
    }
  }
  const auto offsets = k.offsets(0);
  ChunkCounts counts;
  for (size_t s = 0; s + 1 < offsets.size(); ++s) {
    count_chunks(chunking, k.input(0).data<int64_t>(), k.input(1).data<int64_t>(), offsets[s], offsets[s + 1], counts);
  }
  int slot = 0;
  for (const double score : {counts.precision(), counts.recall(), counts.f1()}) {
    *k.output(slot++).data<float>() = static_cast<float>(score);
  }
  for (const int64_t count : {counts.inferred, counts.labelled, counts.correct}) {
    *k.output(slot++).data<int64_t>() = count;
  }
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
        Chunking chunking{scheme_tags.at(lowering.choice<size_t>("chunk_scheme")),
                          lowering.attr<int64_t>("num_chunk_types"), lowering.attr<Ints>("excluded_chunk_types")};
        std::ranges::sort(chunking.excluded);
        lowering.params = chunking;
        lowering.levels = {lowering.input("Label").level()};
      })
      .kernel(i64, chunk_kernel);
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

double ChunkCounts::precision() const { return ratio(correct, inferred); }

double ChunkCounts::recall() const { return ratio(correct, labelled); }

double ChunkCounts::f1() const { return ratio(2 * correct, inferred + labelled); }

}  // namespace lodc
