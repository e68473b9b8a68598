#include "workloads.h"

namespace bench {
namespace {

using lodc::Builder;
using lodc::Pool;
using lodc::Var;

constexpr int64_t vocabulary = 50'000;
constexpr int64_t genres = 5;

Var embedded_words(const Builder& b, int64_t width, int lod_level = 1) {
  return embedding(b.data("words", lodc::i64, {}, lod_level), vocabulary, width,
                   {.name = "table", .weight = {.initializer = lodc::init::normal(0, 1)}});
}

Network genre_head(const Var& features) {
  const Var scores = fc(features, genres, {.name = "head"});
  return {scores, mean(softmax_with_cross_entropy(scores, Builder(features).data("genres", lodc::i64)))};
}

Network bow(const Builder& b) {
  const Var text = sequence_pool(embedded_words(b, 128), Pool::sqrt);
  return genre_head(fc(text, 128, {.name = "hidden", .activation = "tanh"}));
}

Network textcnn(const Builder& b) {
  const Var features = sequence_conv(embedded_words(b, 128), 256, 3, {.name = "window", .activation = "tanh"});
  return genre_head(sequence_pool(features, Pool::max));
}

}  // namespace

const std::map<std::string, Network (*)(const Builder&)>& workloads() {
  static const std::map<std::string, Network (*)(const Builder&)> table{{"bow", bow}, {"textcnn", textcnn}};
  return table;
}

void add_training(const Var& loss) {
  std::vector<lodc::Gradient> table;
  std::vector<lodc::Gradient> dense;
  for (const lodc::Gradient& each : append_backward(loss))
    (each.var.name() == "table.w" ? table : dense).push_back(each);
  lodc::Sgd({.learning_rate = 0.1}).apply(table);
  lodc::Adam().apply(dense);
}

}  // namespace bench
