#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

/// Reads a tensor written with brackets for axes and parentheses for sequences: `i64[(1, 2), (), (3)]` has three rows
/// in three sequences, and `[([1, 2], [3, 4])]` has two rows of two in one. The type is f32 unless given.
LoDTensor parse_tensor(std::string_view text);

/// The tensor in that form.
std::string to_string(const LoDTensor& tensor);

/// The tensor's values as nested lists, with the two `sequence_brackets` around sequences and each number's text passed
/// through `spell_number`.
std::string to_nested_lists(const LoDTensor& tensor, const char* sequence_brackets,
                            const std::function<std::string(const std::string&)>& spell_number);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::LoDTensor> : lodc::TextFormatter {};
