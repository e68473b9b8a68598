#include "lodc/formats/paddle/import/rules.h"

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
      "entry_config= table_class=none multi_precision=0 use_global_beta_pow=0 "
      "padding_weights=0 amsgrad=0 lr_ratio=1 rescale_grad=1 fused_output_scale=1 fused_reshape2_shape=");
  return values;
}

/// Paddle's ops of these names are other things than lodc's.
constexpr std::array<std::string_view, 3> false_friends{"hash", "sparse_matmul", "fused_matmul"};

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    for (Rules family :
         {math_rules(), tensor_rules(), image_rules(), sequence_rules(), array_rules(), control_flow_rules()})
      all.merge(family);
    return all;
  }();
  return rules;
}

}  // namespace

Rule find_rule(std::string_view type) {
  if (const auto found = all_rules().find(type); found != all_rules().end()) return found->second;
  if (OpRegistry::global().find(type) == nullptr || std::ranges::contains(false_friends, type)) return {};
  return same_name;
}

bool changes_nothing(std::string_view attribute, std::string_view value) {
  return harmless_attributes().contains(attribute) ||
         neutral_attributes().contains(fmt::format("{}={}", attribute, value));
}

void add(Rules& rules, std::string_view types, const Rule& rule) {
  for (const std::string_view type : words_of(types)) rules.emplace(type, rule);
}

void same_name(Call& call) { call.become(call.op().type); }

Rule of_x(const std::function<Var(Call&, const Var&)>& function) {
  return [=](Call& call) { call.set("Out", function(call, call.input("X"))); };
}

Inputs inputs_with_lod_from(Call& call, std::string_view type, std::string_view slot) {
  Inputs inputs;
  for (const SlotSpec& spec : OpRegistry::global().at(type).inputs()) {
    if (spec.name == slot || !call.has(spec.name)) continue;
    std::vector<Var> others = call.inputs(spec.name);
    std::ranges::transform(others, others.begin(), without_lod);
    inputs.emplace_back(spec.name, others);
  }
  return inputs;
}

Rule lod_from(const std::string& slot, const std::string& type) {
  return [=](Call& call) {
    const std::string& target = type.empty() ? call.op().type : type;
    call.become(target, inputs_with_lod_from(call, target, slot));
  };
}

bool is_before(const Call& call, int64_t major, int64_t minor) {
  const Description& source = call.translator().source();
  // A build between releases writes no version. If it is from after 2.0, it counts as the last 2.x.
  const int64_t version = source.version == 0 && source.has_rank_zero ? 2'006'000 : source.version;
  return version < major * 1'000'000 + minor * 1'000;
}

Var without_lod(const Var& x) { return view(x, x.shape()); }

Var keeping_lod_of(const Var& x, const Var& result) {
  const bool has_rows = !x.lod().empty() && result.rank() > 0 && result.dim(0) == x.dim(0);
  return view(result, result.shape(), has_rows ? x.lod() : LoD());
}

Var unchecked_beside(const Var& first, const Var& other) {
  return other.lod() == first.lod() ? other : without_lod(other);
}

}  // namespace lodc::paddle

std::vector<std::string> lodc::paddle_op_types() {
  std::vector<std::string> types;
  for (const auto& rule : paddle::all_rules()) types.push_back(rule.first);
  return types;
}
