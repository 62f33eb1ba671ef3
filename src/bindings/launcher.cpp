#include "bindings/launcher.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <list>

#include "bindings/interrupt.h"
#include "bindings/triton_call.h"
#include "launch/check_plan.h"
#include "runtime/launch_log.h"
#include "runtime/launcher_source.h"

namespace tilewright::python {
namespace {

using namespace nb::literals;

nb::handle log_marks() {
  static const nb::handle variable = new_context_variable("log_marks", TW_NAME(""));
  return variable;
}

bool is_capturing(uintptr_t stream) {
  return Driver::installed().is_capturing(reinterpret_cast<CUstream>(stream));
}

void write_line(std::string_view head, const Grid& grid, bool captured) {
  if (has_relative_log()) nb::module_::import_("tilewright._settings").attr("anchor_paths")();
  log_launch(head, grid, captured, check_for_interrupt);
}

void check_for_host(const Pointers& pointers, Launch& launch) {
  for (const PointerSource& pointer : pointers) {
    if (const std::string device = device_type_of(pointer.object); device != "cpu")
      throw nb::value_error(cat("Pointer argument (at ", pointer.position, ") is a ", device,
                                " tensor, but the cpu and sim backends take CPU tensors")
                                .c_str());
    Argument& argument = launch.arguments[pointer.parameter];
    argument.storage = storage_of(pointer.object, argument.bits);
  }
  launch.poll = check_for_interrupt;
}

void check_for_gpu(const Pointers& pointers, Launch& launch) {
  const Driver& driver = Driver::installed();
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
void fetch_storage(size_t parameter, const Pointers& pointers, Launch& launch) {
  Argument& argument = launch.arguments[parameter];
  const auto pointer = std::ranges::find(pointers, parameter, &PointerSource::parameter);
  if (argument.storage.end == 0 && pointer != pointers.end())
    argument.storage = storage_of(pointer->object, argument.bits);
}

/// Whether every guard would decide as it did for `earlier`.
bool repeats(const Launch& earlier, const Pointers& pointers, Launch& launch) {
  const auto bits = &Argument::bits;
  if (launch.grid != earlier.grid || !std::ranges::equal(launch.arguments, earlier.arguments, {}, bits, bits))
    return false;
  return std::ranges::all_of(pointers, [&](const PointerSource& pointer) {
    const Storage &then = earlier.arguments[pointer.parameter].storage,
                  &now = launch.arguments[pointer.parameter].storage;
    if (then.end != 0) fetch_storage(pointer.parameter, pointers, launch);
    return now.begin == then.begin && now.end == then.end;
  });
}

/// Spares the launches that repeat this one from fetching storages which decide nothing.
void forget_idle_storages(ReadyLaunch& ready, const LaunchPlan& plan) {
  Launch without = ready.launch;
  for (Argument& argument : without.arguments) argument.storage = {};
  if (!std::ranges::all_of(ready.failed, &Guard::selects) ||
      !failed_guards(plan, ready.values, without).empty())
    return;
  for (Argument& argument : ready.launch.arguments) argument.storage = {};
}

/// `plan_of` gives a key's plan. The launch has all of its storages.
std::string key_selected_by(const Launch& launch, nb::handle plan_of) {
  std::list<LaunchPlan> plans;
  ReadyLaunch ready{launch};
  select_variant(
      [&](const std::string& key, Launch&) { return &plans.emplace_back(plan_from_python(plan_of(key))); },
      false, ready);
  return ready.key;
}

}  // namespace

int64_t grid_size(nb::handle number) {
  const long long size = PyLong_AsLongLong(number.ptr());
  if (size == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (size > INT32_MAX) throw std::overflow_error(cat("a grid size of ", size, " does not fit an i32"));
  return size;
}

void Launcher::launch(nb::handle self, const Grid& grid, nb::handle stream, nb::handle function,
                      Objects arguments, Addresses known, bool only_check) {
  Launch launch{grid};
  const Pointers pointers = signature_.read(arguments, launch.arguments, known);
  uint64_t context = 0;
  if (ordinal_ < 0) {
    check_for_host(pointers, launch);
  } else {
    context = Driver::installed().id_of(Driver::installed().ensure_context(ordinal_));
    check_for_gpu(pointers, launch);
  }
  if (std::ranges::min(grid) <= 0) return;
  if (ordinal_ >= 0 && stream.is_none())
    throw UserError("a native kernel cannot be launched while cpu or sim is selected");

  const Caller caller{self, function, stream, contexts_[context]};
  std::shared_ptr<const Prepared> prepared = caller.loaded.latest;
  const bool is_repeat = prepared && repeats(prepared->launch, pointers, launch);
  if (!is_repeat || prepared->is_stand_in) {
    const auto fresh = std::make_shared<Prepared>();
    fresh->launch = std::move(launch);
    if (!prepared || !select_as_before(*prepared, pointers, *fresh)) {
      select(caller, pointers, is_repeat, *fresh);
      if (ordinal_ >= 0 && !fresh->is_stand_in) forget_idle_storages(*fresh, fresh->variant->plan());
    }
    caller.loaded.latest = prepared = fresh;
  }
  if (checked_ && !caller.loaded.checked.contains(prepared->variant)) check(caller, *prepared, arguments);
  if (only_check) return;
  if (is_logging()) log(caller, *prepared);
  prepared->variant->launch(*prepared, stream, pointers);
}

void Launcher::check(const Caller& caller, const Prepared& prepared, Objects arguments) {
  nb::list values;
  for (PyObject* argument : arguments) values.append(nb::handle(argument));
  const Grid& grid = prepared.launch.grid;
  const nb::tuple sizes = nb::make_tuple(grid[0], grid[1], grid[2]);
  if (caller.self.attr("check_variant")(prepared.key, sizes, caller.stream, caller.function, values)
          .is(Py_True))
    caller.loaded.checked.insert(prepared.variant);
}

void Launcher::log(const Caller& caller, const Prepared& prepared) const {
  auto& heads = caller.loaded.log_heads;
  const std::tuple key{prepared.variant, prepared.failed, nb::cast<std::string>(value_of(log_marks()))};
  auto head = heads.find(key);
  if (head == heads.end()) {
    nb::list failed;
    for (const Guard* guard : prepared.failed) failed.append(nb::make_tuple(guard->assumption, guard->claim));
    const nb::object word = nb::getattr(caller.self, "log_head", nb::handle());
    head = heads.emplace(key, word ? nb::cast<std::string>(word(prepared.key, failed, caller.function)) : "")
               .first;
  }
  if (head->second.empty()) return;
  write_line(head->second, prepared.launch.grid,
             ordinal_ >= 0 && is_capturing(nb::cast<uintptr_t>(caller.stream)));
}

/// Serves a launch that has only other pointers than `earlier`, if it broke no assumption and nor does this.
bool Launcher::select_as_before(const Prepared& earlier, const Pointers& pointers, Prepared& prepared) {
  const Variant& variant = *earlier.variant;
  const PointerDependents& changing = variant.pointer_dependents();
  Launch& launch = prepared.launch;
  const auto is_same = [&](size_t i) { return launch.arguments[i].bits == earlier.launch.arguments[i].bits; };
  if (earlier.is_stand_in || !std::ranges::all_of(earlier.failed, &Guard::selects) ||
      launch.grid != earlier.launch.grid || !std::ranges::all_of(changing.scalars, is_same))
    return false;
  prepared.values = earlier.values;
  evaluate_again(variant.plan().exprs, changing.exprs, launch, prepared.values);
  for (const size_t number : changing.guards) {
    const Guard& guard = variant.plan().guards[number];
    if (holds(guard, prepared.values, launch)) continue;
    if (guard.kind != Guard::Kind::Disjoint) return false;
    fetch_storage(guard.a, pointers, launch), fetch_storage(guard.b, pointers, launch);
    if (!holds(guard, prepared.values, launch)) return false;
  }
  prepared.variant = &variant;
  prepared.key = earlier.key;
  prepared.failed = earlier.failed;
  variant.prepare(prepared);
  return true;
}

void Launcher::select(const Caller& caller, const Pointers& pointers, bool is_repeat,
                      Prepared& prepared) const {
  const auto fetch_storages = [&] {
    for (const PointerSource& pointer : pointers) fetch_storage(pointer.parameter, pointers, prepared.launch);
  };
  const bool in_background = compiling_ == Compiling::InBackground, has_run = caller.loaded.latest != nullptr;
  if (in_background && has_run) {
    if (select_own(caller, pointers, false, prepared)) return;
    fetch_storages();
    // A graph keeps its kernel for good. And whoever repeats a launch exactly is likely to be timing it.
    const bool waits = is_capturing(nb::cast<uintptr_t>(caller.stream)) ||
                       (is_repeat && std::ranges::all_of(prepared.failed, &Guard::is_advice));
    if (!waits && select_stand_in(caller, prepared)) return;
  }
  select_own(caller, pointers, true, prepared);
  if (!in_background) return;
  fetch_storages();
  if (std::ranges::none_of(caller.loaded.variants, [&](const auto& entry) {
        return can_run_nearby_shapes(entry.second.plan(), prepared.launch);
      }))
    caller.self.attr("compile_later")(kGeneralVariant);
}

/// False if that would take the compiler, unless it `waits`. The key is then that of the variant in question.
bool Launcher::select_own(const Caller& caller, const Pointers& pointers, bool waits,
                          Prepared& prepared) const {
  const auto find = [&](const std::string& key, Launch& launch) {
    const LaunchPlan* plan = plan_for(caller, key, waits, prepared);
    if (prepared.variant != nullptr) {
      for (const size_t parameter : prepared.variant->storages_needed())
        fetch_storage(parameter, pointers, launch);
    } else if (plan != nullptr) {
      for (const size_t parameter : arguments_needing_storage(*plan))
        fetch_storage(parameter, pointers, launch);
    }
    return plan;
  };
  while (select_variant(std::cref(find), compiling_ == Compiling::Eagerly, prepared)) {
    if (prepared.variant != nullptr) return prepared.variant->prepare(prepared), true;
    if (!waits && !caller.self.attr("is_compiled")(prepared.key).is(Py_True)) break;
    variant_for(caller, prepared.key);  // Its guards are tried again, since a spill can change a plan.
  }
  return false;
}

bool Launcher::select_stand_in(const Caller& caller, Prepared& prepared) const {
  auto& variants = caller.loaded.variants;
  if (!variants.contains(kGeneralVariant) && caller.self.attr("is_compiled")(kGeneralVariant).is(Py_True))
    variant_for(caller, kGeneralVariant);
  auto nearest = variants.end();
  for (auto each = variants.begin(); each != variants.end(); ++each) {
    const bool is_nearer = nearest == variants.end() || distance_between(prepared.key, each->first) <
                                                            distance_between(prepared.key, nearest->first);
    if (is_nearer && can_run(each->second.plan(), prepared.launch)) nearest = each;
  }
  if (nearest == variants.end()) return false;
  const bool has_returned = caller.loaded.seen.note(variants.at("").plan(), prepared.launch);
  if (!caller.self.attr("postpone")(Launch(prepared.launch), has_returned).is(Py_True)) return false;
  prepared.key = nearest->first;
  prepared.variant = &nearest->second;
  prepared.is_stand_in = true;
  prepared.values = evaluate(prepared.variant->plan().exprs, prepared.launch);
  prepared.variant->prepare(prepared);
  return true;
}

/// Also gives `prepared` the variant, if that is loaded.
const LaunchPlan* Launcher::plan_for(const Caller& caller, const std::string& key, bool waits,
                                     Prepared& prepared) const {
  Loaded& loaded = caller.loaded;
  const bool is_loaded = key.empty() || compiling_ < Compiling::WhenRun || loaded.variants.contains(key);
  prepared.variant = is_loaded ? &variant_for(caller, key) : nullptr;
  if (is_loaded) return &prepared.variant->plan();
  if (const auto found = loaded.plans.find(key); found != loaded.plans.end()) return &found->second;
  const nb::object plan = caller.self.attr("plan_variant")(key, waits);
  return plan.is_none() ? nullptr : &loaded.plans.try_emplace(key, plan_from_python(plan)).first->second;
}

const Variant& Launcher::variant_for(const Caller& caller, const std::string& key) const {
  auto& variants = caller.loaded.variants;
  if (const auto found = variants.find(key); found != variants.end()) return found->second;
  auto variant = nb::cast<Variant>(caller.self.attr("load_variant")(key, caller.function));
  if (variant.parameter_count() != signature_.parameter_count())
    throw UserError(cat("the kernel has ", variant.parameter_count(), " parameters, but its signature gives ",
                        signature_.parameter_count()));
  // Another thread may have got here first, and may be running its variant now. That one stays.
  return variants.try_emplace(key, std::move(variant)).first->second;
}

void bind_launcher(nb::module_& module) {
  nb::class_<Variant>(module, "Variant")
      .def_static("on_cpu", &Variant::on_cpu)
      .def_static("on_cpu_with_guards", &Variant::on_cpu_with_guards)
      .def_static("in_simulator", &Variant::in_simulator, "library"_a, "plan"_a, "ir"_a = "")
      .def_static("on_gpu", &Variant::on_gpu, "function"_a, "ordinal"_a, "plan"_a, "cooperative"_a = false,
                  "dependent"_a = false);
  nb::enum_<Compiling>(module, "Compiling")
      .value("WHEN_REACHED", Compiling::WhenReached)
      .value("EAGERLY", Compiling::Eagerly)
      .value("WHEN_RUN", Compiling::WhenRun)
      .value("IN_BACKGROUND", Compiling::InBackground);
  nb::class_<Launch>(module, "PostponedLaunch").def("select", key_selected_by);
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<nb::handle, int, Compiling, bool>(), "signature"_a, "ordinal"_a,
           "compiling"_a = Compiling::WhenReached, "checked"_a = false)
      .def(
          "check",
          [](nb::pointer_and_handle<Launcher> self, const Grid& grid, nb::handle stream, nb::handle function,
             const nb::tuple& arguments) {
            self.p->launch(self.h, grid, stream, function, items_of(arguments), {}, true);
          },
          "grid"_a, "stream"_a.none(), "function"_a, "arguments"_a)
      .def("__call__", call_as_triton_does<Launcher>);
  module.def("eager_successors", [](const std::string& key, nb::handle plan) {
    return eager_successors(key, plan_from_python(plan));
  });
  module.def("launcher_source", launcher_source);
  module.def("launcher_statuses", launcher_statuses);
  module.attr("log_marks") = log_marks();
  module.def("is_logging", is_logging);
  module.def("is_capturing", is_capturing);
  module.def("log_launch",
             [](std::string_view head, nb::handle x, nb::handle y, nb::handle z, uintptr_t stream) {
               const Grid grid{grid_size(x), grid_size(y), grid_size(z)};
               if (std::ranges::min(grid) > 0) write_line(head, grid, is_capturing(stream));
             });
  module.def("current_context", [](int ordinal) {
    const Driver& driver = Driver::installed();
    const uint64_t id = driver.id_of(driver.ensure_context(ordinal));
    CUdevice device = 0;
    driver.check(driver.context_device(&device), "finding the context's GPU");
    return nb::make_tuple(id, device);
  });
  module.def("driver_version", [] {
    int version = 0;
    Driver::installed().check(Driver::installed().version(&version), "asking for the driver's version");
    return version;
  });
}

}  // namespace tilewright::python
