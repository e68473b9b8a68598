// Learns to predict clicks in one pass over a stream of made-up logs. Twelve ragged features of 64-bit ids share one
// hashed table, and a step touches only the rows that its batch uses.

#include <lodc/lodc.h>

#include <cmath>
#include <random>

#include "support/training.h"

namespace {

constexpr int features = 12;
constexpr int64_t buckets = 1 << 20;
constexpr int64_t width = 8;
constexpr int batch_size = 128;

std::string ids_name(int feature) { return fmt::format("ids{}", feature); }
std::string weights_name(int feature) { return fmt::format("weights{}", feature); }

/// Impressions in which each id has a hidden pull towards a click. As in real logs, a few ids are common and most are
/// rare, half of the impressions with no click are dropped, and now and then a record is corrupt.
class LogStream {
 public:
  lodc::TensorMap next_batch() {
    std::vector<lodc::BatchBuilder> ids(features, {lodc::i64, {}, /*lod_level=*/1});
    std::vector<lodc::BatchBuilder> weights(features, {lodc::f32, {}, /*lod_level=*/1});
    lodc::BatchBuilder clicks(lodc::f32, {1});
    lodc::BatchBuilder importance(lodc::f32, {1});
    while (clicks.size() < batch_size) {
      const Impression impression = next_impression();
      if (!impression.clicked && uniform() < 0.5) continue;
      for (int feature = 0; feature < features; ++feature) {
        ids[feature].append(impression.ids[feature]);
        weights[feature].append(impression.weights[feature]);
      }
      clicks.append(impression.clicked ? 1 : 0);
      importance.append(impression.clicked ? 1 : 2);  // makes up for the dropped ones
    }
    lodc::TensorMap batch{{"clicked", clicks}, {"importance", importance}};
    for (int feature = 0; feature < features; ++feature) {
      batch[ids_name(feature)] = ids[feature];
      batch[weights_name(feature)] = weights[feature];
    }
    if (++batches_ % 150 == 30) batch[weights_name(0)].mutable_values<float>().front() = NAN;
    return batch;
  }

 private:
  struct Impression {
    std::array<std::vector<int64_t>, features> ids;
    std::array<std::vector<float>, features> weights;
    bool clicked = false;
  };

  double uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  Impression next_impression() {
    Impression impression;
    double logit = -1.5;
    for (int feature = 0; feature < features; ++feature) {
      for (uint64_t left = random_() % 4; left > 0; --left) {
        const auto rank = static_cast<uint64_t>(1 / (uniform() + 1e-6));
        const uint64_t id = lodc::random_bits(feature, rank);
        const double weight = 0.5 + uniform();
        impression.ids[feature].push_back(static_cast<int64_t>(id));
        impression.weights[feature].push_back(static_cast<float>(weight));
        logit += weight * (static_cast<double>(id % 1001) / 1000 - 0.5) * 2;
      }
    }
    impression.clicked = uniform() < 1 / (1 + std::exp(-logit));
    return impression;
  }

  std::mt19937_64 random_{0};
  int batches_ = 0;
};

lodc::Var click_logits(const lodc::Builder& b) {
  const lodc::EmbeddingOptions shared{.name = "table", .weight = {.initializer = lodc::init::constant(0)}};
  std::vector<lodc::Var> pooled;
  for (int feature = 0; feature < features; ++feature) {
    const auto ids = b.data(ids_name(feature), lodc::i64, {}, /*lod_level=*/1);
    const auto weights = b.data(weights_name(feature), lodc::f32, {}, ids.lod());
    const auto vectors = embedding(hash(ids, buckets, /*seed=*/feature), buckets, width, shared);
    pooled.push_back(sequence_weighted_pool(vectors, weights));
  }
  return fc(fc(concat(pooled, 1), 32, {.activation = "tanh"}), 1);
}

void train_on_clicks(int batches) {
  lodc::Program program;
  const lodc::Builder b(program);
  const auto logits = click_logits(b);
  const auto clicked = b.data("clicked", lodc::f32, {1});
  const auto importance = b.data("importance", lodc::f32, {1});
  const auto loss = mean(sigmoid_cross_entropy_with_logits(logits, clicked, {.weight = importance}));
  lodc::Adagrad({.learning_rate = 0.03, .clip_norm = 5}).minimize(loss);
  // After the optimiser, so that its check meets a NaN before the metric refuses it.
  const auto counts = auc_counts(sigmoid(logits), cast(clicked, lodc::i64));

  lodc::Scope scope;
  lodc::Executor step(compile(program, {.fetch = {counts}}), scope);
  LogStream logs;
  lodc::Auc auc;  // each batch is scored before it is learnt from, so no data need be held out
  for (int batch = 1; batch <= batches; ++batch) {
    try {
      auc.add(step.run(logs.next_batch())[counts]);
    } catch (const lodc::NonFiniteGradient& error) {
      fmt::print("batch {:4} skipped: the gradient of {} is not finite\n", batch, error.parameter());
    }
    if (batch % std::max(batches / 5, 1) != 0) continue;
    fmt::print("batch {:4} AUC {:.3f}\n", batch, auc.value());
    auc.reset();
  }
}

void clicks(const lodc::Path& argument, const lodc::Path& extra) {
  const std::string text = argument.empty() ? "500" : argument.string();
  const bool is_count = text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos;
  lodc::require(is_count && extra.empty(), "the one argument is the number of batches");
  train_on_clicks(std::stoi(text));
}

}  // namespace

int main(int argc, char** argv) { return example::run_main(argc, argv, "clicks [BATCHES]", clicks); }
