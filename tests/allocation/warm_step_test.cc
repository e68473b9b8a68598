// Counts calls of the C allocator, which this program replaces. Those made inside oneDNN are counted apart.

#include <dlfcn.h>

#include <atomic>

#include "support/testing.h"

namespace {

std::atomic<int64_t> own_allocations;
std::atomic<int64_t> dnnl_allocations;
thread_local bool in_dnnl = false;

void count_allocation() { ++(in_dnnl ? dnnl_allocations : own_allocations); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names
extern "C" {

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t size) noexcept { return count_allocation(), __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return count_allocation(), __libc_calloc(count, size); }
void* realloc(void* old, size_t size) noexcept { return count_allocation(), __libc_realloc(old, size); }
void* memalign(size_t alignment, size_t size) noexcept { return count_allocation(), __libc_memalign(alignment, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }
int posix_memalign(void** out, size_t alignment, size_t size) noexcept {
  *out = memalign(alignment, size);
  return *out == nullptr ? ENOMEM : 0;
}

int dnnl_sgemm(char ta, char tb, int64_t m, int64_t n, int64_t k, float alpha, const float* a, int64_t lda,
               const float* b, int64_t ldb, float beta, float* c, int64_t ldc) {
  in_dnnl = true;
  static const auto real = reinterpret_cast<decltype(&dnnl_sgemm)>(dlsym(RTLD_NEXT, "dnnl_sgemm"));
  const int status = real(ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  in_dnnl = false;
  return status;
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
      for (int64_t& id : ids) id = static_cast<int64_t>(random() % 999) + (largest ? 1 : 0);
      word_batch.append(std::span(ids).first(largest ? ids.size() : random() % ids.size()));
      label_batch.append(random() % 5);
    }
    return step.run({{"words", word_batch}, {"label", label_batch}})[0].numel();
  };
  own_allocations = 0;
  run(true);
  const int64_t cold = own_allocations.exchange(0);
  passes_run = 0;
  dnnl_allocations = 0;
  constexpr int steps = 40;
  for (int k = 0; k < steps; ++k) run(false);
  const int64_t warm = own_allocations;

  fmt::print("{}, {}, {} thread(s): lodc {} allocations in {} warm steps, oneDNN {}\n", model,
             training ? "training" : "inference", threads, warm, steps, dnnl_allocations.load());
  CHECK(cold > 0);
  CHECK(warm == 0);
  CHECK(passes_run == 0);
}

}  // namespace
}  // namespace lodc::test
