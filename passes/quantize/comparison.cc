#include "lodc/passes/quantize/comparison.h"

#include <algorithm>
#include <cmath>

#include "lodc/framework/base/names.h"
#include "lodc/operators/kernels/scalar.h"

namespace lodc {
namespace {

/// Where each innermost sequence starts among the elements. A tensor with no LoD is one sequence.
Offsets element_offsets(const LoDTensor& tensor) {
  if (tensor.lod().empty() || tensor.numel() == 0) return {0, tensor.numel()};
  Offsets offsets = tensor.lod().back();
  for (int64_t& offset : offsets) offset *= tensor.numel() / tensor.dims()[0];
  return offsets;
}

}  // namespace

void OutputComparison::add(const LoDTensor& wanted, const LoDTensor& found) {
  is_float_ = is_float(wanted.dtype());
  const std::vector<double> left = wanted.to_vector();
  const std::vector<double> right = found.to_vector();
  const Offsets starts = element_offsets(wanted);
  const Offsets found_starts = element_offsets(found);
  const int64_t width =
      is_float_ && wanted.dims().size() > 1 ? std::max<int64_t>(wanted.dims()[wanted.dims().size() - 1], 1) : 1;
  for (size_t s = 0; s + 1 < starts.size(); ++s) {
    // A decoder may give a sequence of another length, none of which then agrees.
    const int64_t length = starts[s + 1] - starts[s];
    const int64_t found_length = s + 1 < found_starts.size() ? found_starts[s + 1] - found_starts[s] : 0;
    items_ += std::max(length, found_length) / width;
    for (int64_t k = 0; length == found_length && k < length; k += width)
      add_row(std::span(left).subspan(starts[s] + k, width), std::span(right).subspan(found_starts[s] + k, width));
  }
}

void OutputComparison::add_row(std::span<const double> wanted, std::span<const double> found) {
  if (!is_float_) {
    agreeing_ += wanted[0] == found[0] ? 1 : 0;
    return;
  }
  const auto top = [](std::span<const double> row) { return std::ranges::max_element(row) - row.begin(); };
  agreeing_ += top(wanted) == top(found) ? 1 : 0;
  double dot = 0, power = 0, found_power = 0;
  for (size_t k = 0; k < wanted.size(); ++k) {
    if (std::isinf(wanted[k]) && wanted[k] == found[k]) continue;  // a mask
    const double difference = std::abs(wanted[k] - found[k]);
    largest_ = kernels::larger(largest_, difference);
    lost_ += difference * difference;
    dot += wanted[k] * found[k];
    power += wanted[k] * wanted[k];
    found_power += found[k] * found[k];
  }
  power_ += power;
  cosines_ +=
      power * found_power == 0 ? static_cast<double>(power == found_power) : dot / std::sqrt(power * found_power);
}

OutputDifference OutputComparison::result(const std::string& name) const {
  if (empty()) return {name};
  const auto items = static_cast<double>(items_);
  const double agreement = static_cast<double>(agreeing_) / items;
  if (!is_float_) return {name, agreement};
  return {name, agreement, lost_ == 0 ? 0 : std::sqrt(lost_ / power_), largest_, cosines_ / items};
}

std::string to_string(const QuantizeReport& report) {
  size_t width = 6;
  for (const QuantizedWeight& weight : report.weights) width = std::max(width, spell(weight.name).size());
  for (const OutputDifference& output : report.outputs) width = std::max(width, spell(output.name).size());
  const auto percent = [](double share) { return fmt::format("{:.2f}%", 100 * share); };

  std::string text = fmt::format("{:<{}}  {:>7}  {:<21}  shape\n", "weight", width, "error", "use");
  for (const QuantizedWeight& weight : report.weights) {
    text += fmt::format("{:<{}}  {:>7}  {:<21}  {}\n", spell(weight.name), width, percent(weight.error),
                        weight.use + (weight.balanced ? ", balanced" : ""), weight.shape);
  }
  text += fmt::format("\n{:<{}}  {:>7}  {:>9}  {:>8}  largest difference\n", "output", width, "error", "agreement",
                      "cosine");
  for (const OutputDifference& output : report.outputs) {
    text += fmt::format("{:<{}}  {:>7}  {:>9}", spell(output.name), width, output.error ? percent(*output.error) : "",
                        percent(output.agreement));
    if (output.cosine && output.largest_difference)
      text += fmt::format("  {:>8.5f}  {:.3g}", *output.cosine, *output.largest_difference);
    text += '\n';
  }
  return text + fmt::format("\nparameters: {} bytes, from {}: {:.2f} times smaller\n", report.bytes_after,
                            report.bytes_before,
                            static_cast<double>(report.bytes_before) / static_cast<double>(report.bytes_after));
}

}  // namespace lodc
