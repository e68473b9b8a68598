#include "support.h"

namespace lodc::python {

std::vector<VarRef> references(const std::vector<VarOrName>& given) {
  std::vector<VarRef> all;
  all.reserve(given.size());
  for (const VarOrName& each : given)
    all.push_back(std::visit([](const auto& either) { return VarRef(either); }, each));
  return all;
}

Location caller() {
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    const std::string module = nb::str(frame.attr("f_globals").attr("get")("__name__")).c_str();
    if (module == "lodc" || module.starts_with("lodc.")) continue;
    const auto file = nb::cast<Path>(frame.attr("f_code").attr("co_filename"));
    return Location::in_file(file.string(), nb::cast<int>(frame.attr("f_lineno")));
  }
  return {};
}

namespace {

/// A message may quote bytes of a damaged file, so it need not be UTF-8.
nb::object make_error(nb::handle type, std::string_view message) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size
  return type(nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace")));
}

void translate_errors() {
  const nb::module_ errors = nb::module_::import_("lodc._errors");
  static const nb::handle error = nb::object(errors.attr("Error")).release();
  static const nb::handle non_finite = nb::object(errors.attr("NonFiniteGradient")).release();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const NonFiniteGradient& caught) {
      const nb::object raised = make_error(non_finite, caught.what());
      raised.attr("parameter") = caught.parameter();
      PyErr_SetObject(non_finite.ptr(), raised.ptr());
    } catch (const Error& caught) {
      PyErr_SetObject(error.ptr(), make_error(error, caught.what()).ptr());
    }
  });
}

}  // namespace
}  // namespace lodc::python

NB_MODULE(_core, module) {
  namespace python = lodc::python;
  nanobind::set_leak_warnings(false);  // a notebook or a traceback often holds a Var at exit
  module.attr("version") = LODC_VERSION;
  python::translate_errors();
  python::bind_program(module);
  nanobind::module_ layers = module.def_submodule("layers");
  python::bind_layers(layers);
  python::bind_training(module);
  python::bind_running(module);
  python::bind_quantizing(module);
}
