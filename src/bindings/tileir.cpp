// tileir.cpp: Tile IR for Python.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/interrupt.h"
#include "compile_tile.h"
#include "cpu/execute.h"
#include "ir/text.h"
#include "passes/simplify.h"
#include "tileir/bytecode.h"
#include "tileir/lift.h"
#include "tileir/reorder.h"

namespace tilewright::python {
namespace {

using namespace nb::literals;

tileir::Function decode_bytes(const nb::bytes& data, const std::string& file) {
  return tileir::decode({data.c_str(), data.size()}, file);
}

std::string read_bytecode(const nb::bytes& data, const std::string& file, bool checked, bool poison_padding,
                          std::optional<uint64_t> seed) {
  tileir::Function function = decode_bytes(data, file);
  if (seed) tileir::reorder(function, seed);
  Kernel kernel = tileir::lift(function, file, {checked, poison_padding});
  simplify(kernel);
  return print(kernel);
}

void run_on_cpu(const std::string& ir, const Grid& grid,
                const std::vector<std::array<uint64_t, 3>>& arguments) {
  Launch launch{grid, {}, check_for_interrupt};
  for (const auto& [bits, begin, end] : arguments) launch.arguments.push_back({bits, {begin, end}});
  const Kernel kernel = parse_kernel(ir, "<tile IR>");
  if (kernel.body->arguments.size() != arguments.size())
    throw UserError(
        cat(kernel.name, " has ", kernel.body->arguments.size(), " parameters, not ", arguments.size()));
  const nb::gil_scoped_release unlocked;
  execute(kernel, launch);
}

}  // namespace

void bind_tileir(nb::module_& module) {
  nb::class_<TileOptions>(module, "TileOptions")
      .def(nb::init<>())
      .def_rw("sm", &TileOptions::sm)
      .def_rw("minor_version", &TileOptions::minor_version)
      .def_rw("occupancy", &TileOptions::occupancy)
      .def_rw("num_ctas", &TileOptions::num_ctas)
      .def_rw("num_warps", &TileOptions::num_warps)
      .def_rw("num_stages", &TileOptions::num_stages)
      .def_rw("line_info", &TileOptions::line_info)
      .def_rw("raise_views", &TileOptions::raise_views)
      .def_rw("chunk", &TileOptions::chunk)
      .def_rw("approximate", &TileOptions::approximate)
      .def_rw("flush_to_zero", &TileOptions::flush_to_zero)
      .def_rw("merge", &TileOptions::merge)
      .def_rw("split", &TileOptions::split)
      .def_rw("jam", &TileOptions::jam)
      .def_rw("transpose", &TileOptions::transpose)
      .def_rw("denied", &TileOptions::denied);
  nb::class_<TileProgram>(module, "TileProgram")
      .def_ro("ir", &TileProgram::ir)
      .def_prop_ro("bytecode",
                   [](const TileProgram& program) {
                     return nb::bytes(program.bytecode.data(), program.bytecode.size());
                   })
      .def_prop_ro("plan", [](const TileProgram& program) { return plan_to_python(program.launch); })
      .def_prop_ro("remarks", [](const TileProgram& program) { return remarks_to_python(program.remarks); });
  module.def(
      "compile_tile",
      [](const std::string& ir, const std::string& file, const TileOptions& options) {
        return interruptibly([=] { return compile_tile(parse_kernel(ir, file), options); });
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("read_bytecode", read_bytecode, "data"_a, "file"_a, nb::kw_only(), "checked"_a = false,
             "poison_padding"_a = false, "seed"_a = nb::none());
  module.def("describe_bytecode", [](const nb::bytes& data, const std::string& file) {
    return describe(decode_bytes(data, file));
  });
  module.def("run_on_cpu", run_on_cpu);
}

}  // namespace tilewright::python
