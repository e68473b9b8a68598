// Trains a classifier of sentences by genre, saves it, loads it again and checks that it predicts the same.

#include <lodc/lodc.h>

#include "support/corpus.h"
#include "support/training.h"

namespace {

using example::Sentence;
using example::Vocabulary;

std::vector<int64_t> predict(lodc::Executor& model, const Vocabulary& vocabulary,
                             const std::vector<Sentence>& sentences) {
  lodc::BatchBuilder words(lodc::i64, {}, /*lod_level=*/1);
  for (const Sentence& sentence : sentences) words.append(vocabulary[sentence.words]);
  const lodc::LoDTensor scores = model.run({{"words", words}})["scores"];
  std::vector<int64_t> genres;
  for (int64_t row = 0; row < scores.dims()[0]; ++row) {
    const auto classes = scores.values<float>().subspan(row * scores.dims()[1], scores.dims()[1]);
    genres.push_back(std::ranges::max_element(classes) - classes.begin());
  }
  return genres;
}

void report_accuracy(const std::vector<int64_t>& predicted, const Vocabulary& genres,
                     const std::vector<Sentence>& test) {
  double right = 0;
  std::vector<double> counts(genres.size());
  for (size_t k = 0; k < test.size(); ++k) {
    right += genres.word(predicted[k]) == test[k].genre ? 1 : 0;
    ++counts[genres[test[k].genre]];
  }
  const double percent = 100 / static_cast<double>(test.size());
  fmt::print("test accuracy {:.1f}%, majority class {:.1f}%\n", right * percent, std::ranges::max(counts) * percent);
}

void classify(const lodc::Path& data, const lodc::Path& output) {
  const example::Corpus corpus = example::load_corpus(data);
  const Vocabulary vocabulary = example::word_vocabulary(corpus.train);
  Vocabulary genres;
  for (const Sentence& sentence : corpus.train) genres.add(sentence.genre);

  lodc::Program program;
  const lodc::Builder b(program);
  const auto words = b.data("words", lodc::i64, {}, /*lod_level=*/1);
  const auto label = b.data("label", lodc::i64, {});
  const auto vectors = embedding(words, vocabulary.size(), 64);
  const auto text = sequence_pool(dropout(vectors, 0.5), lodc::Pool::sqrt);
  const auto scores = fc(text, genres.size()).named("scores");
  const auto loss = mean(softmax_with_cross_entropy(scores, label)).named("loss");
  fmt::print("The program, with inferred shapes and LoD:\n\n{}\n", program);

  lodc::Adam({.learning_rate = 3e-3}).minimize(loss);
  fmt::print("With its backward and update parts:\n\n{}\n", program);

  lodc::Scope scope;
  lodc::Executor step(compile(program, {.fetch = {loss}}), scope);  // compiled once, for every batch
  lodc::BatchBuilder word_batch(words.type());
  lodc::BatchBuilder label_batch(label.type());
  example::train(6, corpus.train.size(), 32, [&](std::span<const size_t> batch) {
    word_batch.clear();
    label_batch.clear();
    for (const size_t k : batch) {
      word_batch.append(vocabulary[corpus.train[k].words]);
      label_batch.append(genres[corpus.train[k].genre]);
    }
    return step.run({{"words", word_batch}, {"label", label_batch}})[loss].item();
  });

  lodc::Executor trained(compile(program, {.fetch = {scores}, .inference = true}), scope);
  const std::vector<int64_t> predicted = predict(trained, vocabulary, corpus.test);
  report_accuracy(predicted, genres, corpus.test);

  const lodc::Path path = output.empty() ? "classifier.lodm" : output;
  save_inference_model(path, program, scope, {scores},
                       {{"words.txt", vocabulary.text()}, {"genres.txt", genres.text()}});
  lodc::Model saved = lodc::load_model(path);
  lodc::Executor reloaded(compile(saved.program), saved.scope);
  lodc::require(predict(reloaded, Vocabulary(saved.files.at("words.txt")), corpus.test) == predicted,
                "the saved model differs");
  fmt::print("saved to {}; reloaded, it predicts the same\n", path.string());
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main(argc, argv, "classify [EWT_FOLDER [MODEL.lodm]]", classify);
}
