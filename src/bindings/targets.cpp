// targets.cpp: what Python must know of a GPU before it trusts the compiler with it.
#include <nanobind/stl/string.h>

#include "bindings/bindings.h"
#include "ir/text.h"
#include "schedule/tcgen05.h"
#include "target/target.h"

namespace tilewright::python {

void bind_targets(nb::module_& module) {
  nb::class_<Target>(module, "Target")
      .def_ro("has_tensor_memory", &Target::has_tensor_memory)
      .def_ro("is_known", &Target::is_known)
      .def_prop_ro("rates", [](const Target& target) { return target.rates(); })
      .def("can_run", &Target::can_run);
  module.def("target_of", target_of);
  module.def("has_large_dots", [](const std::string& ir, const std::string& file) {
    return has_large_dots(parse_kernel(ir, file));
  });
}

}  // namespace tilewright::python
