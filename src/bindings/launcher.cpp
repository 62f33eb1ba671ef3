// launcher.cpp: everything that happens at each launch, from Python's arguments to the running kernel.
//
// What is rare is left to methods of a Python subclass: `load_variant` compiles, and `record` writes the log.
#include <nanobind/stl/string.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "bindings/signature.h"
#include "bindings/variant.h"
#include "runtime/check_plan.h"

namespace tilewright::python {
namespace {

using namespace nb::literals;

/// Triton's calling convention for launchers. The kernel's own arguments follow.
enum Slot : uint8_t {
  kGrid = 0,
  kStream = 3,
  kFunction,
  kPackedMetadata,
  kHookArgument,
  kEnterHook,
  kExitHook,
  kFirstArgument,
};

void call_hook(nb::handle hook, nb::handle argument) {
  // Triton always passes a chain of hooks, and calling an empty one costs as much as our guards.
  static PyObject* const calls_name = PyUnicode_InternFromString("calls");
  if (hook.is_none()) return;
  const nb::object calls = nb::getattr(hook, calls_name, nb::none());
  if (calls.is_none() || nb::len(calls) > 0) hook(argument);
}

bool is_logging() {
  const char* file = std::getenv("TILEWRIGHT_LOG");
  return file != nullptr && *file != '\0';
}

/// The search for a variant whose guards hold.
struct Selection {
  std::set<std::string> denied;
  std::string key;  ///< `denied`, joined by commas.
  std::vector<const Guard*> failed;
  std::vector<Interval> values;  ///< The expressions of the variant tried last.
};

class Launcher {
 public:
  /// `ordinal` is the GPU, or -1 for a backend that runs on the host. If `eager`, one failed guard denies
  /// all of that variant's assumptions, so that the variants form a chain that can be compiled in advance.
  Launcher(nb::handle signature, int ordinal, bool eager)
      : signature_(signature), ordinal_(ordinal), eager_(eager) {}

  void call(nb::handle self, const nb::args& all) {
    const std::span<PyObject* const> slots(PySequence_Fast_ITEMS(all.ptr()), all.size());
    if (slots.size() < kFirstArgument) throw nb::type_error("too few arguments for a launcher");
    Launch launch;
    for (size_t axis = 0; axis < launch.grid.size(); ++axis)
      launch.grid[axis] = grid_size(slots[kGrid + axis]);
    const std::vector<PointerSource> pointers =
        signature_.read(slots.subspan(kFirstArgument), launch.arguments);
    if (ordinal_ < 0)
      prepare_for_host(pointers, launch);
    else
      prepare_for_gpu(pointers, launch);

    call_hook(slots[kEnterHook], slots[kHookArgument]);
    if (std::ranges::min(launch.grid) > 0) {
      Selection selection;
      const Variant& variant = select(self, slots[kFunction], pointers, launch, selection);
      if (is_logging()) record(self, launch, selection);
      variant.launch(launch, evaluate_tensor_maps(variant.plan(), selection.values), slots[kStream]);
    }
    call_hook(slots[kExitHook], slots[kHookArgument]);
  }

