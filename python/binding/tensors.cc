// Python's data as tensors and back. lodc/_data.py first brings other libraries' types to NumPy's.

#include <lodc/formats/nested_lists.h>

#include "support.h"

// After Python's own header.
#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/arrayobject.h>

namespace lodc::python {
namespace {

/// Looked up once, and kept for the life of the process.
struct Known {
  nb::handle ndarray = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  nb::handle data = nb::module_::import_("lodc._data").release();
  nb::handle ragged = nb::object(data.attr("Ragged")).release();
  nb::handle values = PyUnicode_InternFromString("values");
  nb::handle offsets = PyUnicode_InternFromString("offsets");
};

const Known& known() {
  // Not a static's own guard: an import lets go of the GIL, and a thread that then waited for the guard would keep it.
  static const Known* found = nullptr;
  if (found != nullptr) return *found;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  return *(found = new Known());
}

/// In the order of DType.
constexpr std::array numpy_types{NPY_FLOAT32, NPY_FLOAT64, NPY_INT32, NPY_INT64, NPY_BOOL, NPY_INT8};

/// Nothing unless it is a NumPy array that lodc can read where it is.
std::optional<LoDTensor> view_of(nb::handle value, Lenders& lenders) {
  if (!value.type().is(known().ndarray)) return std::nullopt;
  auto* array = reinterpret_cast<PyArrayObject*>(value.ptr());
  const auto* type =
      std::ranges::find(numpy_types, PyArray_TYPE(array) == NPY_LONGLONG ? NPY_INT64 : PyArray_TYPE(array));
  // Arrays of int8 are widened, as other narrow integers are.
  if (!PyArray_ISCARRAY_RO(array) || type == numpy_types.end() || *type == NPY_INT8) return std::nullopt;
  std::optional<LoDTensor> tensor(std::in_place);
  tensor->rebind(all_dtypes.at(type - numpy_types.begin()), Dims(std::span(PyArray_DIMS(array), PyArray_NDIM(array))),
                 PyArray_DATA(array), false);
  lenders.push_back(nb::borrow(value));
  return tensor;
}

bool is_list(nb::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

struct PythonLists {
  using Node = nb::object;

  static bool is_list(const Node& node) { return python::is_list(node); }
  static int64_t size(const Node& node) { return PySequence_Fast_GET_SIZE(node.ptr()); }
  static Node item(const Node& node, int64_t index) { return nb::borrow(PySequence_Fast_GET_ITEM(node.ptr(), index)); }
  static const char* kind(const Node& node) { return Py_TYPE(node.ptr())->tp_name; }

  static std::optional<LoDTensor> array(const Node& node) {
    if (PyLong_Check(node.ptr()) || PyFloat_Check(node.ptr()) || is_list(node) || node.is_none()) return std::nullopt;
    Lenders lenders;
    if (std::optional<LoDTensor> view = view_of(node, lenders)) return view;  // which `node` keeps alive
    return array_from(node, lenders).clone();
  }

  template <Element T>
  static std::optional<T> number(const Node& node) {
    if (PyFloat_Check(node.ptr())) return element_from<T>(PyFloat_AS_DOUBLE(node.ptr()));
    if (!PyLong_Check(node.ptr())) return std::nullopt;
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(node.ptr(), &overflow);
    require(overflow == 0, "the integer does not fit 64 bits");
    return convert_exactly<T>(value);
  }
};

/// `plain` raises TypeError or ValueError for data that is no good, and the caller adds where that is.
nb::object plain(nb::handle value) {
  try {
    return known().data.attr("plain")(value);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
    fail("{}", nb::str(error.value()).c_str());
  }
}

LoDTensor ragged_from(nb::handle ragged, Lenders& lenders) {
  LoDTensor tensor = array_from(nb::getattr(ragged, known().values), lenders);
  std::vector<Offsets> lod;
  for (const nb::handle level : nb::getattr(ragged, known().offsets)) {
    const LoDTensor offsets = array_from(level, lenders).converted(i64);
    lod.emplace_back(offsets.values<int64_t>().begin(), offsets.values<int64_t>().end());
  }
  tensor.set_lod(std::move(lod));
  return tensor;
}

nb::object numpy_view(const void* data, DType dtype, const Dims& dims, nb::handle owner) {
  known();
  static std::max_align_t nothing;  // NumPy takes a null pointer for no memory at all
  nb::object array = nb::steal(PyArray_SimpleNewFromData(static_cast<int>(dims.size()), dims.begin(),
                                                         numpy_types.at(std::to_underlying(dtype)),
                                                         data == nullptr ? &nothing : const_cast<void*>(data)));
  if (!array || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.inc_ref().ptr()) != 0)
    throw nb::python_error();
  return array;
}

}  // namespace

LoDTensor array_from(nb::handle array, Lenders& lenders) {
  std::optional<LoDTensor> view = view_of(array, lenders);
  if (!view)
    view = view_of(plain(is_list(array) ? nb::module_::import_("numpy").attr("asarray")(array) : array), lenders);
  require(view.has_value(), "expected a dense array of numbers, not {}", Py_TYPE(array.ptr())->tp_name);
  return *std::move(view);
}

LoDTensor feed_from(nb::handle value, const Type& type, Lenders& lenders) {
  const auto read = [&](nb::handle given) -> std::optional<LoDTensor> {
    if (is_list(given)) return read_nested_lists<PythonLists>(nb::borrow(given), type);
    const std::optional<LoDTensor> tensor =
        given.type().is(known().ragged) ? ragged_from(given, lenders) : view_of(given, lenders);
    if (!tensor) return std::nullopt;
    if (tensor->lod().size() < type.lod.size())
      fail("it is {}, but is given {}; give lists, or a Ragged with its offsets", type, describe(*tensor));
    // One number, such as a learning rate, need not be in a list.
    const bool is_number = tensor->dims().empty() && type.rank() == 1 && type.dim(0) == 1;
    return as_feed(is_number ? tensor->reshaped({1}) : *tensor, type);
  };
  std::optional<LoDTensor> tensor = read(value);
  if (!tensor) tensor = read(plain(value));
  require(tensor.has_value(), "it cannot be read from {}", Py_TYPE(value.ptr())->tp_name);
  return *std::move(tensor);
}

nb::object to_python(const LoDTensor& tensor) {
  const auto* kept = new LoDTensor(tensor);
  const nb::capsule owner(kept, [](void* pointer) noexcept { delete static_cast<LoDTensor*>(pointer); });
  nb::object values = numpy_view(kept->data(), kept->dtype(), kept->dims(), owner);
  if (kept->lod().empty()) return values;
  nb::list levels;
  for (const Offsets& level : kept->lod()) levels.append(numpy_view(level.data(), i64, {std::ssize(level)}, owner));
  // These offsets need no checking, so the constructor is skipped.
  nb::object ragged = nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(known().ragged.ptr()), 0));
  nb::setattr(ragged, known().values, values);
  nb::setattr(ragged, known().offsets, nb::tuple(levels));
  return ragged;
}

}  // namespace lodc::python
