// report.cpp: what `tilewright explain` needs: reports as plain data, and guards checked without a launch.
#include "report/report.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include <ranges>

#include "bindings/signature.h"
#include "launch/check_plan.h"

namespace tilewright::python {
namespace {

using namespace nb::literals;

void list_fields(const Remark& remark, auto field) {
  field("topic", remark.topic), field("text", remark.text), field("declined", remark.declined);
}

void list_fields(const RoleReport& role, auto field) {
  field("name", role.name), field("first_warp", role.first_warp), field("warps", role.warps);
  field("registers", role.registers), field("work", role.work);
}

void list_fields(const MemoryRegion& region, auto field) {
  field("kind", region.kind), field("offset", region.offset), field("bytes", region.bytes);
  field("slots", region.slots), field("text", region.text);
}

void list_fields(const TimelineStep& step, auto field) {
  field("unit", step.unit), field("cycles", step.cycles), field("text", step.text);
}

void list_fields(const TimelineSpan& span, auto field) {
  field("step", span.step), field("start", span.start), field("end", span.end);
}

void list_fields(const TimelineLane& lane, auto field) {
  field("name", lane.name), field("spans", lane.spans);
}

void list_fields(const Timeline& loop, auto field) {
  field("cycles", loop.cycles), field("tensor_cycles", loop.tensor_cycles),
      field("ring_bytes", loop.ring_bytes);
  field("window", loop.window), field("steps", loop.steps), field("lanes", loop.lanes);
}

void list_fields(const Report& report, auto field) {
  field("accesses", report.accesses), field("roles", report.roles), field("memory", report.memory);
  field("shared_limit", report.shared_limit), field("loops", report.loops);
}

template <class T>
nb::object as_data(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return nb::cast(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    // IR can spell any bytes in a file's name.
    return nb::steal(PyUnicode_DecodeUTF8(value.data(), static_cast<Py_ssize_t>(value.size()), "replace"));
  } else if constexpr (std::ranges::range<T>) {
    nb::list list;
    for (const auto& element : value) list.append(as_data(element));
    return list;
  } else {
    nb::dict dict;
    const auto field = [&](const char* name, const auto& member) { dict[name] = as_data(member); };
    if constexpr (requires { value.location; })
      field("file", value.location.file), field("line", value.location.line);
    list_fields(value, field);
    return dict;
  }
}

class GuardCheck {
 public:
  GuardCheck(nb::handle plan, nb::handle signature) : plan_(plan_from_python(plan)), signature_(signature) {}

  /// The grid that would run, if the guards hold.
  Grid actual_grid(const Grid& grid, const nb::tuple& arguments) const {
    const Launch launch = read(grid, arguments);
    return retiled_launch(plan_, evaluate(plan_.exprs, launch), launch).value_or(launch).grid;
  }

  nb::list failed(const Grid& grid, const nb::tuple& arguments) const {
    const Launch launch = read(grid, arguments);
    const std::vector<Interval> values = evaluate(plan_.exprs, launch);
    nb::list failing;
    for (const Guard* guard : failed_guards(plan_, values, launch)) {
      nb::dict entry;
      entry["assumption"] = guard->assumption;
      entry["claim"] = guard->claim;
      entry["selects"] = guard->selects;
      failing.append(entry);
    }
    return failing;
  }

 private:
  Launch read(const Grid& grid, const nb::tuple& arguments) const {
    Launch launch;
    launch.grid = grid;
    for (const PointerSource& pointer : signature_.read(items_of(arguments), launch.arguments))
      launch.arguments[pointer.parameter].storage =
          storage_of(pointer.object, launch.arguments[pointer.parameter].bits);
    internal_check(launch.arguments.size() == plan_.parameters.size(), "the signature does not fit the plan");
    return launch;
  }

  LaunchPlan plan_;
  Signature signature_;
};

}  // namespace

nb::object report_to_python(const Report& report) { return as_data(report); }

void bind_guard_check(nb::module_& module) {
  nb::class_<GuardCheck>(module, "GuardCheck")
      .def(nb::init<nb::handle, nb::handle>(), "plan"_a, "signature"_a)
      .def("actual_grid", &GuardCheck::actual_grid, "grid"_a, "arguments"_a)
      .def("failed", &GuardCheck::failed, "grid"_a, "arguments"_a);
}

}  // namespace tilewright::python
