// A transformer that classifies sentences, with no padding and no attention mask.

#include "support/genres.h"
#include "support/training.h"

namespace {

using lodc::Var;

constexpr int64_t width = 32;
constexpr int64_t last_position = 63;

Var block(const Var& input) {
  const Var x = input + multi_head_attention(layer_norm(input), /*heads=*/4);
  return x + fc(fc(layer_norm(x), 2 * width, {.activation = "gelu"}), width);
}

Var encode(const Var& words, int64_t vocabulary) {
  const Var positions = elementwise_min(sequence_positions(words), scalar_like(words, last_position));
  const Var x = dropout(embedding(words, vocabulary, width), 0.2) + embedding(positions, last_position + 1, width);
  return sequence_pool(layer_norm(block(block(x))), lodc::Pool::average);
}

void classify(const lodc::Path& data, const lodc::Path& /*unused*/) {
  example::train_genres(example::load_corpus(data), /*lod_level=*/1, /*epochs=*/data.empty() ? 3 : 5, encode);
}

}  // namespace

int main(int argc, char** argv) { return example::run_main(argc, argv, "transformer [EWT_FOLDER]", classify); }
