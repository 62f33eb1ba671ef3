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

inline nb::object call_method(nb::handle object, PyObject* name) {
  return own(PyObject_CallMethodNoArgs(object.ptr(), name));
}

inline Objects items_of(nb::handle tuple_or_list) {
  PyObject* object = tuple_or_list.ptr();
  return {PySequence_Fast_ITEMS(object), static_cast<size_t>(PySequence_Fast_GET_SIZE(object))};
}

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

/// The arguments of a call to a method, as Python's vectorcall lays them out.
struct MethodCall {
  PyObject* const* all;  ///< The object, the positional arguments, then the keywords' values.
  size_t count;          ///< Without the keywords.
  PyObject* keywords;    ///< A tuple of their names, or null.

  nb::handle self() const { return all[0]; }
  Objects positional() const { return {all + 1, count - 1}; }
  Objects names() const { return keywords != nullptr ? items_of(keywords) : Objects{}; }
  Objects values() const { return {all + count, names().size()}; }
  nb::object pass_to(nb::handle function) const {
    return own(PyObject_Vectorcall(function.ptr(), all, count, keywords));
  }
};

}  // namespace tilewright::python
