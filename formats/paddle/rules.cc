#include "lodc/formats/paddle/rules.h"

#include "lodc/formats/paddle.h"
#include "lodc/framework/schema/op_registry.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

std::set<std::string_view, std::less<>> words_of(std::string_view text) {
  std::set<std::string_view, std::less<>> words;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(' ', start), text.size());
    words.insert(text.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

/// They pick a kernel or a device, or describe the op.
const auto& harmless_attributes() {
  static const auto names = words_of(
      "op_role op_role_var op_namescope op_device with_quant_attr struct_name name stop_gradient persistable place "
      "place_type force_cpu use_cudnn use_mkldnn use_onednn mkldnn_data_type onednn_data_type use_quantizer "
      "workspace_size_MB exhaustive_search use_addto x_data_format y_data_format force_fp32_output out_threshold "
      "@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@ is_test is_sparse grad_inplace remote_prefetch trainer_id "
      "height_sections table_names slot infer_flags in_dtype numeric_stable_mode min_row_size_to_use_multithread "
      "skip_eager_deletion_vars "
      // These matter only beside a fused activation, which is refused.
      "fuse_alpha fuse_beta fuse_brelu_threshold");
  return names;
}

/// They change nothing at these values.
const auto& neutral_attributes() {
  static const auto values = words_of(
      "Scale_x=1 Scale_y=1 Scale_in=1 Scale_out=1 Scale_in_eltwise=1 Scale_weights=1 scale_x=1 scale_y=1 scale_out=1 "
      "fuse_relu=0 fuse_brelu=0 fuse_with_relu=0 fuse_relu_before_depthwise_conv=0 fuse_residual_connection=0 "
      "fuse_activation= fused_reshape_X= fused_reshape_Y= fused_reshape_Out= fused_transpose_X= fused_transpose_Y= "
      "fused_transpose_Out= head_number=1 data_format=AnyLayout data_format=NCHW is_distributed=0 epmap= entry=none "
      "entry_config= table_class=none out_dtype=-1 multi_precision=0 use_global_beta_pow=0 trainable_statistics=0 "
      "use_softmax=1 padding_weights=0");
  return values;
}

/// Ops that lodc has under Paddle's name and that need no rule.
const auto& alike_ops() {
  static const auto types = words_of(
      "abs argsort beam_search chunk_eval cos cos_sim crf_decoding cross_entropy ctc_align edit_distance elu erf exp "
      "floor gelu gru hard_sigmoid hard_swish hinge_loss huber_loss im2sequence kldiv_loss label_smooth layer_norm "
      "leaky_relu linear_chain_crf lod_reset log log_loss log_softmax logical_not logsigmoid lookup_table "
      "lookup_table_v2 lstm lstm_unit margin_rank_loss mean mul pad prelu reciprocal relu relu6 row_conv rsqrt scatter "
      "sequence_concat sequence_conv sequence_enumerate sequence_erase sequence_expand sequence_expand_as "
      "sequence_mask sequence_pad sequence_pool sequence_reshape sequence_reverse sequence_scatter sequence_slice "
      "sequence_softmax sequence_unpad sigmoid sigmoid_cross_entropy_with_logits sign sin smooth_l1_loss softmax "
      "softmax_with_cross_entropy softsign sqrt square stack sum swish take_along_axis tanh unstack warpctc where "
      "accuracy sgd momentum adagrad rmsprop adam adamw");
  return types;
}

/// Paddle's ops of these names are other things than lodc's.
constexpr std::array<std::string_view, 3> false_friends{"hash", "sparse_matmul", "fused_matmul"};

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    for (Rules family : {tensor_rules(), layer_rules(), array_rules(), control_flow_rules()}) all.merge(family);
    return all;
  }();
  return rules;
}

}  // namespace

Rule find_rule(std::string_view type) {
  if (const auto found = all_rules().find(type); found != all_rules().end()) return found->second;
  if (OpRegistry::global().find(type) == nullptr || std::ranges::count(false_friends, type) > 0) return {};
  return [](Call& call) { call.become(call.op().type); };
}

bool changes_nothing(std::string_view attribute, std::string_view value) {
  return harmless_attributes().contains(attribute) ||
         neutral_attributes().contains(fmt::format("{}={}", attribute, value));
}

Var without_lod(const Var& x) { return view(x, x.shape()); }

Var unchecked_beside(const Var& first, const Var& other) {
  return other.lod() == first.lod() ? other : without_lod(other);
}

}  // namespace lodc::paddle

std::vector<std::string> lodc::paddle_op_types() {
  std::set<std::string> types(paddle::alike_ops().begin(), paddle::alike_ops().end());
  for (const auto& rule : paddle::all_rules()) types.insert(rule.first);
  return {types.begin(), types.end()};
}
