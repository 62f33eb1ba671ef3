// bindings.h: the parts of the extension module. python/tilewright/_C.pyi describes what they define.
#pragma once

#include <nanobind/nanobind.h>

#include "launch/launch_plan.h"
#include "support/remark.h"

namespace tilewright {
struct Report;
}

namespace tilewright::python {

namespace nb = nanobind;

void bind_compiler(nb::module_& module);
void bind_cubin(nb::module_& module);
void bind_guard_check(nb::module_& module);
void bind_interrupt(nb::module_& module);
void bind_launcher(nb::module_& module);
void bind_prices(nb::module_& module);
void bind_translator(nb::module_& module);
void bind_quick_launch(nb::module_& module);
void bind_router(nb::module_& module);
void bind_simulator(nb::module_& module);
void bind_targets(nb::module_& module);
void bind_tileir(nb::module_& module);

/// Sets Python's error, for functions that nanobind does not wrap.
void raise_in_python(const std::exception_ptr& thrown);

nb::list remarks_to_python(const std::vector<Remark>& remarks);
/// A plan as data that JSON can hold, which is how it gets into Triton's cache.
nb::dict plan_to_python(const LaunchPlan& plan);
/// Fields left out keep their defaults. The plan is verified.
LaunchPlan plan_from_python(nb::handle data);

nb::object report_to_python(const Report& report);

}  // namespace tilewright::python
