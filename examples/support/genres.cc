#include "genres.h"

#include "training.h"

namespace example {
namespace {

struct Example {
  std::vector<std::vector<int64_t>> sentences;
  int64_t genre;
};

std::vector<Example> examples_of(const std::vector<Sentence>& sentences, bool documents, const Vocabulary& words,
                                 Vocabulary& genres) {
  std::vector<Example> examples;
  for (size_t k = 0; k < sentences.size(); ++k) {
    if (!documents || k == 0 || sentences[k].document != sentences[k - 1].document)
      examples.push_back({{}, genres.add(sentences[k].genre)});
    examples.back().sentences.push_back(words[sentences[k].words]);
  }
  return examples;
}

}  // namespace

void train_genres(const Corpus& corpus, int lod_level, int epochs, lodc::Var (*encode)(const lodc::Var&, int64_t)) {
  const Vocabulary vocabulary = word_vocabulary(corpus.train, 2);
  Vocabulary genres;
  const std::vector<Example> train_set = examples_of(corpus.train, lod_level == 2, vocabulary, genres);
  const std::vector<Example> test_set = examples_of(corpus.test, lod_level == 2, vocabulary, genres);

  lodc::Program program;
  const lodc::Builder b(program);
  const auto words = b.data("words", lodc::i64, {}, lod_level);
  const auto label = b.data("label", lodc::i64);
  const auto scores = fc(dropout(encode(words, vocabulary.size()), 0.2), genres.size());
  const auto loss = mean(softmax_with_cross_entropy(scores, label));
  const auto ratio = accuracy(scores, label).ratio;
  lodc::Adam({.learning_rate = 3e-3}).minimize(loss);

  lodc::BatchBuilder word_batch(words.type());
  lodc::BatchBuilder label_batch(label.type());
  const auto append = [&](const Example& each) {
    lod_level == 2 ? word_batch.append(each.sentences) : word_batch.append(each.sentences.front());
    label_batch.append(each.genre);
  };
  const auto run = [&](lodc::Executor& executor) {
    const double result = executor.run({{"words", word_batch}, {"label", label_batch}})[0].item();
    word_batch.clear();
    label_batch.clear();
    return result;
  };

  lodc::Scope scope;
  lodc::Executor step(compile(program, {.fetch = {loss}}), scope);
  train(epochs, train_set.size(), lod_level == 2 ? 8 : 32, [&](std::span<const size_t> batch) {
    for (const size_t k : batch) append(train_set[k]);
    return run(step);
  });
  lodc::Executor test(compile(program, {.fetch = {ratio}, .inference = true}), scope);
  std::ranges::for_each(test_set, append);
  fmt::print("test accuracy {:.1f}%\n", 100 * run(test));
}

}  // namespace example
