// Trains an encoder and an attending decoder to reverse strings, and decodes new ones by beam search.

#include <lodc/lodc.h>

#include <charconv>
#include <random>
#include <unordered_set>

#include "support/training.h"

namespace {

using lodc::Var;

// The ids of a string are its characters, so that it can be fed as it is.
constexpr char start = '^';
constexpr char end = '$';
constexpr int64_t alphabet = 128;
constexpr int64_t longest = 12;
constexpr int64_t width = 64;
constexpr int epochs = 4;
constexpr size_t batch_size = 32;

/// No two are the same.
std::vector<std::string> random_strings(size_t count) {
  std::mt19937 random(0);
  std::unordered_set<std::string> seen;
  std::vector<std::string> strings;
  while (strings.size() < count) {
    std::string text(1 + random() % longest, ' ');
    for (char& letter : text) letter = static_cast<char>('a' + random() % 26);
    if (seen.insert(text).second) strings.push_back(text);
  }
  std::ranges::shuffle(strings, random);
  return strings;
}

std::string reversed(const std::string& text) { return {text.rbegin(), text.rend()}; }

// Layers of one name share their parameters, so these serve both training and decoding.

Var letters(const Var& ids) { return embedding(ids, alphabet, width / 2, {.name = "letters"}); }

Var next_scores(const Var& hidden, const Var& memory) {
  const Var seen = attention(hidden, memory, memory, {.scale = 1});
  return fc(lodc::concat({hidden, seen}, 1), alphabet, {.name = "output"});
}

/// The best hypothesis of each source.
std::vector<std::string> best_strings(const lodc::LoDTensor& ids) {
  const auto values = ids.values<int64_t>();
  std::vector<std::string> strings;
  for (size_t source = 0; source + 1 < ids.lod()[0].size(); ++source) {
    const int64_t best = ids.lod()[0][source];
    strings.emplace_back(values.begin() + ids.lod()[1][best], values.begin() + ids.lod()[1][best + 1]);
  }
  return strings;
}

void learn_to_reverse(const lodc::Path& argument, const lodc::Path& /*unused*/) {
  const std::string digits = argument.empty() ? "20000" : argument.string();
  size_t count = 0;
  const char* parsed = std::from_chars(digits.data(), digits.data() + digits.size(), count).ptr;
  lodc::require(*parsed == '\0' && count >= 10 && count <= 1'000'000, "STRINGS must be from 10 to 1000000, not {}",
                digits);
  const std::vector<std::string> strings = random_strings(count + count / 10);
  const auto held_out = std::span(strings).subspan(count);

  lodc::Program program;
  const lodc::Builder b(program);
  const Var source = b.data("source", lodc::i64, {}, /*lod_level=*/1);
  const Var memory = bidirectional_gru(letters(source), width / 2);
  const Var first_state = fc(sequence_pool(memory, lodc::Pool::last), width, {.activation = "tanh"});

  // Training shows the decoder the right letters so far, for all steps at once.
  const Var previous = b.data("previous", lodc::i64, {}, /*lod_level=*/1);
  const Var next = b.data("next", lodc::i64, {}, previous.lod());
  const Var hidden = gru(letters(previous), width, {.name = "decoder", .initial_hidden = first_state});
  const Var loss = mean(softmax_with_cross_entropy(next_scores(hidden, memory), next));
  const auto steps = static_cast<int64_t>(epochs * count / batch_size);
  lodc::Adam({.learning_rate = cosine_decay(step_count(b), 5e-3, steps)}).minimize(loss);

  // Decoding shows it its own, one step at a time.
  const auto step = [&](const lodc::Prefixes& prefixes) {
    const Var state = gru_step(letters(prefixes.last), prefixes.states[0], "decoder");
    return lodc::Continuations{log_softmax(next_scores(state, memory)), {state}};
  };
  const lodc::Hypotheses found = lodc::beam_decode(
      {first_state}, step, {.beam_size = 4, .start_id = start, .end_id = end, .max_length = longest + 1});

  lodc::Scope scope;
  lodc::Executor train(compile(program, {.fetch = {loss}}), scope);
  lodc::BatchBuilder sources(source.type());
  lodc::BatchBuilder inputs(previous.type());
  lodc::BatchBuilder targets(next.type());
  example::train(epochs, count, batch_size, [&](std::span<const size_t> batch) {
    for (lodc::BatchBuilder* feed : {&sources, &inputs, &targets}) feed->clear();
    for (const size_t k : batch) {
      sources.append(strings[k]);
      inputs.append(start + reversed(strings[k]));
      targets.append(reversed(strings[k]) + end);
    }
    return train.run({{"source", sources}, {"previous", inputs}, {"next", targets}})[loss].item();
  });

  lodc::Executor decode(compile(program, {.fetch = {found.ids}, .inference = true}), scope);
  sources.clear();
  for (const std::string& text : held_out) sources.append(text);
  const std::vector<std::string> answers = best_strings(decode.run({{"source", sources}})[found.ids]);
  double right = 0;
  for (size_t k = 0; k < answers.size(); ++k) {
    if (k < 3) fmt::print("{} -> {}\n", held_out[k], answers[k]);
    right += answers[k] == reversed(held_out[k]) + end ? 1 : 0;
  }
  fmt::print("exact match {:.2f}% on {} held-out strings\n", 100 * right / static_cast<double>(answers.size()),
             answers.size());
}

}  // namespace

int main(int argc, char** argv) { return example::run_main(argc, argv, "seq2seq [STRINGS]", learn_to_reverse); }
