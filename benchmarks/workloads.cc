#include "workloads.h"

#include <map>

#include "cells.h"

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

Network bow(const Builder& b, int64_t width) {
  const Var text = sequence_pool(embedded_words(b, width), Pool::sqrt);
  return genre_head(fc(text, width, {.name = "hidden", .activation = "tanh"}));
}

Network textcnn(const Builder& b, int64_t width) {
  const Var features = sequence_conv(embedded_words(b, width), 2 * width, 3, {.name = "window", .activation = "tanh"});
  return genre_head(sequence_pool(features, Pool::max));
}

Var builtin_lstm(const Var& x, int64_t size, const std::string& name) { return lstm(x, size, {.name = name}).hidden; }
Var builtin_gru(const Var& x, int64_t size, const std::string& name) { return gru(x, size, {.name = name}); }

template <auto layer>
Network two_layers(const Builder& b, int64_t width) {
  const Var lower = layer(embedded_words(b, width), width, "layer0");
  return genre_head(sequence_pool(layer(lower, width, "layer1"), Pool::last));
}

Var tag_feed(const Var& words) { return Builder(words).data("tags", lodc::i64, {}, words.lod()); }

Network bigru_crf(const Builder& b, int64_t width) {
  const Var lower = bidirectional_gru(embedded_words(b, width), width, "layer0");
  const Var scores = fc(bidirectional_gru(lower, width, "layer1"), tags, {.name = "head"}).named("scores");
  const Var transition = crf_transition(scores, {.name = "crf", .initializer = lodc::init::normal(0, 0.1)});
  return {crf_decoding(scores, transition), mean(linear_chain_crf(scores, transition, tag_feed(scores)))};
}

Network han(const Builder& b, int64_t width) {
  Var x = embedded_words(b, width, 2);
  for (const std::string level : {"words", "sentences"}) {
    const Var states = bidirectional_gru(x, width / 2, level + ".gru");
    const Var keys = fc(states, width, {.name = level + ".key", .activation = "tanh"});
    x = sequence_pool(states * sequence_softmax(fc(keys, 1, {.name = level + ".query", .bias = std::nullopt})),
                      Pool::sum);
  }
  return genre_head(x);
}

Network transformer(const Builder& b, int64_t width) {
  Var x = embedded_words(b, width);
  const int heads = width % 4 == 0 ? 4 : 2;
  for (const std::string block : {"block0", "block1", "block2", "block3"}) {
    x = layer_norm(x + multi_head_attention(x, heads, {.name = block + ".attention"}), {.name = block + ".norm0"});
    const Var wide = fc(x, 4 * width, {.name = block + ".up", .activation = "gelu"});
    x = layer_norm(x + fc(wide, width, {.name = block + ".down"}), {.name = block + ".norm1"});
  }
  const Var scores = fc(x, tags, {.name = "head"}).named("scores");
  return {scores, mean(softmax_with_cross_entropy(scores, tag_feed(scores)))};
}

}  // namespace

Network build_workload(const std::string& name, const Builder& b, int64_t width) {
  const std::map<std::string, Network (*)(const Builder&, int64_t)> table{{"bow", bow},
                                                                          {"textcnn", textcnn},
                                                                          {"lstm", two_layers<builtin_lstm>},
                                                                          {"bigru_crf", bigru_crf},
                                                                          {"han", han},
                                                                          {"transformer", transformer},
                                                                          {"gru", two_layers<builtin_gru>},
                                                                          {"scan_gru", two_layers<scan_gru>},
                                                                          {"coupled_lstm", two_layers<coupled_lstm>}};
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& entry : table) names.push_back(entry.first);
  lodc::require(table.contains(name), "the workloads are {}", fmt::join(names, ", "));
  lodc::require(width >= 0 && width % 2 == 0, "the width must be even and not negative, but is {}", width);
  const int64_t usual = name == "transformer" ? 256 : 128;
  return table.at(name)(b, width > 0 ? width : usual);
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
