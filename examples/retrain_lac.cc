// Fine-tunes a Paddle inference model, Baidu's LAC word segmenter, and writes it back for Paddle's predictor.
// tests/paddle/fine_tune_lac.py takes the same steps in Paddle.

#include <lodc/lodc.h>

#include <random>

#include "support/training.h"

namespace {

constexpr int steps = 40;
constexpr int batch_size = 16;

struct Batch {
  lodc::BatchBuilder words{lodc::i64, {1}, /*lod_level=*/1};
  lodc::BatchBuilder tags{lodc::i64, {1}, /*lod_level=*/1};
};

/// Sentences in a made-up language of 30 characters, where a word ends at each id that 3 divides.
Batch draw_batch(std::minstd_rand& random) {
  enum Tag : int64_t { begin, inside, end, single };
  Batch batch;
  for (int sentence = 0; sentence < batch_size; ++sentence) {
    std::vector<int64_t> words(4 + random() % 12);
    std::vector<int64_t> tags;
    bool starts = true;
    for (int64_t& id : words) {
      id = 1000 + static_cast<int64_t>(random() % 30);
      const bool ends = id % 3 == 0 || &id == &words.back();
      tags.push_back(starts ? (ends ? single : begin) : (ends ? end : inside));
      starts = ends;
    }
    batch.words.append(words);
    batch.tags.append(tags);
  }
  return batch;
}

lodc::LoDTensor segment(lodc::Model& model, Batch& batch) {
  lodc::Executor executor(compile(model.program, {.inference = true}), model.scope);
  return executor.run({{"words", batch.words}})[0].clone();
}

double percent_right(const lodc::LoDTensor& found, const lodc::LoDTensor& wanted) {
  double right = 0;
  for (int64_t k = 0; k < found.numel(); ++k)
    right += found.values<int64_t>()[k] == wanted.values<int64_t>()[k] ? 1 : 0;
  return 100 * right / static_cast<double>(found.numel());
}

void retrain(const lodc::Path& folder, const lodc::Path& output) {
  lodc::require(!folder.empty(), "name the folder of the model");
  lodc::Model model = lodc::load_model(folder);
  switch_to_training(model.program);

  // Variables have the names that Paddle gave them; `lodc shapes` lists them.
  const lodc::Builder b(model.program);
  const auto emission = b.var("fc_4.tmp_1");
  const auto tags = b.data("tags", lodc::i64, {1}, emission.lod());
  const auto loss = mean(linear_chain_crf(emission, b.var("crfw"), tags));
  lodc::Momentum({.learning_rate = 0.005, .momentum = 0.9}).minimize(loss);

  std::minstd_rand random;
  Batch test = draw_batch(random);
  const double before = percent_right(segment(model, test), test.tags);
  lodc::Executor executor(compile(model.program, {.fetch = {loss}}), model.scope);
  for (int step = 1; step <= steps; ++step) {
    Batch batch = draw_batch(random);
    fmt::print("step {:2} loss {:.6f}\n", step, executor.run({{"words", batch.words}, {"tags", batch.tags}})[0].item());
  }
  const lodc::LoDTensor found = segment(model, test);
  fmt::print("test accuracy {:.1f}%, from {:.1f}%\n", percent_right(found, test.tags), before);

  // The model's outputs are still Paddle's, so the loss and the optimiser are left out.
  const lodc::Path path = output.empty() ? "lac_retrained" : output;
  save_paddle_model(path, model.program, model.scope);
  lodc::Model saved = lodc::load_model(path);
  lodc::require(segment(saved, test) == found, "the saved model differs");
  fmt::print("saved to {} for Paddle; reloaded, it predicts the same\n", path.string());
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main(argc, argv, "retrain_lac LAC_SEG_FOLDER [OUTPUT_FOLDER]", retrain);
}
