#include "random_programs/batch.h"

#include <numeric>

namespace lodc::test {
namespace {

using Lengths = std::vector<std::vector<int64_t>>;

int64_t total(const std::vector<int64_t>& lengths) { return std::reduce(lengths.begin(), lengths.end()); }

std::vector<int64_t> random_lengths(Random& random, int64_t count, int longest) {
  std::vector<int64_t> lengths(count);
  for (int64_t& length : lengths) length = random.chance(0.15) ? 0 : 1 + random.below(longest);
  return lengths;
}

TensorMap random_feeds(Random& random, const FeedSpec& spec, int64_t count) {
  const auto tensor = [&](DType dtype, const Dims& dims, const Lengths& lengths) {
    std::vector<double> values(dims.numel());
    for (double& value : values) value = dtype == i64 ? random.below(vocabulary) : random.between(-1.5, 1.5);
    return LoDTensor::from(values, dims, from_lengths(lengths)).converted(dtype);
  };
  constexpr int longest = 5;
  Lengths lengths;
  for (int level = 0; level < spec.depth; ++level) {
    lengths.push_back(
        random_lengths(random, level == 0 ? count : total(lengths.back()), level + 1 == spec.depth ? longest : 2));
  }
  Lengths other = lengths;
  other.back() = random_lengths(random, std::ssize(lengths.back()), longest);
  const int64_t rows = total(lengths.back());
  return {{"x", tensor(spec.dtype, {rows, spec.width}, lengths)},
          {"ids", tensor(i64, {rows}, lengths)},
          {"twin", tensor(spec.dtype, {rows}, lengths)},
          {"other", tensor(spec.dtype, {total(other.back()), spec.width}, other)},
          {"dense", tensor(spec.dtype, {count, spec.width}, {})}};
}

}  // namespace

std::vector<TensorMap> random_examples(Random& random, const FeedSpec& spec, int count) {
  std::vector<TensorMap> examples(count);
  for (TensorMap& example : examples) example = random_feeds(random, spec, 1);
  return examples;
}

TensorMap batch_of(const FeedSpec& spec, const std::vector<TensorMap>& examples) {
  Random unused(0);
  TensorMap batch = random_feeds(unused, spec, 0);
  for (auto& [name, feed] : batch) {
    std::vector<LoDTensor> parts;
    parts.reserve(examples.size());
    for (const TensorMap& example : examples) parts.push_back(example.at(name));
    feed = appended(feed, parts);
  }
  return batch;
}

LoDTensor appended(const LoDTensor& first, const std::vector<LoDTensor>& parts) {
  std::vector<int64_t> dims(first.dims().begin(), first.dims().end());
  std::vector<double> values = first.to_vector();
  Lengths lengths = first.lengths();
  for (const LoDTensor& part : parts) {
    dims.front() += part.dims()[0];
    std::ranges::copy(part.to_vector(), std::back_inserter(values));
    const Lengths more = part.lengths();
    for (size_t level = 0; level < lengths.size(); ++level)
      std::ranges::copy(more.at(level), std::back_inserter(lengths[level]));
  }
  return LoDTensor::from(values, dims, from_lengths(lengths)).converted(first.dtype());
}

}  // namespace lodc::test
