// quick_launch.h: what our replacements for Triton's launching methods share.
#pragma once

#include "bindings/calls.h"

namespace tilewright::python {

/// The arguments of a call to a method, as Python's vectorcall lays them out.
struct MethodCall {
  PyObject* const* all;  ///< The object, the positional arguments, then the keywords' values.
  size_t count;          ///< Without the keywords.
  PyObject* keywords;    ///< A tuple of their names, or null.

  nb::handle self() const { return all[0]; }
  Objects positional() const { return {all + 1, count - 1}; }
  Objects names() const { return keywords != nullptr ? items_of(keywords) : Objects{}; }
  Objects values() const { return {all + count, names().size()}; }
  nb::object pass_to(nb::handle function) const {
    return own(PyObject_Vectorcall(function.ptr(), all, count, keywords));
  }
};

/// What python/tilewright/_plugin/quick_launch.py hands over. It lasts as long as the process.
struct Triton {
  nb::handle selection, knobs, driver, tensor_type, specialize, describe;
  nb::handle key_knobs;  ///< The names in knobs.compilation that Triton's key includes.
  nb::handle shortcuts;  ///< For a function that names the current device, a quicker one.
  nb::handle kernel_caches,
      tuner_caches;  ///< For each backend, the attribute that is the cache in its blocks.
  nb::handle config_type, config_fields;  ///< triton.Config, and what it adds to its `kwargs`.
  nb::handle stock_run, stock_tuned_run, stock_index;
  nb::handle quick_run, run_on_grid;
};
inline Triton triton;

using List = std::pmr::vector<nb::object>;

inline bool is_selected() { return attribute(triton.selection, TW_NAME("is_ours")).is(Py_True); }

/// Null if it is absent, or cannot be hashed.
inline nb::handle find(nb::handle dictionary, nb::handle key) {
  return PyDict_GetItem(dictionary.ptr(), key.ptr());
}

/// Empties `items`.
nb::object tuple_of(List& items);

/// The selected backend's value of `name`. `in_blocks` is one of the two tables above.
nb::object cache_of(nb::handle owner, PyObject* name, nb::handle in_blocks);

/// Calls `target.run` with `positional`, the keywords of `call`, and these further ones.
nb::object run_with(nb::handle target, Objects positional, const MethodCall& call, Objects names,
                    Objects values);

/// Autotuner.run, once there is a winner.
nb::object tuned_run(const MethodCall& call);

}  // namespace tilewright::python