 private:
  static int64_t grid_size(PyObject* object) {
    const long long size = PyLong_AsLongLong(object);
    if (size == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    if (size > INT32_MAX) throw std::overflow_error(cat("a grid size of ", size, " does not fit an i32"));
    return size;
  }

  static void prepare_for_host(const std::vector<PointerSource>& pointers, Launch& launch) {
    for (const PointerSource& pointer : pointers) {
      if (const std::string device = device_type_of(pointer.object); device != "cpu")
        throw nb::value_error(cat("Pointer argument (at ", pointer.position, ") is a ", device,
                                  " tensor, but the cpu and sim backends take CPU tensors")
                                  .c_str());
      launch.arguments[pointer.parameter].storage = storage_of(pointer.object);
    }
    launch.poll = check_for_interrupt;
  }

  void prepare_for_gpu(const std::vector<PointerSource>& pointers, Launch& launch) const {
    const Driver& driver = Driver::installed();
    driver.ensure_context(ordinal_);
    for (const PointerSource& pointer : pointers) {
      uint64_t& address = launch.arguments[pointer.parameter].bits;
      if (address == 0 || PyLong_Check(pointer.object.ptr())) continue;
      const std::optional<uint64_t> mapped = driver.device_address(address);
      if (!mapped)
        throw nb::value_error(
            cat("Pointer argument (at ", pointer.position, ") cannot be accessed from Triton (cpu tensor?)")
                .c_str());
      address = *mapped;
    }
  }

  /// Asking torch for a storage takes longer than all our guards together, so only those needed are fetched.
  static void fetch_storages(const Variant& variant, const std::vector<PointerSource>& pointers,
                             Launch& launch) {
    for (const size_t parameter : variant.storages_needed()) {
      Storage& storage = launch.arguments[parameter].storage;
      const auto pointer = std::ranges::find(pointers, parameter, &PointerSource::parameter);
      if (storage.end == 0 && pointer != pointers.end()) storage = storage_of(pointer->object);
    }
  }

  const Variant& select(nb::handle self, nb::handle function, const std::vector<PointerSource>& pointers,
                        Launch& launch, Selection& selection) {
    for (;;) {
      const Variant& variant = variant_for(self, function, selection.key);
      const LaunchPlan& plan = variant.plan();
      fetch_storages(variant, pointers, launch);
      selection.values = evaluate(plan.exprs, launch);
      const size_t earlier = selection.failed.size();
      for (const Guard& guard : plan.guards)
        if (!holds(guard, selection.values, launch)) selection.failed.push_back(&guard);
      if (selection.failed.size() == earlier) return variant;
      deny(plan, selection);
    }
  }

  void deny(const LaunchPlan& plan, Selection& selection) const {
    const size_t earlier = selection.denied.size();
    for (const Guard* guard : selection.failed) selection.denied.insert(guard->assumption);
    if (eager_)
      for (const Guard& guard : plan.guards) selection.denied.insert(guard.assumption);
    internal_check(selection.denied.size() > earlier, plan.entry, " still assumes ",
                   selection.failed.back()->assumption, ", which was denied");
    selection.key.clear();
    for (const std::string& assumption : selection.denied)
      selection.key.append(selection.key.empty() ? "" : ",").append(assumption);
  }

  const Variant& variant_for(nb::handle self, nb::handle function, const std::string& key) {
    if (const auto found = variants_.find(key); found != variants_.end()) return found->second;
    auto variant = nb::cast<Variant>(self.attr("load_variant")(key, function));
    if (variant.parameter_count() != signature_.parameter_count())
      throw UserError(cat("the kernel has ", variant.parameter_count(),
                          " parameters, but its signature gives ", signature_.parameter_count()));
    // Another thread may have got here first, and may be running its variant now. That one stays.
    return variants_.try_emplace(key, std::move(variant)).first->second;
  }

  static void record(nb::handle self, const Launch& launch, const Selection& selection) {
    nb::list failed;
    for (const Guard* guard : selection.failed)
      failed.append(nb::make_tuple(guard->assumption, guard->claim));
    self.attr("record")(selection.key, failed,
                        nb::make_tuple(launch.grid[0], launch.grid[1], launch.grid[2]));
  }

  Signature signature_;
  int ordinal_;
  bool eager_;
  std::map<std::string, Variant> variants_;
};

}  // namespace

void check_for_interrupt() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_launcher(nb::module_& module) {
  nb::class_<Variant>(module, "Variant")
      .def_static("on_cpu", &Variant::on_cpu)
      .def_static("in_simulator", &Variant::in_simulator)
      .def_static("on_gpu", &Variant::on_gpu, "function"_a, "ordinal"_a, "plan"_a, "cooperative"_a = false,
                  "dependent"_a = false);
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<nb::handle, int, bool>(), "signature"_a, "ordinal"_a, "eager"_a = false)
      .def("__call__",
           [](nb::pointer_and_handle<Launcher> self, const nb::args& all) { self.p->call(self.h, all); });
  module.def("driver_version", [] {
    int version = 0;
    Driver::installed().check(Driver::installed().version(&version), "asking for the driver's version");
    return version;
  });
}

}  // namespace tilewright::python
