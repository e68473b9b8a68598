#include "lodc/operators/structured/chunk.h"

#include <bit>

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
  /// A label's type is what is left without so many low bits, since each scheme has 1, 2 or 4 tags.
  int tag_bits;
  /// For each tag, a bit that says whether a chunk can go on after it, and whether one can go on with it.
  unsigned leading, following;
  int64_t types;
  Ints excluded;

  int64_t outside() const { return types << tag_bits; }
  int64_t type(int64_t label) const { return label >> tag_bits; }
  int64_t tag(int64_t label) const { return label & ((1 << tag_bits) - 1); }

  // These give 0 or 1, so that counting needs no branches, which could not be predicted.
  unsigned counts(int64_t label) const {
    if (std::ranges::binary_search(excluded, type(label))) return 0;
    return label != outside() ? 1 : 0;
  }
  unsigned same_type(int64_t a, int64_t b) const { return type(a) == type(b) ? 1 : 0; }
  unsigned continues(int64_t before, int64_t next) const {
    return same_type(before, next) & leading >> tag(before) & following >> tag(next);
  }
};

unsigned tags_among(std::string_view tags, std::string_view wanted) {
  unsigned bits = 0;
  for (size_t k = 0; k < tags.size(); ++k) bits |= wanted.find(tags[k]) != std::string_view::npos ? 1U << k : 0;
  return bits;
}

void count_chunks(const Chunking& chunking, const int64_t* inference, const int64_t* label, int64_t begin, int64_t end,
                  ChunkCounts& counts) {
  // Whether both sides are in a chunk that counts, of one type and with one start.
  unsigned alike = 0;
  for (int64_t row = begin; row < end; ++row) {
    const unsigned inferred_goes_on = row > begin ? chunking.continues(inference[row - 1], inference[row]) : 0;
    const unsigned labelled_goes_on = row > begin ? chunking.continues(label[row - 1], label[row]) : 0;
    const unsigned inferred = ~inferred_goes_on & chunking.counts(inference[row]);
    const unsigned labelled = ~labelled_goes_on & chunking.counts(label[row]);
    counts.inferred += inferred;
    counts.labelled += labelled;
    counts.correct += alike & ~inferred_goes_on & ~labelled_goes_on;
    alike = (alike & inferred_goes_on & labelled_goes_on) |
            (inferred & labelled & chunking.same_type(inference[row], label[row]));
  }
  counts.correct += alike;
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
        const std::string_view tags = scheme_tags.at(lowering.choice<size_t>("chunk_scheme"));
        Chunking chunking{std::countr_zero(tags.size()), tags_among(tags, "BI"), tags_among(tags, "IE"),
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
