// tileir.cpp: Tile IR for Python.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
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
  module.def("read_bytecode", read_bytecode, "data"_a, "file"_a, nb::kw_only(), "checked"_a = false,
             "poison_padding"_a = false, "seed"_a = nb::none());
  module.def("describe_bytecode", [](const nb::bytes& data, const std::string& file) {
    return describe(decode_bytes(data, file));
  });
  module.def("run_on_cpu", run_on_cpu);
}

}  // namespace tilewright::python
