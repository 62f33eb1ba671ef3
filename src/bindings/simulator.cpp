// simulator.cpp: runs PTX that another compiler wrote in the simulator, for the tests that fix its model.
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "sim/simulate.h"

namespace tilewright::python {

void bind_simulator(nb::module_& module) {
  nb::class_<sim::Waivers>(module, "Waivers")
      .def(nb::init<>())
      .def_rw("fence_after_copies", &sim::Waivers::fence_after_copies)
      .def_rw("fence_before_overwriting", &sim::Waivers::fence_before_overwriting)
      .def_rw("equal_stores", &sim::Waivers::equal_stores)
      .def_rw("tensor_fences", &sim::Waivers::tensor_fences)
      .def_rw("late_commits", &sim::Waivers::late_commits);
  nb::class_<TensorMapFields>(module, "TensorMap")
      .def(nb::init<uint64_t, int, int, std::array<uint64_t, 5>, std::array<uint64_t, 4>,
                    std::array<uint32_t, 5>, int>());
  module.def("simulate_ptx",
             [](const std::string& ptx, nb::handle plan, const Grid& grid,
                const std::vector<std::array<uint64_t, 3>>& arguments,
                const std::vector<TensorMapFields>& tensor_maps, uint64_t seed, const sim::Waivers& waivers) {
               Launch launch{grid};
               for (const auto& [bits, begin, end] : arguments)
                 launch.arguments.push_back({bits, {begin, end}});
               const LaunchPlan parsed = plan_from_python(plan);
               const nb::gil_scoped_release unlocked;
               sim::Module(ptx).run(parsed, launch, tensor_maps, {.seed = seed, .waivers = waivers});
             });
}

}  // namespace tilewright::python
