// Counts calls of the C allocator, which this program replaces.

#include <atomic>

#include "support/testing.h"

namespace {

std::atomic<int64_t> allocations;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names
extern "C" {

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return ++allocations, __libc_calloc(count, size); }
void* realloc(void* old, size_t size) noexcept { return ++allocations, __libc_realloc(old, size); }
void* memalign(size_t alignment, size_t size) noexcept { return ++allocations, __libc_memalign(alignment, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }
int posix_memalign(void** out, size_t alignment, size_t size) noexcept {
  *out = memalign(alignment, size);
  return *out == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace lodc::test {
namespace {

Var encode(const std::string& model, const Var& words) {
  const Var x = embedding(sequence_erase(words, {0}), 1000, 64);
  if (model == "bow") return fc(sequence_pool(dropout(x, 0.1), Pool::sqrt), 64, {.activation = "tanh"});
  if (model == "textcnn") return sequence_pool(sequence_conv(x, 96, 3, {.activation = "tanh"}), Pool::max);
  if (model == "gru") return sequence_pool(bidirectional_gru(x, 32), Pool::last);
  return sequence_pool(layer_norm(x + multi_head_attention(x, 4)), Pool::average);
}

TEST_CASE("a warm step allocates nothing, whatever the batch's shape") {
  const std::string model = GENERATE("bow", "textcnn", "gru", "attention");
  const bool training = GENERATE(true, false);
  const int threads = GENERATE(1, 2);
  Program program;
  const Builder b(program);
  const Var words = b.data("words", i64, {}, 1);
  const Var scores = fc(encode(model, words), 5);
  const Var loss = mean(softmax_with_cross_entropy(scores, b.data("label", i64)));
  Adam().minimize(loss);
  Scope scope;
  int passes_run = 0;
  const auto count_pass = [&](const std::string&, const std::string&) { ++passes_run; };
  Executor step(compile(program, {.fetch = {training ? loss : scores}, .inference = !training, .dump = count_pass}),
                scope, {.threads = threads});

  BatchBuilder word_batch(words.type());
  BatchBuilder label_batch(i64, {});
  std::mt19937 random(1);
  std::array<int64_t, 30> ids{};
  const auto run = [&](bool largest) {
    word_batch.clear();
    label_batch.clear();
    for (size_t count = largest ? 32 : random() % 33; count > 0; --count) {
      // The largest batch has the fewest distinct ids.
      for (int64_t& id : ids) id = largest ? 1 : static_cast<int64_t>(random() % 999);
      word_batch.append(std::span(ids).first(largest ? ids.size() : random() % ids.size()));
      label_batch.append(random() % 5);
    }
    return step.run({{"words", word_batch}, {"label", label_batch}})[0].numel();
  };
  allocations = 0;
  run(true);
  const int64_t cold = allocations.exchange(0);
  passes_run = 0;
  constexpr int steps = 40;
  for (int k = 0; k < steps; ++k) run(false);
  const int64_t warm = allocations;

  CAPTURE(model, training, threads);
  CHECK(cold > 0);
  CHECK(warm == 0);
  CHECK(passes_run == 0);
}

TEST_CASE("a warm step on images allocates nothing, whatever their size") {
  const bool training = GENERATE(true, false);
  Program program;
  const Var images = Builder(program).data("images", f32, {3, Dim::symbol("height"), Dim::symbol("width")});
  const Var wide = hard_swish(batch_norm(conv2d(images, 16, {3, 3}, {.strides = {2, 2}})));
  const Var deep = conv2d(max_pool2d(wide, {2, 2}), 16, {3, 3}, {.paddings = {1, 1}, .groups = 16});
  const Var loss = mean(conv2d(avg_pool2d(conv2d(deep, 64, {1, 1})), 2, {1, 1}));
  Adam().minimize(loss);
  Scope scope;
  Executor step(compile(program, {.fetch = {loss}, .inference = !training}), scope, {.threads = 2});
  std::mt19937 random(1);
  std::vector<TensorMap> batches;
  for (const Dims& dims : {Dims{4, 3, 90, 90}, Dims{1, 3, 9, 70}, Dims{3, 3, 64, 21}})
    batches.push_back({{"images", random_tensor(random, f32, dims)}});
  step.run(batches.front());
  allocations = 0;
  for (const TensorMap& feeds : batches) step.run(feeds);
  const int64_t warm = allocations;
  CHECK(warm == 0);
}

}  // namespace
}  // namespace lodc::test
