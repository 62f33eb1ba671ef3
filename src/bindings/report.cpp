// report.cpp: what `tilewright explain` needs: reports as plain data, and guards checked without a launch.
#include "report/report.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include <cmath>
#include <cstring>
#include <ranges>

#include "bindings/host_checks.h"
#include "bindings/interrupt.h"
#include "bindings/signature.h"
#include "ir/text.h"
#include "launch/check_plan.h"
#include "plan_launch.h"
#include "report/advice.h"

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

void list_fields(const Advice& advice, auto field) {
  field("kind", advice.kind), field("text", advice.text), field("gain", advice.gain);
}

void list_fields(const Verdict& verdict, auto field) {
  const Forecast& time = verdict.forecast;
  field("microseconds", time.microseconds), field("roofline_microseconds", time.roofline_microseconds);
  field("bound", time.bound), field("programs", std::llround(time.programs)), field("sms", time.sms);
  field("is_guess", time.is_guess), field("advice", verdict.advice);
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

/// Also gives the pointers among the arguments.
Pointers read_launch(const Signature& signature, const nb::tuple& arguments, Launch& launch) {
  Pointers pointers = signature.read(items_of(arguments), launch.arguments);
  for (const PointerSource& pointer : pointers)
    launch.arguments[pointer.parameter].storage =
        storage_of(pointer.object, launch.arguments[pointer.parameter].bits);
  return pointers;
}

/// `integers` has copies of the storages that may hold indices or lengths, by address.
nb::object judge(const std::string& ir, const NativeOptions& options, nb::handle signature, const Grid& grid,
                 const nb::tuple& arguments, const nb::dict& integers, bool advises) {
  Launch launch{grid};
  const Pointers pointers = read_launch(Signature(signature), arguments, launch);
  LaunchData data{std::vector<double>(launch.arguments.size())};
  for (const auto& [parameter, view] : views_of(pointers)) {
    int64_t span = view.element_bytes;
    for (const auto& [size, stride] : view.axes) span += (size - 1) * stride;
    data.spans[parameter] = static_cast<double>(std::max<int64_t>(span, 0));
  }
  const auto copies = std::make_shared<std::map<uint64_t, std::string, std::greater<>>>();
  for (const auto& [address, copy] : integers) {
    const auto bytes = nb::cast<nb::bytes>(copy);
    copies->emplace(nb::cast<uint64_t>(address), std::string(bytes.c_str(), bytes.size()));
  }
  data.read = [copies](uint64_t address, int bytes) -> std::optional<uint64_t> {
    const auto copy = copies->lower_bound(address);
    if (copy == copies->end() || address - copy->first + bytes > copy->second.size()) return std::nullopt;
    uint64_t bits = 0;
    std::memcpy(&bits, copy->second.data() + (address - copy->first), bytes);
    return bits;
  };
  const Verdict verdict = [&] {
    const nb::gil_scoped_release unlocked;
    return interruptibly([=] {
      const Kernel kernel = parse_kernel(ir, "<tile IR>");
      internal_check(launch.arguments.size() == kernel.body->arguments.size(), "the signature does not fit");
      return judge_launch(kernel, options, launch, data, plan_launch, advises);
    });
  }();
  return as_data(verdict);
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
    Launch launch{grid};
    read_launch(signature_, arguments, launch);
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
  module.def("judge_launch", judge);
}

}  // namespace tilewright::python
