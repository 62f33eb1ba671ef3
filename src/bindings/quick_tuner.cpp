// quick_tuner.cpp: a launch under `@triton.autotune` without Triton's Python, once there is a winner.
#include <algorithm>

#include "bindings/quick_launch.h"

namespace tilewright::python {
namespace {

/// Names are nearly always interned, and then only the same object is equal.
bool is_same_name(PyObject* a, PyObject* b) {
  const auto is_interned = [](PyObject* name) {
    return PyUnicode_CheckExact(name) && PyUnicode_CHECK_INTERNED(name) != 0;
  };
  return a == b || (!(is_interned(a) && is_interned(b)) && nb::handle(a).equal(nb::handle(b)));
}

size_t position_of(PyObject* name, Objects names) {
  return std::ranges::find_if(names, [&](PyObject* each) { return is_same_name(each, name); }) -
         names.begin();
}

/// `str(argument.dtype)`, or null if it has none.
nb::object type_name_of(nb::handle argument) {
  if (PyLong_CheckExact(argument.ptr()) || PyFloat_CheckExact(argument.ptr())) return {};
  const nb::object type = nb::getattr(argument, TW_NAME("dtype"), nb::handle());
  if (!type) return {};
  if (!argument.type().is(triton.tensor_type)) return nb::str(type);
  static PyObject* const names = PyDict_New();  // torch has few types, and they never change.
  if (const nb::handle known = find(names, type)) return nb::borrow(known);
  return nb::borrow(PyDict_SetDefault(names, type.ptr(), nb::str(type).ptr()));
}

/// The key under which an autotuner keeps its winner: the arguments that it names, then every tensor's type.
nb::object tuning_key(const MethodCall& call) {
  const nb::tuple parameters(attribute(call.self(), TW_NAME("arg_names")));
  const size_t positional = std::min(parameters.size(), call.positional().size());
  Arena arena;
  auto names = arena.list<PyObject*>(parameters.size()), values = arena.list<PyObject*>(parameters.size());
  names.assign(items_of(parameters).data(), items_of(parameters).data() + positional);
  values.assign(call.positional().data(), call.positional().data() + positional);
  for (size_t i = 0; i < call.names().size(); ++i) {
    if (position_of(call.names()[i], items_of(parameters)) < parameters.size()) {
      names.push_back(call.names()[i]);
      values.push_back(call.values()[i]);
    } else if (is_same_name(call.names()[i], TW_NAME("tw_backend"))) {
      return nb::none();  // _plugin/autotuners.py has yet to make it part of the key.
    }
  }

  List key = arena.list<nb::object>(parameters.size());
  for (const nb::handle wanted : attribute(call.self(), TW_NAME("keys")))
    if (const size_t at = position_of(wanted.ptr(), names); at < names.size())
      key.push_back(nb::borrow(values[at]));
  for (PyObject* value : values)
    if (nb::object type = type_name_of(value)) key.push_back(std::move(type));
  return tuple_of(key);
}

/// What `config.all_kwargs()` gives.
nb::dict options_of(nb::handle config) {
  const nb::object given = nb::getattr(config, TW_NAME("kwargs"), nb::none());
  if (!config.type().is(triton.config_type) || !PyDict_CheckExact(given.ptr()))
    return nb::cast<nb::dict>(call_method(config, TW_NAME("all_kwargs")));
  nb::dict options = nb::steal<nb::dict>(own(PyDict_Copy(given.ptr())).release());
  for (PyObject* field : items_of(triton.config_fields))
    if (const nb::object value = attribute(config, field); !value.is_none())
      options[nb::handle(field)] = value;
  return options;
}

}  // namespace

nb::object tuned_run(const MethodCall& call) {
  if (!is_selected()) return call.pass_to(triton.stock_tuned_run);
  const nb::object configs = attribute(call.self(), TW_NAME("configs"));
  const nb::object config =
      nb::len(configs) > 1
          ? nb::borrow(find(cache_of(call.self(), TW_NAME("cache"), triton.tuner_caches), tuning_key(call)))
          : nb::object(configs[0]);
  if (!config || !attribute(config, TW_NAME("pre_hook")).is_none())
    return call.pass_to(triton.stock_tuned_run);

  const nb::dict options = options_of(config);
  for (PyObject* name : call.names())
    if (find(options, name)) return call.pass_to(triton.stock_tuned_run);
  Arena arena;
  auto names = arena.list<PyObject*>(options.size()), values = arena.list<PyObject*>(options.size());
  for (const auto [name, value] : options) {
    names.push_back(name.ptr());
    values.push_back(value.ptr());
  }
  nb::setattr(call.self(), TW_NAME("best_config"), config);
  return run_with(attribute(call.self(), TW_NAME("fn")), call.positional(), call, names, values);
}

}  // namespace tilewright::python
