// Trains a part-of-speech tagger: a bidirectional GRU under a CRF. benchmarks/peers/torch_tagger.py is its twin.

#include <lodc/lodc.h>

#include "support/corpus.h"
#include "support/training.h"

namespace {

using example::Sentence;
using example::Vocabulary;

void tag(const lodc::Path& data, const lodc::Path& /*unused*/) {
  const example::Corpus corpus = example::load_corpus(data);
  // Words seen only once count as unknown, so that the model learns what to do with those.
  const Vocabulary vocabulary = example::word_vocabulary(corpus.train, 2);
  const Vocabulary tag_set = example::tag_vocabulary(corpus.train);

  lodc::Program program;
  const lodc::Builder b(program);
  const auto words = b.data("words", lodc::i64, {}, /*lod_level=*/1);
  const auto tags = b.data("tags", lodc::i64, {}, words.lod());
  const auto vectors = dropout(embedding(words, vocabulary.size(), 64), 0.3);
  const auto emission = fc(dropout(bidirectional_gru(vectors, 64), 0.3), tag_set.size());
  const auto transition = crf_transition(emission);
  const auto loss = mean(linear_chain_crf(emission, transition, tags));
  const auto path = reshape(crf_decoding(emission, transition), {0});
  const auto accuracy = mean(cast(equal(path, tags), lodc::f32));
  lodc::Adam({.learning_rate = 5e-3}).minimize(loss);

  lodc::BatchBuilder word_batch(words.type());
  lodc::BatchBuilder tag_batch(tags.type());
  const auto append = [&](const Sentence& sentence) {
    word_batch.append(vocabulary[sentence.words]);
    tag_batch.append(tag_set[sentence.tags]);
  };
  const auto run = [&](lodc::Executor& executor) {
    const double result = executor.run({{"words", word_batch}, {"tags", tag_batch}})[0].item();
    word_batch.clear();
    tag_batch.clear();
    return result;
  };

  lodc::Scope scope;
  lodc::Executor step(compile(program, {.fetch = {loss}}), scope);
  example::train(data.empty() ? 2 : 8, corpus.train.size(), 32, [&](std::span<const size_t> batch) {
    for (const size_t k : batch) append(corpus.train[k]);
    return run(step);
  });

  lodc::Executor test(compile(program, {.fetch = {accuracy}, .inference = true}), scope);
  std::ranges::for_each(corpus.test, append);
  fmt::print("test accuracy {:.2f}%\n", 100 * run(test));
}

}  // namespace

int main(int argc, char** argv) { return example::run_main(argc, argv, "tagger [EWT_FOLDER]", tag); }
