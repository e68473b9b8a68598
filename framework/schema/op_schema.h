#pragma once

#include <any>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lodc/framework/ir/attribute.h"

namespace lodc {

class Expansion;
class GradOpMaker;
class InferShapeContext;
class KernelContext;
class Lowering;
class OpView;
struct Cost;

/// A set of kernels. An op with no kernel for a device runs its `reference` kernel there.
enum class Device : uint8_t {
  reference,  ///< plain loops: what -O0 runs, and what everything else is tested against
  cpu,        ///< vector code and threads
};

using Kernel = void (*)(const KernelContext&);

struct SlotOptions {
  DTypeSet types = any_type;
  /// Takes any number of variables; at least one, unless it is also optional.
  bool list = false;
  bool optional = false;
  /// False for an input that gets no gradient, whatever its type.
  bool differentiable = true;
};

struct SlotSpec : SlotOptions {
  std::string name;
  std::string doc;
};

struct AttributeSpec {
  std::string name;
  std::string doc;
  Attribute::Kind kind;
  /// Empty if the attribute is required.
  std::optional<Attribute> fallback;
  /// The strings allowed, if it is one of a few.
  std::vector<std::string> choices{};

  /// `value` as this attribute's kind, or an error.
  Attribute checked(const Attribute& value) const;
};

/// Everything about one op type. Each setter returns the schema, so that a definition is one expression.
///
/// An op is either primitive, with a shape rule and kernels, or composite, with an expansion into other ops from which
/// it gets its types, cost and gradient.
class OpSchema {
 public:
  struct Docs {
    std::string summary;
    /// `x = [1, 2]; square(x) -> [1, 4]`: tensors, a call in the text form, and its results.
    std::string example;
    /// The ONNX operator that computes the same, if there is one.
    std::string onnx;
    /// Why there is no gradient.
    std::string no_gradient;
    /// Its gradient cannot be differentiated again.
    bool first_order_only = false;
    /// The first-order op whose gradient it is.
    std::string gradient_of;
  };
  struct Rules {
    std::function<void(InferShapeContext&)> infer;
    std::function<void(const OpView&, Cost&)> cost;
    std::function<void(GradOpMaker&)> gradient;
    std::function<void(Expansion&)> expand;
    std::function<bool(const OpView&)> expand_when;
    std::function<void(Lowering&)> lower;
    Kernel measure = nullptr;
  };
  struct InPlace {
    size_t input;
    size_t output;
  };

  explicit OpSchema(std::string type, std::string summary = "");

  OpSchema& example(std::string text);
  OpSchema& onnx(std::string name);
  OpSchema& input(std::string name, std::string doc = "", SlotOptions options = {});
  OpSchema& output(std::string name, std::string doc = "", SlotOptions options = {});
  /// An attribute with a default, whose kind it takes.
  OpSchema& attr(std::string name, Attribute fallback, std::string doc = "");
  OpSchema& required_attr(std::string name, Attribute::Kind kind, std::string doc = "");
  /// A string attribute that is one of `choices`; the first is the default.
  OpSchema& choice(std::string name, std::vector<std::string> choices, std::string doc = "");
  /// Adds the attribute `site`, a number that the Program makes unique. It tells this op's random numbers or
  /// data-dependent levels from those of others. A composite op passes it on.
  OpSchema& site();
  /// Its results change from run to run. Implies `site`.
  OpSchema& random();

  /// The shape and LoD rule.
  OpSchema& infer(std::function<void(InferShapeContext&)> rule);
  /// Corrects the default cost: one operation for each element of the results, and each operand's bytes once.
  OpSchema& cost(std::function<void(const OpView&, Cost&)> rule);
  OpSchema& gradient(std::function<void(GradOpMaker&)> maker);
  /// Gradients stop here on purpose. Differentiating an op with neither this nor a maker is an error.
  OpSchema& no_gradient(std::string reason);
  /// Says in the reference that the op has no second derivative, because its maker emits a `final_gradient` op.
  OpSchema& first_order_only();
  /// The op is the hand-written gradient of `forward`. Differentiating it is an error that says so.
  OpSchema& final_gradient(const std::string& forward);
  /// Makes the op composite: always, or only where `when` holds.
  OpSchema& expand(std::function<void(Expansion&)> rule, std::function<bool(const OpView&)> when = {});
  /// For a primitive op: it is differentiated as if it were this expansion.
  OpSchema& differentiate_as(std::function<void(Expansion&)> rule);

