#include "bindings/host_checks.h"

#include <nanobind/stl/vector.h>

#include <cstdlib>

namespace tilewright::python {
namespace {

bool is_switched_on(const char* variable, bool by_default) {
  const char* value = std::getenv(variable);
  const std::string_view text = value == nullptr ? "" : value;
  if (!text.empty() && text != "0" && text != "1")
    throw UserError(cat(variable, " must be 0 or 1, not '", text, "'"));
  return text.empty() ? by_default : text == "1";
}

}  // namespace

TensorViews views_of(const Pointers& pointers) {
  TensorViews views;
  for (const PointerSource& pointer : pointers) {
    // triton.reinterpret wraps the tensor.
    const nb::object tensor = nb::getattr(pointer.object, "base", pointer.object);
    if (!nb::hasattr(tensor, "stride") || !nb::hasattr(tensor, "element_size")) continue;
    TensorView& view = views[static_cast<int>(pointer.parameter)];
    view.element_bytes = nb::cast<int64_t>(tensor.attr("element_size")());
    const auto sizes = nb::cast<std::vector<int64_t>>(tensor.attr("shape"));
    const auto strides = nb::cast<std::vector<int64_t>>(tensor.attr("stride")());
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      view.axes.push_back({sizes[axis], strides.at(axis) * view.element_bytes});
  }
  return views;
}

void run_with_checks(const Executor& executor, const Launch& launch, const Pointers& pointers, bool is_dry) {
  Checks checks{.races = is_switched_on("TILEWRIGHT_CHECK_RACES", true), .is_dry = is_dry};
  if (is_switched_on("TILEWRIGHT_CHECK_VIEWS", false)) checks.views = views_of(pointers);
  const std::optional<std::string> warning = [&] {
    const nb::gil_scoped_release unlocked;
    return executor.run(launch, checks);
  }();
  if (warning && PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", warning->c_str()) != 0)
    throw nb::python_error();
}

}  // namespace tilewright::python
