#include "workloads.h"

namespace bench {
namespace {

using lodc::Builder;
using lodc::Pool;
using lodc::Var;

constexpr int64_t vocabulary = 50'000;
constexpr int64_t genres = 5;
constexpr int64_t tags = 17;

Var embedded_words(const Builder& b, int64_t width, int lod_level = 1) {
  return embedding(b.data("words", lodc::i64, {}, lod_level), vocabulary, width,
                   {.name = "table", .weight = {.initializer = lodc::init::normal(0, 1)}});
}

Network genre_head(const Var& features) {
  const Var scores = fc(features, genres, {.name = "head"}).named("scores");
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

Network stacked_lstm(const Builder& b) {
  const Var lower = lstm(embedded_words(b, 128), 128, {.name = "layer0"}).hidden;
  return genre_head(sequence_pool(lstm(lower, 128, {.name = "layer1"}).hidden, Pool::last));
}

Var tag_feed(const Var& words) { return Builder(words).data("tags", lodc::i64, {}, words.lod()); }

Network bigru_crf(const Builder& b) {
  const Var lower = bidirectional_gru(embedded_words(b, 128), 128, "layer0");
  const Var scores = fc(bidirectional_gru(lower, 128, "layer1"), tags, {.name = "head"}).named("scores");
  const Var transition = crf_transition(scores, {.name = "crf", .initializer = lodc::init::normal(0, 0.1)});
  return {crf_decoding(scores, transition), mean(linear_chain_crf(scores, transition, tag_feed(scores)))};
}

Network han(const Builder& b) {
  Var x = embedded_words(b, 128, 2);
  for (const std::string level : {"words", "sentences"}) {
    const Var states = bidirectional_gru(x, 64, level + ".gru");
    const Var keys = fc(states, 128, {.name = level + ".key", .activation = "tanh"});
    x = sequence_pool(states * sequence_softmax(fc(keys, 1, {.name = level + ".query", .bias = std::nullopt})),
                      Pool::sum);
  }
  return genre_head(x);
}

Network transformer(const Builder& b) {
  Var x = embedded_words(b, 256);
  for (const std::string block : {"block0", "block1", "block2", "block3"}) {
    x = layer_norm(x + multi_head_attention(x, 4, {.name = block + ".attention"}), {.name = block + ".norm0"});
    const Var wide = fc(x, 1024, {.name = block + ".up", .activation = "gelu"});
    x = layer_norm(x + fc(wide, 256, {.name = block + ".down"}), {.name = block + ".norm1"});
  }
  const Var scores = fc(x, tags, {.name = "head"}).named("scores");
  return {scores, mean(softmax_with_cross_entropy(scores, tag_feed(scores)))};
}

}  // namespace

const std::map<std::string, Network (*)(const Builder&)>& workloads() {
  static const std::map<std::string, Network (*)(const Builder&)> table{
      {"bow", bow}, {"textcnn", textcnn},        {"lstm", stacked_lstm}, {"bigru_crf", bigru_crf},
      {"han", han}, {"transformer", transformer}};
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
