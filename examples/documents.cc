// A hierarchical classifier of documents: it reads the words of each sentence, and then the sentences.

#include "support/genres.h"
#include "support/training.h"

namespace {

using lodc::Var;

/// One row for each innermost sequence, so each call takes a level off the LoD.
Var read_and_attend(const Var& x) {
  const Var states = bidirectional_gru(x, 24);
  const Var weights = sequence_softmax(fc(fc(states, 24, {.activation = "tanh"}), 1, {.bias = std::nullopt}));
  return sequence_pool(states * weights, lodc::Pool::sum);
}

Var encode(const Var& words, int64_t vocabulary) {
  return read_and_attend(read_and_attend(embedding(words, vocabulary, 32)));
}

void classify(const lodc::Path& data, const lodc::Path& /*unused*/) {
  example::train_genres(example::load_corpus(data), /*lod_level=*/2, /*epochs=*/data.empty() ? 3 : 8, encode);
}

}  // namespace

int main(int argc, char** argv) { return example::run_main(argc, argv, "documents [EWT_FOLDER]", classify); }
