// plan_data.cpp: launch plans to and from plain Python data.
#include <nanobind/stl/string.h>

#include <algorithm>
#include <span>

#include "bindings/bindings.h"
#include "launch/check_plan.h"
#include "support/error.h"

namespace tilewright::python {
namespace {

// In the order of the enumerations.
constexpr std::array kExprKinds{"constant", "argument", "grid_size", "add",   "sub",  "mul",   "div",
                                "rem",      "min",      "max",       "union", "span", "upper", "wrap"};
constexpr std::array kGuardKinds{"within", "multiple", "disjoint"};

std::span<const char* const> names_of(HostExpr::Kind /*kind*/) { return kExprKinds; }
std::span<const char* const> names_of(Guard::Kind /*kind*/) { return kGuardKinds; }

// Each record lists its fields once, for both directions.
void each_field(HostExpr& expr, auto visit) {
  visit("kind", expr.kind);
  visit("number", expr.number);
  visit("lhs", expr.lhs);
  visit("rhs", expr.rhs);
}

void each_field(Guard& guard, auto visit) {
  visit("kind", guard.kind);
  visit("expr", guard.expr);
  visit("a", guard.a);
  visit("b", guard.b);
  visit("assumption", guard.assumption);
  visit("claim", guard.claim);
  visit("selects", guard.selects);
  visit("is_advice", guard.is_advice);
  visit("other", guard.other);
}

void each_field(TensorMapRecipe& map, auto visit) {
  visit("address", map.address);
  visit("element_bytes", map.element_bytes);
  visit("extents", map.extents);
  visit("strides", map.strides);
  visit("box", map.box);
  visit("swizzle_bytes", map.swizzle_bytes);
}

void each_field(LaunchPlan& plan, auto visit) {
  visit("entry", plan.entry);
  visit("parameters", plan.parameters);
  visit("threads", plan.threads);
  visit("shared_bytes", plan.shared_bytes);
  visit("cluster", plan.cluster);
  visit("persistent", plan.persistent);
  visit("even_rounds", plan.even_rounds);
  visit("takes_over", plan.takes_over);
  visit("loads_pointers", plan.loads_pointers);
  visit("most_programs", plan.most_programs);
  visit("exprs", plan.exprs);
  visit("guards", plan.guards);
  visit("tensor_maps", plan.tensor_maps);
  visit("grid", plan.grid);
  visit("added_arguments", plan.added_arguments);
}

template <class T>
constexpr bool kIsLeaf = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

template <class T>
nb::object to_python(T& value) {
  if constexpr (kIsLeaf<T>) {
    return nb::cast(value);
  } else if constexpr (std::is_enum_v<T>) {
    const auto index = static_cast<size_t>(value);
    internal_check(index < names_of(value).size(), "a kind in the launch plan has no name");
    return nb::str(names_of(value)[index]);
  } else if constexpr (std::ranges::range<T>) {
    nb::list list;
    for (auto& element : value) list.append(to_python(element));
    return list;
  } else {
    nb::dict dict;
    each_field(value, [&](const char* name, auto& field) { dict[name] = to_python(field); });
    return dict;
  }
}

template <class T>
void from_python(nb::handle data, T& value) {
  if constexpr (kIsLeaf<T>) {
    value = nb::cast<T>(data);
  } else if constexpr (std::is_enum_v<T>) {
    const auto names = names_of(value);
    const auto name = nb::cast<std::string>(data);
    const auto found = std::ranges::find(names, name);
    internal_check(found != names.end(), "a launch plan has the unknown kind '", name, "'");
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::ranges::range<T>) {
    for (nb::handle element : data) from_python(element, value.emplace_back());
  } else {
    const auto dict = nb::cast<nb::dict>(data);
    size_t known = 0;
    each_field(value, [&](const char* name, auto& field) {
      if (!dict.contains(name)) return;
      from_python(nb::object(dict[name]), field);
      ++known;
    });
    if (known != dict.size())
      throw InternalError(cat("a launch plan has an unknown field in ", nb::repr(dict).c_str()));
  }
}

}  // namespace

nb::dict plan_to_python(const LaunchPlan& plan) {
  LaunchPlan fields = plan;
  return nb::cast<nb::dict>(to_python(fields));
}

LaunchPlan plan_from_python(nb::handle data) {
  LaunchPlan plan;
  from_python(data, plan);
  verify(plan);
  return plan;
}

}  // namespace tilewright::python
