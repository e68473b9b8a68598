#pragma once

#include <vector>

#include "lodc/framework/schema/op_schema.h"

namespace lodc {

/// The built-in ops of one source file. They are listed by hand, since a linker may drop a static registrar.
struct OpFamily {
  const char* title;
  std::vector<OpSchema> (*schemas)();
};

const std::vector<OpFamily>& builtin_op_families();

std::vector<OpSchema> activation_ops();
std::vector<OpSchema> arithmetic_ops();
std::vector<OpSchema> attention_ops();
std::vector<OpSchema> batch_norm_ops();
std::vector<OpSchema> beam_search_ops();
std::vector<OpSchema> branch_ops();
std::vector<OpSchema> call_ops();
std::vector<OpSchema> chunk_ops();
std::vector<OpSchema> constant_ops();
std::vector<OpSchema> crf_ops();
std::vector<OpSchema> ctc_ops();
std::vector<OpSchema> elementwise_loss_ops();
std::vector<OpSchema> fused_ops();
std::vector<OpSchema> gather_ops();
std::vector<OpSchema> hash_ops();
std::vector<OpSchema> image_ops();
std::vector<OpSchema> index_map_ops();
std::vector<OpSchema> indexing_ops();
std::vector<OpSchema> layout_ops();
std::vector<OpSchema> logic_ops();
std::vector<OpSchema> loss_ops();
std::vector<OpSchema> matmul_ops();
std::vector<OpSchema> metric_ops();
std::vector<OpSchema> norm_ops();
std::vector<OpSchema> packing_ops();
std::vector<OpSchema> padding_ops();
std::vector<OpSchema> patch_ops();
std::vector<OpSchema> pool_ops();
std::vector<OpSchema> quantized_ops();
std::vector<OpSchema> random_ops();
std::vector<OpSchema> rectifier_ops();
std::vector<OpSchema> recurrent_ops();
std::vector<OpSchema> reduce_ops();
std::vector<OpSchema> reshaping_ops();
std::vector<OpSchema> restructure_ops();
std::vector<OpSchema> scan_ops();
std::vector<OpSchema> sequence_ops();
std::vector<OpSchema> slicing_ops();
std::vector<OpSchema> softmax_ops();
std::vector<OpSchema> sorting_ops();
std::vector<OpSchema> sparse_matmul_ops();
std::vector<OpSchema> statistic_ops();
std::vector<OpSchema> training_ops();
std::vector<OpSchema> update_ops();

}  // namespace lodc
