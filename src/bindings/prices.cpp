// prices.cpp: the cost model, for the script that calibrates it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/bindings.h"
#include "compile.h"
#include "ir/text.h"

namespace tilewright::python {

void bind_prices(nb::module_& module) {
  nb::class_<Rates> rates(module, "Rates");
  rates.def(nb::init<>());
#define TW_RATE(name, value) rates.def_rw(#name, &Rates::name);
#include "target/rates.def"
#undef TW_RATE

  nb::class_<PricedPlan>(module, "PricedPlan")
      .def("__init__",
           [](PricedPlan* plan, const std::string& ir, const NativeOptions& options) {
             new (plan) PricedPlan(price_first_plan(parse_kernel(ir, "<tile IR>"), options));
           })
      .def_ro("schedule", &PricedPlan::schedule)
      .def(
          "cycles",
          [](const PricedPlan& plan, const Rates& with, double programs, double trips,
             std::optional<double> hbm_bytes) { return plan.cycles(with, programs, trips, hbm_bytes); },
          nb::arg("rates"), nb::arg("programs"), nb::arg("trips"), nb::arg("hbm_bytes").none());
}

}  // namespace tilewright::python