  /// The kernel still works if `output` is given the memory of the first variable of `input`.
  OpSchema& in_place(std::string_view input, std::string_view output);
  /// The result is the first input's elements under another type, so it needs no memory or call of its own.
  OpSchema& alias();
  /// The kernel throws for no data, so it may run after parameters have begun to change.
  OpSchema& never_fails();
  /// Its sub-blocks are compiled into plans of their own, which its kernel runs through a `BodyRunner`.
  OpSchema& runs_blocks();
  /// Works out at compile time what the kernel needs beyond its operands.
  OpSchema& lower(std::function<void(Lowering&)> rule);
  /// Writes the offsets of the levels that the shape rule introduced. It runs before the results have memory.
  OpSchema& measure(Kernel kernel);
  /// The kernel for when the first input (or, if there is none, the first result) has this type.
  OpSchema& kernel(DType dtype, Kernel function, Device device = Device::reference);
  /// One kernel for several types.
  OpSchema& kernel(DTypeSet dtypes, Kernel function, Device device = Device::reference);
  /// Kernels from a lambda `[]<class T>(const KernelContext&)`.
  template <class... Ts, class Generic>
  OpSchema& kernels(Generic, Device device = Device::reference) {
    (kernel(
         dtype_of<Ts>, [](const KernelContext& context) { Generic{}.template operator()<Ts>(context); }, device),
     ...);
    return *this;
  }
  /// Attaches a fact for passes, found by its C++ type.
  OpSchema& trait(std::any value);

  const std::string& type() const { return type_; }
  const Docs& docs() const { return docs_; }
  const Rules& rules() const { return rules_; }
  const std::vector<SlotSpec>& inputs() const { return inputs_; }
  const std::vector<SlotSpec>& outputs() const { return outputs_; }
  const std::vector<AttributeSpec>& attributes() const { return attributes_; }
  const std::vector<InPlace>& in_place() const { return in_place_; }
  bool has_site() const { return has_site_; }
  bool is_random() const { return random_; }
  bool is_alias() const { return alias_; }
  bool has_bodies() const { return has_bodies_; }
  bool can_fail() const { return can_fail_; }
  /// True if this use of the op is replaced by its expansion before it runs.
  bool expands(const OpView& op) const { return rules_.expand && (!rules_.expand_when || rules_.expand_when(op)); }
  /// Null if there is none for exactly this device.
  Kernel find_kernel(Device device, DType dtype) const;
  template <class T>
  const T* find_trait() const {
    for (const std::any& value : traits_) {
      if (const T* found = std::any_cast<T>(&value)) return found;
    }
    return nullptr;
  }

  // These fail for a name that the op does not have.
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;
  size_t attribute_index(std::string_view name) const;
  bool has_input(std::string_view name) const;
  bool has_attribute(std::string_view name) const;

  /// Every attribute in order: those given, checked, and defaults for the rest.
  std::vector<Attribute> complete(const Attributes& given) const;
  /// Fails if the definition lacks something that every op needs.
  void validate() const;

 private:
  std::string type_;
  Docs docs_;
  Rules rules_;
  std::vector<SlotSpec> inputs_;
  std::vector<SlotSpec> outputs_;
  std::vector<AttributeSpec> attributes_;
  std::vector<InPlace> in_place_;
  std::vector<std::any> traits_;
  std::array<std::array<Kernel, all_dtypes.size()>, 2> kernels_{};
  bool has_site_ = false;
  bool random_ = false;
  bool alias_ = false;
  bool has_bodies_ = false;
  bool can_fail_ = true;
};

}  // namespace lodc
