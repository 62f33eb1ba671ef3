// compiler.cpp: the compiler's stages for Python. IR crosses as text, which caches and workers can hold.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "analysis/effects.h"
#include "analysis/roundings.h"
#include "bindings/bindings.h"
#include "bindings/interrupt.h"
#include "compile.h"
#include "cuda/prelude.h"
#include "cuda/unroll.h"
#include "guarded.h"
#include "ir/text.h"
#include "passes/test_signs.h"
#include "runtime/frugal_plans.h"
#include "runtime/nvrtc.h"
#include "schedule/decisions.h"
#include "sim/simulate.h"
#include "triton/read_ttir.h"

namespace tilewright::python {
namespace {

using namespace nb::literals;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

nb::bytes bytes_of(const std::string& data) { return nb::bytes(data.data(), data.size()); }

void bind_native_types(nb::module_& module) {
  nb::class_<NativeOptions> options(module, "NativeOptions");
  for (const Technique& technique : kTechniques) options.def_rw(technique.name, technique.option);
  options.def(nb::init<>())
      .def_rw("sm", &NativeOptions::sm)
      .def_rw("num_warps", &NativeOptions::num_warps)
      .def_rw("num_stages", &NativeOptions::num_stages)
      .def_rw("cooperative", &NativeOptions::cooperative)
      .def_rw("line_info", &NativeOptions::line_info)
      .def_rw("fuse", &NativeOptions::fuse)
      .def_rw("flush", &NativeOptions::flush)
      .def_rw("rates", &NativeOptions::rates)
      .def_rw("denied", &NativeOptions::denied)
      .def_rw("max_registers", &NativeOptions::max_registers)
      .def_rw("frugal", &NativeOptions::frugal);
  nb::class_<NativeProgram>(module, "NativeProgram")
      .def_ro("ir", &NativeProgram::ir)
      .def_ro("cuda", &NativeProgram::cuda)
      .def_ro("schedule", &NativeProgram::schedule)
      .def_ro("has_frugal_plan", &NativeProgram::has_frugal_plan)
      .def_ro("entry_registers", &NativeProgram::entry_registers)
      .def_prop_ro("plan", [](const NativeProgram& program) { return plan_to_python(program.launch); })
      .def_prop_ro("remarks", [](const NativeProgram& program) { return remarks_to_python(program.remarks); })
      .def("report", [](const NativeProgram& program) { return report_to_python(program.report()); });
}

void bind_stages(nb::module_& module) {
  using Text = const std::string&;
  module.def(
      "read_ttir",
      [](Text ttir, Text file) { return interruptibly([=] { return print(read_ttir(ttir, file)); }); },
      WithoutGil());
  module.def(
      "prepare",
      [](Text ir, Text file, bool fuse) {
        return interruptibly([=] { return print(prepare(parse_kernel(ir, file), fuse)); });
      },
      "ir"_a, "file"_a, "fuse"_a = true, WithoutGil());
  module.def("fit_stock_abi", [](Text ir, Text file) {
    Kernel kernel = parse_kernel(ir, file);
    std::optional<Declined> declined;
    guarded("test-signs", kernel, [&] { declined = test_signs(kernel); });
    for (const char* name : {"global_scratch", "profile_scratch"}) {
      kernel.body->add_argument(Type::pointer_to(Scalar::I8), name);
      kernel.divisors.push_back(1);
    }
    return std::pair(print(kernel), declined ? std::optional(declined->reason) : std::nullopt);
  });
  module.def("kernel_name", [](Text ir, Text file) { return parse_kernel(ir, file).name; });
  module.def("parameters_of", [](Text ir, Text file) {
    const Kernel kernel = parse_kernel(ir, file);
    nb::list parameters;
    for (const auto& each : kernel.body->arguments)
      parameters.append(nb::make_tuple(each->name, each->type.str(), kernel.divisors[each->index]));
    return parameters;
  });
  module.def("without_divisors", [](Text ir, Text file) {
    Kernel kernel = parse_kernel(ir, file);
    for (const auto& each : kernel.body->arguments) kernel.divisors[each->index] = 1;
    return print(kernel);
  });
  module.def("why_not_repeatable",
             [](Text ir, Text file) { return why_not_repeatable(parse_kernel(ir, file)); });
  module.def("sees_clusters", [](Text ir, Text file) { return sees_clusters(parse_kernel(ir, file)); });
  module.def("tolerance_of", [](Text ir, Text file) {
    const Tolerance tolerance = tolerance_of(parse_kernel(ir, file));
    return std::pair(tolerance.relative, tolerance.integers);
  });
  module.def("parameter_effects",
             [](Text ir, Text file) { return Effects(parse_kernel(ir, file)).by_parameter(); });
  module.def(
      "compile_native",
      [](Text ir, Text file, const NativeOptions& options) {
        return interruptibly([=] { return compile_native(parse_kernel(ir, file), options); });
      },
      WithoutGil());
  module.def(
      "retile",
      [](Text ir, Text file, const NativeOptions& options) {
        return interruptibly([=] { return retile_only(parse_kernel(ir, file), options); });
      },
      WithoutGil());
  module.def("device_prelude", device_prelude);
  module.def("device_prelude_for", [](const std::string& kernel) { return device_prelude_for(kernel); });
  module.def("shared_memory_limit", [](int sm) { return target_of(sm).shared_bytes; });
  module.def("pass_names", pass_names);
  module.def(
      "run_passes",
      [](Text ir, Text file, const std::vector<std::string>& names, const NativeOptions& options,
         bool locations) {
        return interruptibly([=] {
          Kernel kernel = parse_kernel(ir, file);
          for (Text name : names) kernel = run_pass(std::move(kernel), name, options);
          return print(kernel, locations);
        });
      },
      "ir"_a, "file"_a, "names"_a, "options"_a, "locations"_a = true, WithoutGil());
  module.def("build_for_simulator", [](Text cuda, Text entry) {
    const std::string library = [&] {
      const nb::gil_scoped_release unlocked;
      return sim::build_library(cuda, entry, can_be_interrupted() ? check_for_interrupt : nullptr);
    }();
    return bytes_of(library);
  });
}

void bind_nvrtc(nb::module_& module) {
  module.def("prefers_frugal_plan", [](nb::handle assemble) {
    return prefers_frugal_plan([&](bool frugal) {
      const auto [has_frugal_plan, spill_bytes, remarks] =
          nb::cast<std::tuple<bool, int, std::vector<std::string>>>(assemble(frugal));
      return AssembledPlan{has_frugal_plan, {.spill_store_bytes = spill_bytes, .remarks = remarks}};
    });
  });
  nb::class_<Assembly>(module, "Assembly")
      .def_ro("ptx", &Assembly::ptx)
      .def_prop_ro("cubin", [](const Assembly& assembly) { return bytes_of(assembly.cubin); })
      .def_prop_ro("registers", [](const Assembly& assembly) { return assembly.report.registers; })
      .def_prop_ro("stack_bytes", [](const Assembly& assembly) { return assembly.report.stack_bytes; })
      .def_prop_ro("spill_bytes", [](const Assembly& assembly) { return assembly.report.spill_store_bytes; })
      .def_prop_ro("remarks", [](const Assembly& assembly) { return assembly.report.remarks; });
  nb::class_<Nvrtc>(module, "Nvrtc")
      .def(nb::init<const std::vector<std::string>&>())
      .def_prop_ro("path", &Nvrtc::path)
      .def_prop_ro("version", &Nvrtc::version)
      .def(
          "assemble",
          [](const Nvrtc& nvrtc, const std::string& cuda, const std::string& file, int sm, bool line_info,
             int entry_registers, int max_registers, std::vector<std::string> ptxas_options) {
            const AssemblyOptions options{sm, line_info, entry_registers, max_registers,
                                          std::move(ptxas_options)};
            return interruptibly([=] { return nvrtc.assemble(unroll_register_loops(cuda), file, options); });
          },
          "cuda"_a, "file"_a, nb::kw_only(), "sm"_a, "line_info"_a = true, "entry_registers"_a = 0,
          "max_registers"_a = 0, "ptxas_options"_a = std::vector<std::string>{}, WithoutGil());
}

}  // namespace

nb::list remarks_to_python(const std::vector<Remark>& remarks) {
  nb::list list;
  for (const Remark& remark : remarks) {
    nb::dict entry;
    entry["file"] = remark.location.file;
    entry["line"] = remark.location.line;
    entry["topic"] = remark.topic;
    entry["text"] = remark.text;
    entry["declined"] = remark.declined;
    list.append(entry);
  }
  return list;
}

void bind_compiler(nb::module_& module) {
  bind_native_types(module);
  bind_stages(module);
  bind_nvrtc(module);
}

}  // namespace tilewright::python
