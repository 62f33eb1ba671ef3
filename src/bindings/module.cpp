// module.cpp: the extension module, and how our exceptions reach Python.
#include <cstring>

#include "bindings/bindings.h"
#include "support/error.h"

namespace tilewright::python {
namespace {

void raise_as(const char* type, const std::exception& error) {
  // A message may quote malformed input, which need not be UTF-8.
  const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "replace"));
  PyErr_SetObject(nb::module_::import_("tilewright._errors").attr(type).ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const OutOfResources& error) {
    const nb::object type = nb::module_::import_("triton.runtime.errors").attr("OutOfResources");
    PyErr_SetObject(type.ptr(), type(error.required, error.limit, error.resource.c_str()).ptr());
  } catch (const Unsupported& error) {
    raise_as("UnsupportedError", error);
  } catch (const KernelFault& error) {
    raise_as("KernelFaultError", error);
  } catch (const UserError& error) {
    raise_as("UserError", error);
  } catch (const InternalError& error) {
    raise_as("InternalError", error);
  }
}

}  // namespace

void raise_in_python(const std::exception_ptr& thrown) {
  // Throwing inside a function that nanobind wraps gives its translation, and ours.
  const nb::object thrower = nb::cpp_function([thrown] { std::rethrow_exception(thrown); });
  PyObject_CallNoArgs(thrower.ptr());
}

}  // namespace tilewright::python

NB_MODULE(_C, module) {
  // Triton and torch keep compiled kernels, and so our launchers, alive past the interpreter's end.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(tilewright::python::translate);
  tilewright::python::bind_compiler(module);
  tilewright::python::bind_prices(module);
  tilewright::python::bind_cubin(module);
  tilewright::python::bind_guard_check(module);
  tilewright::python::bind_interrupt(module);
  tilewright::python::bind_launcher(module);
  tilewright::python::bind_router(module);
  tilewright::python::bind_simulator(module);
  tilewright::python::bind_targets(module);
  tilewright::python::bind_translator(module);
  tilewright::python::bind_tileir(module);
#ifndef Py_LIMITED_API
  tilewright::python::bind_quick_launch(module);
#endif
}
