#include "bindings/router.h"

#include <nanobind/stl/vector.h>

#include <bit>
#include <utility>

#include "bindings/launcher.h"
#include "bindings/triton_call.h"
#include "runtime/launch_log.h"

namespace tilewright::python {
namespace {

/// A class holds the numbers up to a power of two, and above the one before. 0 and below are one class.
char class_of_number(int64_t number) {
  return static_cast<char>(number <= 0 ? 0 : 1 + std::bit_width(static_cast<uint64_t>(number - 1)));
}

void add_classes(PyObject* argument, std::pmr::vector<char>& classes) {
  if (PyLong_Check(argument)) {
    int overflow = 0;  // That gives -1.
    classes.push_back(class_of_number(PyLong_AsLongLongAndOverflow(argument, &overflow)));
  } else if (PyTuple_Check(argument) || PyList_Check(argument)) {
    for (PyObject* member : items_of(argument)) add_classes(member, classes);
  } else if (nb::hasattr(argument, TW_NAME("block_shape"))) {
    add_classes(attribute(argument, TW_NAME("shape")).ptr(), classes);
  }
}

void follow(Objects route, const Grid& grid, nb::handle stream, Objects arguments) {
  const nb::handle launcher = route[1], function = route[2];
  if (nb::isinstance<Launcher>(launcher)) {
    nb::inst_ptr<Launcher>(launcher)->launch(launcher, grid, stream, function, arguments);
    return;
  }
  const nb::int_ x(grid[0]), y(grid[1]), z(grid[2]);
  Arena arena;
  auto slots = arena.list<PyObject*>(kArguments + arguments.size());
  slots = {x.ptr(), y.ptr(), z.ptr(), stream.ptr(), function.ptr(), route[3], Py_None, Py_None, Py_None};
  slots.insert(slots.end(), arguments.begin(), arguments.end());
  own(PyObject_Vectorcall(launcher.ptr(), slots.data(), slots.size(), nullptr));
}

}  // namespace

nb::object Router::class_of(const Grid& grid, Objects arguments) const {
  Arena arena;
  auto classes = arena.list<char>(64);
  for (const int64_t size : grid) classes.push_back(class_of_number(size));
  for (const size_t position : sizes_)
    if (position < arguments.size()) add_classes(arguments[position], classes);
  return nb::bytes(classes.data(), classes.size());
}

void Router::launch(nb::handle self, const Grid& grid, nb::handle stream, nb::handle function,
                    Objects arguments) {
  const nb::object shape = class_of(grid, arguments);
  const nb::object route = nb::borrow(PyDict_GetItem(routes.ptr(), shape.ptr()));
  if (route && !is_logging()) {
    try {
      follow(items_of(route), grid, stream, arguments);
      latest_ = nb::borrow(items_of(route)[0]);
      return;
    } catch (const nb::python_error& error) {
      // Python raises only before the kernel starts, as when a variant is refused. So it can try again.
      if (items_of(route)[0] == Py_None || !error.matches(PyExc_Exception)) throw;
    }
  }
  nb::list values;
  for (PyObject* argument : arguments) values.append(nb::handle(argument));
  latest_ =
      self.attr("launch_slowly")(shape, nb::make_tuple(grid[0], grid[1], grid[2]), stream, function, values);
}

nb::object Router::take_latest(const nb::object& own) {
  nb::object latest = std::exchange(latest_, {});
  return latest && !latest.is_none() ? latest : own;
}

void bind_router(nb::module_& module) {
  nb::class_<Router>(module, "Router")
      .def(nb::init<std::vector<size_t>>(), nb::arg("sizes"))
      .def_ro("routes", &Router::routes)
      .def("__call__", call_as_triton_does<Router>);
}

}  // namespace tilewright::python
