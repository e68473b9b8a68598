#include "lodc/operators/builtin_ops.h"

#include "lodc/framework/schema/op_registry.h"

namespace lodc {

const std::vector<OpFamily>& builtin_op_families() {
  static const std::vector<OpFamily> families{
      {"Arithmetic", arithmetic_ops},
      {"Activations and other functions", activation_ops},
      {"Activations made of other ops", rectifier_ops},
      {"Comparisons and casts", logic_ops},
      {"Constants", constant_ops},
      {"Random numbers", random_ops},
      {"Shapes and layout", layout_ops},
      {"Adding, removing and repeating axes", reshaping_ops},
      {"Slicing and padding", slicing_ops},
      {"Indexing", indexing_ops},
      {"Reductions", reduce_ops},
      {"Sorting and running totals", sorting_ops},
      {"Matrix products", matmul_ops},
      {"Embeddings, gather and scatter", gather_ops},
      {"Hashing", hash_ops},
      {"Softmax", softmax_ops},
      {"Normalisation", norm_ops},
      {"Batch normalisation", batch_norm_ops},
      {"Images", image_ops},
      {"Windows over images", patch_ops},
      {"Losses", loss_ops},
      {"Losses for each element", elementwise_loss_ops},
      {"Metrics", metric_ops},
      {"Pooling over sequences", pool_ops},
      {"Sequences", sequence_ops},
      {"Restructuring sequences", restructure_ops},
      {"Padding and levels", padding_ops},
      {"Statistics within sequences", statistic_ops},
      {"Attention and products within sequences", attention_ops},
      {"Index maps", index_map_ops},
      {"Recurrence", scan_ops},
      {"Recurrent layers", recurrent_ops},
      {"Control flow", branch_ops},
      {"Conditional random fields", crf_ops},
      {"CTC and edit distance", ctc_ops},
      {"Beam search", beam_search_ops},
      {"Chunks", chunk_ops},
      {"Optimiser updates", update_ops},
      {"Training support", training_ops},
      {"Quantised weights", quantized_ops},
      {"Sub-blocks", call_ops},
      {"Made for the gradient of a max pool", sparse_matmul_ops},
      {"Made by packing weights", packing_ops},
      {"Made by fusion", fused_ops},
  };
  return families;
}

OpRegistry& OpRegistry::global() {
  // Never destroyed: a static Program may outlive any other static.
  static OpRegistry* const registry = [] {
    auto* filled = new OpRegistry;
    for (const OpFamily& family : builtin_op_families()) {
      for (OpSchema& schema : family.schemas()) filled->add(std::move(schema));
    }
    return filled;
  }();
  return *registry;
}

}  // namespace lodc
