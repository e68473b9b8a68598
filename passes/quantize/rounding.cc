#include "lodc/passes/quantize/rounding.h"

#include <algorithm>
#include <cmath>

namespace lodc {
namespace {

/// Weights with each column divided by its balance. A column with a balance of 0 is all zeros.
struct BalancedWeights {
  std::span<const float> values;
  int64_t width;
  std::vector<float> balance;

  int64_t rows() const { return std::ssize(values) / width; }
  double at(int64_t row, int64_t k) const {
    return balance[k] == 0 ? 0 : static_cast<double>(values[row * width + k]) / balance[k];
  }
  double largest(int64_t row) const {
    double found = 0;
    for (int64_t k = 0; k < width; ++k) found = std::max(found, std::abs(at(row, k)));
    return found;
  }
};

/// In proportion to the variance that rounding both sides adds to the product. Each side's steps follow its largest
/// element, and are weighed by all of the other side.
double rounding_noise(const BalancedWeights& weights, std::span<const float> peaks) {
  double input_step = 0, input_power = 0, weight_steps = 0, weight_power = 0;
  for (int64_t k = 0; k < weights.width; ++k) {
    const double square = std::pow(static_cast<double>(peaks[k]) * weights.balance[k], 2);
    input_step = std::max(input_step, square);
    input_power += square;
  }
  for (int64_t row = 0; row < weights.rows(); ++row) {
    weight_steps += std::pow(weights.largest(row), 2);
    for (int64_t k = 0; k < weights.width; ++k) weight_power += weights.at(row, k) * weights.at(row, k);
  }
  return input_step * weight_power + weight_steps * input_power;
}

/// Gives each column's inputs and weights the same peak, so that a few large inputs do not coarsen the steps of all.
/// A column that calibration left quiet is taken to count as much as the median, so that waking it does no harm.
std::optional<std::vector<float>> even_balance(const BalancedWeights& weights, std::span<const float> peaks) {
  if (!std::ranges::all_of(peaks, [](float peak) { return std::isfinite(peak); })) return std::nullopt;
  std::vector<double> largest(weights.width);
  for (int64_t row = 0; row < weights.rows(); ++row) {
    for (int64_t k = 0; k < weights.width; ++k) largest[k] = std::max(largest[k], std::abs(weights.at(row, k)));
  }
  std::vector<double> shares;
  for (int64_t k = 0; k < weights.width; ++k) {
    if (largest[k] * peaks[k] > 0) shares.push_back(largest[k] * peaks[k]);
  }
  if (shares.empty()) return std::nullopt;
  const auto median = shares.begin() + std::ssize(shares) / 2;
  std::ranges::nth_element(shares, median);
  std::vector<float> balance(weights.width);
  for (int64_t k = 0; k < weights.width; ++k) {
    const double factor = largest[k] / std::sqrt(std::max(largest[k] * peaks[k], *median));
    if (factor > std::numeric_limits<float>::max()) return std::nullopt;
    balance[k] = static_cast<float>(factor);
  }
  return balance;
}

/// A balance takes memory, so it must cut the noise by a good part.
bool try_to_balance(BalancedWeights& weights, std::span<const float> peaks) {
  constexpr double most_noise_left = 0.7;
  const auto balance = peaks.empty() ? std::nullopt : even_balance(weights, peaks);
  if (!balance) return false;
  const BalancedWeights balanced{weights.values, weights.width, *balance};
  if (!(rounding_noise(balanced, peaks) < most_noise_left * rounding_noise(weights, peaks))) return false;
  weights = balanced;
  return true;
}

}  // namespace

RoundedWeights round_weights(const LoDTensor& weights, std::span<const float> peaks) {
  const std::span<const float> values = weights.values<float>();
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) fail("it holds {}, which int8 cannot; keep it in f32", *bad);
  const int64_t rows = weights.dims()[0];
  const int64_t width = weights.numel() / rows;
  BalancedWeights balanced{values, width, std::vector<float>(width, 1)};
  RoundedWeights rounded{LoDTensor(i8, weights.dims()), LoDTensor(f32, {rows}), std::nullopt};
  if (try_to_balance(balanced, peaks)) rounded.balance = LoDTensor::from(balanced.balance);

  constexpr double most = 127;
  const std::span<int8_t> codes = rounded.codes.mutable_values<int8_t>();
  const std::span<float> scales = rounded.scale.mutable_values<float>();
  double lost = 0, power = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const double scale = scales[row] = static_cast<float>(balanced.largest(row) / most);
    for (int64_t k = 0; k < width; ++k) {
      const double code = scale == 0 ? 0 : std::clamp(std::rint(balanced.at(row, k) / scale), -most, most);
      const double value = values[row * width + k];
      const double missed = value - code * scale * balanced.balance[k];
      codes[row * width + k] = static_cast<int8_t>(code);
      lost += missed * missed;
      power += value * value;
    }
  }
  rounded.error = power == 0 ? 0 : std::sqrt(lost / power);
  return rounded;
}

}  // namespace lodc
