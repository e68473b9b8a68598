#include "support.h"

namespace lodc::python {

void bind_quantizing(nb::module_& module) {
  nb::class_<QuantizedWeight>(module, "QuantizedWeight", "What rounding did to one weight.")
      .def_ro("name", &QuantizedWeight::name)
      .def_ro("use", &QuantizedWeight::use)
      .def_ro("shape", &QuantizedWeight::shape)
      .def_ro("error", &QuantizedWeight::error)
      .def_ro("balanced", &QuantizedWeight::balanced);
  nb::class_<OutputDifference>(module, "OutputDifference", "How one output differs from the f32 program's.")
      .def_ro("name", &OutputDifference::name)
      .def_ro("agreement", &OutputDifference::agreement)
      .def_ro("error", &OutputDifference::error)
      .def_ro("largest_difference", &OutputDifference::largest_difference)
      .def_ro("cosine", &OutputDifference::cosine);
  nb::class_<QuantizeReport>(module, "QuantizeReport")
      .def_ro("weights", &QuantizeReport::weights)
      .def_ro("outputs", &QuantizeReport::outputs)
      .def_ro("bytes_before", &QuantizeReport::bytes_before)
      .def_ro("bytes_after", &QuantizeReport::bytes_after)
      .def("__str__", [](const QuantizeReport& self) { return to_string(self); });
  nb::class_<Quantized>(module, "Quantized")
      .def_ro("program", &Quantized::program)
      .def_ro("scope", &Quantized::scope)
      .def_ro("report", &Quantized::report);

  module.def(
      "quantize",
      [](const Program& program, const Scope& scope, const nb::iterable& calibration,
         const std::vector<VarOrName>& fetch, const std::vector<std::string>& keep, int threads) {
        // It works on copies, since other threads may go on building, and an iterator may use its arrays again.
        Program copy = with_outputs(program, references(fetch));
        if (fetch.empty()) copy.outputs = program.outputs;
        std::vector<TensorMap> batches;
        nb::object given = calibration;
        if (nb::isinstance<nb::dict>(given)) given = nb::make_tuple(given);
        for (const nb::handle batch : given) {
          if (!nb::isinstance<nb::dict>(batch)) throw nb::type_error("a calibration batch is a dict of feeds");
          Lenders lenders;
          for (auto& feed : batches.emplace_back(feeds_from(nb::borrow<nb::dict>(batch), copy, lenders)))
            feed.second = feed.second.clone();
        }
        const nb::gil_scoped_release released;
        return quantize(copy, scope, batches, {.keep = keep, .threads = threads});
      },
      "program"_a, "scope"_a, "calibration"_a, "fetch"_a = nb::tuple(), nb::kw_only(), "keep"_a = nb::tuple(),
      "threads"_a = 0,
      "The part of the program that gives `fetch`, with int8 weights. `calibration` is a dict of feeds, or several. "
      "The parameters that `keep` names stay in f32.");
}

}  // namespace lodc::python
