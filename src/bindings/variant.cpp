#include "bindings/variant.h"

#include <charconv>
#include <cstdlib>

#include "bindings/host_checks.h"
#include "ir/text.h"

namespace tilewright::python {
namespace {

template <class Number>
void read_variable(const char* name, Number least, Number& number) {
  const char* value = std::getenv(name);
  const std::string_view text = value == nullptr ? "" : value;
  if (text.empty()) return;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number < least)
    throw UserError(cat(name, "=", text, " is not a whole number of at least ", least));
}

sim::Settings simulator_settings() {
  sim::Settings settings;
  read_variable("TILEWRIGHT_SIM_SEED", uint64_t{0}, settings.seed);
  read_variable("TILEWRIGHT_SIM_SMS", 1, settings.sms);
  return settings;
}

/// The SMs that torch's own persistent kernels leave to collectives.
int sm_carveout() {
  static const nb::handle ask =
      nb::object(nb::module_::import_("torch._C").attr("_get_sm_carveout_experimental")).release();
  const nb::object sms = ask();
  return sms.is_none() ? 0 : nb::cast<int>(sms);
}

void start_on_gpu(const GpuFunction& function, const GpuLaunch& launch, uintptr_t stream) {
  const int reserved_sms = function.is_persistent() ? sm_carveout() : 0;
  {
    const nb::gil_scoped_release unlocked;  // The driver blocks when its queue is full.
    if (function.start(launch, reinterpret_cast<CUstream>(stream), reserved_sms)) return;
  }
  const char* const warning =
      "a persistent kernel has been launched on so many streams and in so many live graphs that "
      "its counters have run out. It runs as one block a program there, which is slower";
  if (PyErr_WarnEx(PyExc_RuntimeWarning, warning, 1) != 0) throw nb::python_error();
}

}  // namespace

Variant::Variant(LaunchPlan plan, Code code)
    : plan_(std::move(plan)),
      code_(std::move(code)),
      storages_needed_(arguments_needing_storage(plan_)),
      pointer_dependents_(pointer_dependents_of(plan_)) {}

Variant Variant::on_cpu(const std::string& ir) {
  return {{}, std::make_shared<const Kernel>(parse_kernel(ir, "<tile IR>"))};
}

Variant Variant::on_cpu_with_guards(const std::string& ir, nb::handle plan) {
  return {plan_from_python(plan), on_cpu(ir).code_};
}

Variant Variant::in_simulator(const nb::bytes& library, nb::handle plan, const std::string& ir) {
  LaunchPlan parsed = plan_from_python(plan);
  Variant variant(std::move(parsed),
                  std::make_shared<const sim::Module>(std::string(library.c_str(), library.size())));
  try {
    if (!ir.empty()) variant.checker_.emplace(parse_kernel(ir, "<tile IR>"));
  } catch (const Unsupported&) {
    return variant;  // It has asm or a library call that only the simulator knows.
  }
  return variant;
}

Variant Variant::on_gpu(uintptr_t function, int ordinal, nb::handle plan, bool cooperative, bool dependent) {
  LaunchPlan parsed = plan_from_python(plan);
  const GpuFunction code(Driver::installed(), reinterpret_cast<CUfunction>(function), ordinal, parsed,
                         {cooperative, dependent});
  return {std::move(parsed), code};
}

size_t Variant::parameter_count() const {
  const auto* kernel = std::get_if<CpuCode>(&code_);
  return kernel != nullptr ? (*kernel)->body->arguments.size() - plan_.added_arguments.size()
                           : plan_.parameters.size();
}

void Variant::prepare(ReadyLaunch& ready) const {
  apply_plan(plan_, ready);
  if (const auto* function = std::get_if<GpuFunction>(&code_))
    function->prepare(ready.actual(), ready.tensor_maps, ready.on_gpu);
}

void Variant::launch(const ReadyLaunch& ready, nb::handle stream, const Pointers& pointers) const {
  if (const auto* function = std::get_if<GpuFunction>(&code_)) {
    start_on_gpu(*function, ready.on_gpu, nb::cast<uintptr_t>(stream));
  } else if (const auto* module = std::get_if<SimCode>(&code_)) {
    const sim::Settings settings = simulator_settings();
    if (checker_) run_with_checks(*checker_, ready.launch, pointers, true);
    const nb::gil_scoped_release unlocked;
    (*module)->run(plan_, ready.actual(), ready.tensor_maps, settings);
  } else {
    run_with_checks(Executor(*std::get<CpuCode>(code_)), ready.actual(), pointers, false);
  }
}

}  // namespace tilewright::python
