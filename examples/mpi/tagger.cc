// Trains a part-of-speech tagger on every rank of a job, with a checkpoint after each epoch:
//
//   mpirun -n 4 mpi_tagger EWT_FOLDER run.lodm
//
// Started again, on any number of ranks, it goes on from the checkpoint.

#include <lodc/distributed/distributed.h>
#include <lodc/lodc.h>

#include <random>

#include "../support/corpus.h"
#include "../support/training.h"

namespace {

namespace mpi = lodc::mpi;
using example::Sentence;
using example::Vocabulary;

void tag(const lodc::Path& data, const lodc::Path& checkpoint) {
  const example::Corpus corpus = example::load_corpus(data);
  const Vocabulary vocabulary = example::word_vocabulary(corpus.train, 2);
  const Vocabulary tag_set = example::tag_vocabulary(corpus.train);

  lodc::Program program;
  const lodc::Builder b(program);
  const auto words = b.data("words", lodc::i64, {}, /*lod_level=*/1);
  const auto tags = b.data("tags", lodc::i64, {}, words.lod());
  const auto scores = fc(bidirectional_gru(dropout(embedding(words, vocabulary.size(), 64), 0.3), 64), tag_set.size());
  const auto loss = mean(softmax_with_cross_entropy(scores, tags));
  const auto right = accuracy(scores, tags).ratio;
  lodc::Adam({.learning_rate = 1e-2, .lazy = true, .clip_norm = 5}).minimize(loss);

  // A rank needs only the lengths of the others' sentences.
  const auto run = [&](mpi::Executor& executor, std::span<const Sentence> batch) {
    std::vector<int64_t> lengths;
    for (const Sentence& sentence : batch) lengths.push_back(std::ssize(sentence.words));
    lodc::BatchBuilder own_words(words.type());
    lodc::BatchBuilder own_tags(tags.type());
    for (const auto hands = mpi::deal(lengths); const int64_t k : hands[mpi::rank()]) {
      own_words.append(vocabulary[batch[k].words]);
      own_tags.append(tag_set[batch[k].tags]);
    }
    return executor.run_shard({{"words", own_words}, {"tags", own_tags}})[0].item();
  };

  lodc::Scope scope;
  const auto files = mpi::resume(checkpoint, program, scope);
  mpi::Executor step(program, {.fetch = {loss}}, scope);
  constexpr size_t batch_size = 64;  // of all the ranks together
  for (int epoch = files ? std::stoi(files->at("epoch")) + 1 : 1; epoch <= (data.empty() ? 2 : 8); ++epoch) {
    std::vector<Sentence> shuffled = corpus.train;
    std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(epoch));
    double last = 0;
    for (size_t done = 0; done < shuffled.size(); done += batch_size)
      last = run(step, std::span(shuffled).subspan(done, std::min(batch_size, shuffled.size() - done)));
    if (!checkpoint.empty()) mpi::save_checkpoint(checkpoint, program, scope, {{"epoch", std::to_string(epoch)}});
    if (mpi::rank() == 0) fmt::print("epoch {} loss {:.4f}\n", epoch, last);
  }

  mpi::Executor test(program, {.fetch = {right}, .inference = true}, scope);
  const double share = run(test, corpus.test);
  if (mpi::rank() == 0) fmt::print("test accuracy {:.2f}%\n", 100 * share);
}

}  // namespace

int main(int argc, char** argv) { return example::run_main(argc, argv, "mpi_tagger [EWT_FOLDER [CHECKPOINT]]", tag); }
