// Types, programs, variables and the op registry.

#include <lodc/formats/picture.h>
#include <lodc/framework/base/names.h>

#include "op_reference.h"
#include "support.h"

namespace lodc::python {
namespace {

template <class T>
std::string text_of(const T& value) {
  return to_string(value);
}

void bind_types(nb::module_& module) {
  nb::enum_<DType>(module, "DType")
      .value("f32", f32)
      .value("f64", f64)
      .value("i32", i32)
      .value("i64", i64)
      .value("boolean", boolean)
      .value("i8", i8);

  nb::class_<SymbolicDim> dim(module, "Dim",
                              "A size that differs from batch to batch. `==` means equal in every batch.");
  dim.def(
         "__init__", [](SymbolicDim* self, const std::string& name) { new (self) SymbolicDim{Dim::symbol(name)}; },
         "name"_a)
      .def("__repr__", [](const SymbolicDim& self) { return to_string(self.dim); })
      .def(
          "__eq__", [](const SymbolicDim& self, Dim other) { return self.dim == other; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const SymbolicDim& self) { return self.dim.hash(); });
  const auto arithmetic = [&](const std::string& name, Dim (*combine)(Dim, Dim)) {
    dim.def(("__" + name + "__").c_str(), [=](const SymbolicDim& a, Dim b) { return combine(a.dim, b); },
            nb::is_operator());
    dim.def(("__r" + name + "__").c_str(), [=](const SymbolicDim& a, Dim b) { return combine(b, a.dim); },
            nb::is_operator());
  };
  arithmetic("add", operator+);
  arithmetic("sub", operator-);
  arithmetic("mul", operator*);
  arithmetic("floordiv", operator/);

  nb::class_<Level>(module, "Level", "One level of raggedness. Equal levels have the same offsets in every batch.")
      .def_prop_ro("groups", &Level::groups, "The number of sequences.")
      .def_prop_ro("items", &Level::items, "The number of rows, or of sequences of the next level.")
      .def("__repr__", &Level::name)
      .def(
          "__eq__", [](const Level& a, const Level& b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", &Level::hash);

  nb::class_<Type>(module, "Type", "What is known of a variable before any batch.")
      .def_ro("dtype", &Type::dtype)
      .def_ro("shape", &Type::shape)
      .def_prop_ro(
          "lod", [](const Type& self) { return self.lod; }, "The levels, outermost first.")
      .def(
          "__eq__", [](const Type& a, const Type& b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__repr__", text_of<Type>);
}

void bind_parameter_options(nb::module_& module) {
  nb::class_<Initializer>(module, "Initializer", "How a parameter gets its first value.")
      .def_static("constant", init::constant, "value"_a)
      .def_static("uniform", init::uniform, "min"_a, "max"_a)
      .def_static("normal", init::normal, "mean"_a, "std"_a)
      .def_static("xavier", init::xavier)
      .def_static(
          "values",
          [](nb::handle array) {
            Lenders lenders;
            return init::values(array_from(array, lenders));
          },
          "array"_a, "These elements, written into the program. Give a large array to the Scope instead.");

  nb::class_<ParamAttr>(module, "ParamAttr",
                        "A parameter's name, first value and training. Parameters with one name are shared.")
      .def(nb::init<std::string, std::optional<Initializer>, double, bool>(), "name"_a = "",
           "initializer"_a = nb::none(), "learning_rate"_a = 1.0, "trainable"_a = true);
}

/// Python's `x[...]` with integers and slices.
Var subscript(const Arg& x, nb::handle index) {
  Ints axes;
  Ints strides;
  Ints removed;
  Shape starts;
  Shape ends;
  const nb::tuple parts = nb::isinstance<nb::tuple>(index) ? nb::borrow<nb::tuple>(index) : nb::make_tuple(index);
  int64_t axis = 0;
  for (size_t k = 0; k < parts.size(); ++k, ++axis) {
    const nb::handle part = parts[k];
    const auto bound = [&](const char* name, Dim fallback) {
      Dim size = fallback;
      require(part.attr(name).is_none() || nb::try_cast(part.attr(name), size), "{}: a slice's bounds must be sizes",
              x.where);
      return size;
    };
    if (part.is(nb::ellipsis())) {
      axis = x.rank() - static_cast<int64_t>(parts.size() - k);
      continue;
    }
    if (Dim place; nb::try_cast(part, place)) {
      removed.push_back(axis);
      starts.push_back(place);
      ends.push_back(place == -1 ? Dim(to_end) : place + 1);
      strides.push_back(1);
    } else {
      require(nb::isinstance<nb::slice>(part), "{}: a Var takes integers and slices; for other indices, see `gather`",
              x.where);
      if (part.equal(nb::slice(nb::none(), nb::none(), nb::none()))) continue;  // keeps the LoD
      strides.push_back(bound("step", 1).value());
      starts.push_back(bound("start", strides.back() > 0 ? 0 : to_end));
      ends.push_back(bound("stop", strides.back() > 0 ? to_end : to_start));
    }
    axes.push_back(axis);
  }
  if (axes.empty()) return x;
  return append_op(
      "slice", {{"Input", x}},
      {{"axes", axes}, {"starts", starts}, {"ends", ends}, {"strides", strides}, {"decrease_axis", removed}}, x.where);
}

void bind_var(nb::class_<OwnedVar>& var) {
  var.def(nb::init<const OwnedVar&>())
      .def_prop_ro("program", [](const OwnedVar& self) -> Program& { return self.var.program(); })
      .def_prop_ro(
          "name", [](const Var& self) { return self.name(); }, "The name under which to fetch it.")
      .def_prop_ro("type", [](const Var& self) { return self.type(); })
      .def_prop_ro("dtype", [](const Var& self) { return self.dtype(); })
      .def_prop_ro("shape", [](const Var& self) { return self.shape(); })
      .def_prop_ro("lod", [](const Var& self) { return self.lod(); })
      .def_prop_ro("trainable", [](const Var& self) { return self.desc().trainable; })
      .def(
          "named", [](const Var& self, std::string_view name) { return self.named(name); }, "name"_a,
          "Renames it, and returns it.")
      .def("__repr__", text_of<Var>)
      .def("__hash__", [](const Var& self) { return index_of(self.id()); })
      .def(
          "__eq__", [](const Var& a, const Var& b) { return &a.program() == &b.program() && a.id() == b.id(); },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"),
          "True for the same variable. `ops.equal` compares elements.")
      .def("__bool__",
           [](const Var&) -> bool {
             throw nb::type_error("a Var has no value until the program runs; see `cond` and `ops.where`");
           })
      .def("__getitem__", subscript)
      .def("__neg__", [](const Arg& x) { return -x; })
      .def(
          "__matmul__", [](const Arg& x, const Var& y) { return matmul(x, y); }, nb::is_operator())
      .def(
          "__pow__",
          [](const Arg& x, double y) -> Var { return append_op("pow", {{"X", x}}, {{"factor", y}}, x.where); },
          nb::is_operator());
  // Without these, Python would iterate by subscripts, and NumPy would make an array of Vars.
  var.attr("__iter__") = nb::none();
  var.attr("__array_ufunc__") = nb::none();

  const auto infix = [&](const std::string& name, auto apply) {
    var.def(("__" + name + "__").c_str(), [=](const Arg& x, const Var& y) { return apply(x, y); }, nb::is_operator());
    var.def(("__" + name + "__").c_str(), [=](const Arg& x, double y) { return apply(x, y); }, nb::is_operator());
  };
  const auto arithmetic = [&](const std::string& name, auto apply) {
    infix(name, apply);
    var.def(("__r" + name + "__").c_str(), [=](const Arg& y, double x) { return apply(x, y); }, nb::is_operator());
  };
  arithmetic("add", [](const auto& x, const auto& y) -> Var { return x + y; });
  arithmetic("sub", [](const auto& x, const auto& y) -> Var { return x - y; });
  arithmetic("mul", [](const auto& x, const auto& y) -> Var { return x * y; });
  arithmetic("truediv", [](const auto& x, const auto& y) -> Var { return x / y; });
  infix("lt", [](const Arg& x, const auto& y) { return less_than(x, y); });
  infix("le", [](const Arg& x, const auto& y) { return less_equal(x, y); });
  infix("gt", [](const Arg& x, const auto& y) { return greater_than(x, y); });
  infix("ge", [](const Arg& x, const auto& y) { return greater_equal(x, y); });
}

void bind_builder(nb::class_<Program>& program) {
  const auto listing = [](VarKind kind) { return [=](Program& self) { return vars_of(self, self.arguments(kind)); }; };
  program.def(
             "__init__", [](Program* self, uint64_t seed) { (new (self) Program())->seed = seed; }, "seed"_a = 0)
      .def_static(
          "parse", [](std::string_view text) { return parse_program(text); }, "text"_a, "Reads what `str` gives.")
      .def_rw("seed", &Program::seed, "Initialisers and dropout derive their numbers from it.")
      .def(
          "data",
          [](Program& self, const std::string& name, DType dtype, const Shape& row_shape, int lod_level,
             const std::optional<LoD>& lod) {
            require(!lod || lod_level == 0, "{}: give lod_level or lod, not both", caller());
            return lod ? Builder(self).data(name, dtype, row_shape, *lod, caller())
                       : Builder(self).data(name, dtype, row_shape, lod_level, caller());
          },
          "name"_a, "dtype"_a, "row_shape"_a = Shape(), nb::kw_only(), "lod_level"_a = 0, "lod"_a = nb::none(),
          "A feed of any number of rows of this shape, under `lod_level` levels of its own or grouped by another's "
          "`lod`.")
      .def(
          "feed",
          [](Program& self, const std::string& name, DType dtype, const Shape& shape, const LoD& lod) {
            return Builder(self).feed(name, {dtype, shape, lod}, caller());
          },
          "name"_a, "dtype"_a, "shape"_a, "lod"_a = LoD(),
          "A feed of just this shape. Feeds that name the same Dim must agree on it.")
      .def(
          "parameter",
          [](Program& self, const std::string& name, const Shape& shape, DType dtype,
             const std::optional<Initializer>& initializer, double learning_rate, bool trainable) {
            return Builder(self).parameter({dtype, shape}, {name, initializer, learning_rate, trainable}, caller());
          },
          "name"_a, "shape"_a, "dtype"_a = f32, nb::kw_only(), "initializer"_a = nb::none(), "learning_rate"_a = 1.0,
          "trainable"_a = true,
          "A parameter, or the existing one of that name. Without an initialiser it must be loaded or assigned.")
      .def(
          "output",
          [](Program& self, const Var& var, const std::string& name) { return Builder(self).output(var, name); },
          "var"_a, "name"_a = "", "Adds `var` to what a run returns by default.")
      .def(
          "__getitem__", [](Program& self, const std::string& name) { return Var(self, VarRef(name).in(self).var); },
          "name"_a, "The last version of a name, or with `name#0` the first.")
      .def(
          "__contains__", [](const Program& self, std::string_view name) { return self.find(name).has_value(); },
          "name"_a)
      .def_prop_ro("variables", [](Program& self) { return vars_of(self, self.variables()); })
      .def_prop_ro("feeds", listing(VarKind::feed))
      .def_prop_ro("parameters", listing(VarKind::parameter))
      .def_prop_ro("outputs",
                   [](Program& self) {
                     nb::typed<nb::dict, std::string, Var> outputs = nb::dict();
                     for (const Output& output : self.default_outputs())
                       outputs[nb::cast(output.name)] = Var(self, output.var);
                     return outputs;
                   })
      .def("copy", [](const Program& self) { return self; })
      .def(
          "for_inference",
          [](const Program& self, const std::vector<VarOrName>& outputs) {
            return for_inference(self, references(outputs));
          },
          "outputs"_a = nb::tuple(), "The part that gives `outputs`, with no updates and with dropout off.")
      .def("switch_to_training", switch_to_training,
           "Turns dropout and batch statistics on again in a loaded inference model.")
      .def(
          "_without_updates",
          [](Program copy, bool inference) {
            copy.updates.clear();
            if (inference) switch_to_inference(copy);
            return copy;
          },
          "inference"_a = false)
      .def("__str__", text_of<Program>)
      .def("to_dot", [](const Program& self) { return to_dot(self); })
      .def(
          "to_svg", [](const Program& self, std::optional<bool> fold) { return to_svg(self, {.fold = fold}); },
          "fold"_a = nb::none(), "The graph, drawn by Graphviz. A large one is folded by layer name.")
      .def("_repr_svg_", [](const Program& self) { return to_svg(self); })
      .def("__getstate__", text_of<Program>)
      .def("__setstate__", [](Program* self, std::string_view text) { new (self) Program(parse_program(text)); });
}

Attribute attribute_from(const AttributeSpec& spec, nb::handle value) {
  std::optional<Attribute> converted;
  const auto attempt = [&]<size_t... Kinds>(std::index_sequence<Kinds...>) {
    const auto one = [&]<class T>(size_t kind, T result) {
      if constexpr (!std::is_same_v<T, BlockId>) {
        if (kind == static_cast<size_t>(spec.kind) && nb::try_cast(value, result)) converted = std::move(result);
      }
    };
    (one(Kinds, std::variant_alternative_t<Kinds, Attribute::Value>()), ...);
  };
  attempt(std::make_index_sequence<std::variant_size_v<Attribute::Value>>());
  if (int64_t one = 0; !converted && spec.kind == Attribute::Kind::integers && nb::try_cast(value, one))
    converted = Ints{one};
  require(converted.has_value(), "the attribute {} must be {}, not {}", spec.name, spec.kind, nb::repr(value).c_str());
  return *converted;
}

std::vector<std::vector<Var>> append(const OpSchema& schema, Program* program,
                                     const std::vector<std::vector<Var>>& slots, const nb::dict& given) {
  Inputs inputs;
  for (size_t k = 0; k < slots.size(); ++k) {
    inputs.emplace_back(schema.inputs().at(k).name, slots[k]);
    if (program == nullptr && !slots[k].empty()) program = &slots[k].front().program();
  }
  Attributes attributes;
  with_place(fmt::format("{}: {}", caller(), schema.type()), [&] {
    require(program != nullptr, "it has no input");
    for (const auto [key, value] : given) {
      const AttributeSpec& spec = schema.attributes()[schema.attribute_index(nb::cast<std::string>(key))];
      attributes.push_back({spec.name, attribute_from(spec, value)});
    }
  });
  const OpResult result = Builder(*program).append_op(schema.type(), inputs, attributes, {}, caller());
  std::vector<std::vector<Var>> results;
  for (const SlotSpec& slot : schema.outputs()) results.push_back(result.list(slot.name));
  return results;
}

/// What lodc/ops.py makes its functions from.
void bind_registry(nb::module_& module) {
  nb::class_<SlotSpec>(module, "_Slot")
      .def_ro("name", &SlotSpec::name)
      .def_prop_ro("list", [](const SlotSpec& self) { return self.list; })
      .def_prop_ro("optional", [](const SlotSpec& self) { return self.optional; });
  nb::class_<AttributeSpec>(module, "_Attribute")
      .def_ro("name", &AttributeSpec::name)
      .def_ro("choices", &AttributeSpec::choices)
      .def_prop_ro("kind", [](const AttributeSpec& self) { return to_string(self.kind); })
      .def_prop_ro("default", [](const AttributeSpec& self) -> nb::object {
        const auto convert = []<class T>(const T& value) -> nb::object {
          if constexpr (std::is_same_v<T, BlockId>)
            return nb::none();
          else
            return nb::cast(value, nb::rv_policy::copy);
        };
        return self.fallback ? std::visit(convert, self.fallback->value()) : nb::none();
      });
  nb::class_<OpSchema>(module, "_Op")
      .def_static(
          "find", [](std::string_view type) { return OpRegistry::global().find(type); }, nb::rv_policy::reference,
          nb::sig("def find(type: str, /) -> _Op | None"))
      .def_static(
          "all", [] { return OpRegistry::global().all(); }, nb::rv_policy::reference)
      .def_prop_ro("type", &OpSchema::type)
      .def_prop_ro("inputs", &OpSchema::inputs)
      .def_prop_ro("outputs", &OpSchema::outputs)
      .def_prop_ro("attributes", &OpSchema::attributes)
      .def_prop_ro("reference", tools::op_entry)
      .def("append", append, "program"_a.none(), "inputs"_a, "attributes"_a);
}

}  // namespace

void bind_program(nb::module_& module) {
  bind_types(module);
  bind_parameter_options(module);
  nb::class_<Program> program(module, "Program",
                              "A computation in single-assignment form. Each op is checked as it is added.");
  nb::class_<OwnedVar> var(module, "Var", "A variable of a Program.");
  bind_var(var);
  bind_builder(program);
  bind_registry(module);
}

}  // namespace lodc::python
