// calls.h: Python's calling conventions, for code on the path of every launch.
#pragma once

#include <array>
#include <memory_resource>
#include <span>
#include <vector>

#include "bindings/bindings.h"

/// The string `text`, made once.
#define TW_NAME(text)                                               \
  [] {                                                              \
    static PyObject* const name = PyUnicode_InternFromString(text); \
    return name;                                                    \
  }()

namespace tilewright::python {

using Objects = std::span<PyObject* const>;

/// Takes over what a function of Python's gave, or throws the error that it set.
inline nb::object own(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline nb::object attribute(nb::handle object, PyObject* name) {
  return own(PyObject_GetAttr(object.ptr(), name));
}

/// Null, with Python's error set, if it fails.
inline PyObject* try_method(nb::handle object, PyObject* name) {
#ifdef Py_LIMITED_API
  return PyObject_CallMethodObjArgs(object.ptr(), name, nullptr);
#else
  return PyObject_CallMethodNoArgs(object.ptr(), name);
#endif
}

inline nb::object call_method(nb::handle object, PyObject* name) { return own(try_method(object, name)); }

#ifdef Py_LIMITED_API
inline std::vector<PyObject*> items_of(nb::handle tuple_or_list) {
  std::vector<PyObject*> items;
  for (const nb::handle item : tuple_or_list) items.push_back(item.ptr());
  return items;
}

inline nb::handle new_context_variable(const char* name, nb::handle value) {
  return nb::module_::import_("contextvars")
      .attr("ContextVar")(name, nb::arg("default").none() = value)
      .release();
}

inline nb::object value_of(nb::handle context_variable) {
  return call_method(context_variable, TW_NAME("get"));
}
#else
inline Objects items_of(nb::handle tuple_or_list) {
  PyObject* object = tuple_or_list.ptr();
  return {PySequence_Fast_ITEMS(object), static_cast<size_t>(PySequence_Fast_GET_SIZE(object))};
}

inline nb::handle new_context_variable(const char* name, nb::handle value) {
  return PyContextVar_New(name, value.ptr());
}

inline nb::object value_of(nb::handle context_variable) {
  PyObject* value = nullptr;
  PyContextVar_Get(context_variable.ptr(), nullptr, &value);
  return own(value);
}
#endif

/// Whether one of Triton's hooks does nothing. Triton always passes a chain of them, usually empty.
inline bool is_idle(nb::handle hook) {
  if (hook.is_none()) return true;
  const nb::object calls = nb::getattr(hook, TW_NAME("calls"), nb::none());
  return !calls.is_none() && nb::len(calls) == 0;
}

/// Memory on the stack for the lists of one call. Longer lists spill to the heap.
class Arena {
 public:
  template <class T>
  std::pmr::vector<T> list(size_t capacity) {
    std::pmr::vector<T> made(&resource_);
    made.reserve(capacity);
    return made;
  }

 private:
  std::array<std::byte, 4096> bytes_;
  std::pmr::monotonic_buffer_resource resource_{bytes_.data(), bytes_.size()};
};

}  // namespace tilewright::python
