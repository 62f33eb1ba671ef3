// quick_launch.cpp: `kernel[grid](...)` without Triton's Python, for a launch like one that went before.
//
// Triton finds a compiled kernel by a key that it derives from the arguments. We sort arguments into classes
// at least as fine as Triton's, and remember which of its keys each combination led to. The kernel itself
// always comes from Triton's cache. Whatever is new or unusual, errors included, is left to Triton's own
// methods, which we call before anything has happened that the user could see.
#include <algorithm>
#include <utility>

#include "bindings/launcher.h"
#include "bindings/router.h"

namespace tilewright::python {
namespace {

/// What python/tilewright/_plugin/quick_launch.py hands over. It lasts as long as the process.
struct Triton {
  nb::handle selection, knobs, driver, tensor_type, specialize, describe;
  nb::handle key_knobs;  ///< The names in knobs.compilation that Triton's key includes.
  nb::handle stock_run, stock_tuned_run, stock_index;
  nb::handle run_on_grid;
} triton;

using List = std::pmr::vector<nb::object>;

bool is_selected() { return attribute(triton.selection, TW_NAME("is_ours")).is(Py_True); }

/// Null if it is absent, or cannot be hashed.
nb::handle find(nb::handle dictionary, nb::handle key) { return PyDict_GetItem(dictionary.ptr(), key.ptr()); }

nb::object tuple_of(List& items) {
  nb::object tuple = own(PyTuple_New(static_cast<Py_ssize_t>(items.size())));
  for (size_t i = 0; i < items.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, items[i].release().ptr());
  return tuple;
}

/// Calls `target.run` with the arguments of `call`, and these further keywords.
nb::object run_with(nb::handle target, Objects positional, const MethodCall& call, Objects names,
                    Objects values) {
  Arena arena;
  auto all = arena.list<PyObject*>(1 + positional.size() + call.names().size() + names.size());
  all.push_back(target.ptr());
  for (const Objects part : {positional, call.values(), values})
    all.insert(all.end(), part.begin(), part.end());
  List keywords = arena.list<nb::object>(call.names().size() + names.size());
  for (const Objects part : {call.names(), names})
    for (PyObject* name : part) keywords.push_back(nb::borrow(name));
  return own(
      PyObject_VectorcallMethod(TW_NAME("run"), all.data(), 1 + positional.size(), tuple_of(keywords).ptr()));
}

bool is_ours(nb::handle launcher) {
  return nb::isinstance<Launcher>(launcher) || nb::isinstance<Router>(launcher);
}

/// What a launch of `kernel` gives the user: the kernel that ran, which a router may have chosen.
nb::object as_launched(nb::object kernel) {
  const nb::object launcher = nb::getattr(kernel, TW_NAME("_run"), nb::none());
  return nb::isinstance<Router>(launcher) ? nb::inst_ptr<Router>(launcher)->take_latest(kernel) : kernel;
}

/// One call to JITFunction.run.
class QuickLaunch {
 public:
  explicit QuickLaunch(const MethodCall& call) : call_(call) {}

  nb::object run() {
    if (!is_selected()) return call_.pass_to(triton.stock_run);
    if (!is_ordinary()) return as_launched(call_.pass_to(triton.stock_run));
    const nb::handle known = find(seen_, key_);
    nb::object kernel = nb::borrow(known ? find(kernels_, known) : nb::handle());
    const nb::object launcher = kernel ? attribute(kernel, TW_NAME("_run")) : nb::none();
    if (!is_ours(launcher)) return as_launched(learn());

    const nb::object stream =
        own(PyObject_CallMethodOneArg(driver_.ptr(), TW_NAME("get_current_stream"), device_.ptr()));
    const Grid grid = evaluate_grid();
    const nb::object function = attribute(kernel, TW_NAME("function"));
    if (nb::isinstance<Launcher>(launcher)) {
      nb::inst_ptr<Launcher>(launcher)->launch(launcher, grid, stream, function, bound_);
      return kernel;
    }
    nb::inst_ptr<Router>(launcher)->launch(launcher, grid, stream, function, bound_);
    return nb::inst_ptr<Router>(launcher)->take_latest(kernel);
  }

 private:
  /// Makes the key, unless the launch needs Triton's own code.
  bool is_ordinary() {
    try {
      return has_no_hooks() && find_caches() && bind() && globals_are_unchanged() && (make_key(), true);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return false;  // Triton will meet the same error, and word it in its own way.
    }
  }

  bool has_no_hooks() {
    runtime_knobs_ = attribute(triton.knobs, TW_NAME("runtime"));
    return is_idle(attribute(runtime_knobs_, TW_NAME("launch_enter_hook"))) &&
           is_idle(attribute(runtime_knobs_, TW_NAME("launch_exit_hook"))) &&
           attribute(runtime_knobs_, TW_NAME("add_stages_inspection_hook")).is_none() &&
           nb::len(attribute(call_.self(), TW_NAME("pre_run_hooks"))) == 0;
  }

  /// What we remember hangs on Triton's binder, so it belongs to one device and backend, and goes with it.
  bool find_caches() {
    driver_ = attribute(triton.driver, TW_NAME("_active"));
    device_ = call_method(driver_, TW_NAME("get_current_device"));
    caches_ = nb::borrow(find(attribute(call_.self(), TW_NAME("device_caches")), device_));
    if (!caches_ || !PyTuple_Check(caches_.ptr())) return false;
    kernels_ = items_of(caches_).front();
    const nb::handle binder = items_of(caches_).back();
    nb::object memory = nb::getattr(binder, TW_NAME("_tw_memory"), nb::handle());
    if (!memory) nb::setattr(binder, TW_NAME("_tw_memory"), memory = triton.describe(call_.self()));
    if (memory.is_none()) return false;
    const Objects fields = items_of(memory);
    seen_ = fields[0];
    positions_ = fields[1];
    defaults_ = fields[2];
    is_constant_ = items_of(fields[3]);
    return true;
  }

  bool bind() {
    const Objects positional = call_.positional(), names = call_.names(), values = call_.values();
    if (positional.size() > is_constant_.size()) return false;
    bound_.assign(positional.begin(), positional.end());
    bound_.resize(is_constant_.size());
    nb::handle warmup;
    for (size_t i = 0; i < names.size(); ++i) {
      if (const nb::handle position = find(positions_, names[i])) {
        if (std::exchange(bound_[PyLong_AsSize_t(position.ptr())], values[i]) != nullptr) return false;
      } else if (names[i] == TW_NAME("grid")) {
        if (std::exchange(grid_, values[i])) return false;
      } else if (names[i] == TW_NAME("warmup")) {
        if (std::exchange(warmup, values[i])) return false;
      } else {
        // Triton compares options as text, which tells 1 from True, and sees a change inside a dictionary.
        const bool plain = PyLong_CheckExact(values[i]) || PyUnicode_CheckExact(values[i]);
        classes_.push_back(nb::borrow(names[i]));
        classes_.push_back(plain ? nb::borrow(values[i]) : nb::make_tuple(nb::repr(values[i])));
      }
    }
    for (size_t i = 0; i < bound_.size(); ++i)
      if (bound_[i] == nullptr) bound_[i] = find(defaults_, nb::int_(i)).ptr();
    return std::ranges::count(bound_, nullptr) == 0 && warmup.is(Py_False) && grid_ && !grid_.is_none();
  }

  bool globals_are_unchanged() const {
    const nb::object used = attribute(call_.self(), TW_NAME("used_global_vals"));
    for (const auto [name_and_id, value_and_scope] : nb::borrow<nb::dict>(used)) {
      const nb::handle now = find(items_of(value_and_scope)[1], items_of(name_and_id)[0]);
      if (!now || now.not_equal(nb::handle(items_of(value_and_scope)[0]))) return false;
    }
    return true;
  }

  void make_key() {
    classes_.push_back(attribute(call_.self(), TW_NAME("debug")));
    classes_.push_back(attribute(runtime_knobs_, TW_NAME("debug")));
    const nb::object compilation_knobs = attribute(triton.knobs, TW_NAME("compilation"));
    for (PyObject* name : items_of(triton.key_knobs)) classes_.push_back(attribute(compilation_knobs, name));
    auto codes = arena_.list<char>(bound_.size());
    for (size_t i = 0; i < bound_.size(); ++i) {
      if (is_constant_[i] == Py_True)
        classes_.push_back(nb::borrow(bound_[i]));
      else
        codes.push_back(classify(bound_[i]));
    }
    classes_.push_back(nb::bytes(codes.data(), codes.size()));
    key_ = tuple_of(classes_);
  }

  /// Adds to `classes_` whatever the letter that it gives cannot say.
  char classify(PyObject* argument) {
    if (PyLong_CheckExact(argument)) {
      int overflow = 0;
      const long long value = PyLong_AsLongLongAndOverflow(argument, &overflow);
      const bool wide = value < INT32_MIN || value > INT32_MAX;
      if (overflow == 0) return value == 1 ? '1' : value % 16 == 0 ? (wide ? 'L' : 'I') : (wide ? 'l' : 'i');
    }
    if (PyFloat_CheckExact(argument)) return 'f';
    if (PyBool_Check(argument)) return 'b';
    if (argument == Py_None) return 'n';
    if (PyObject_TypeCheck(argument, reinterpret_cast<PyTypeObject*>(triton.tensor_type.ptr()))) {
      classes_.push_back(attribute(argument, TW_NAME("dtype")));
      return nb::cast<uint64_t>(call_method(argument, TW_NAME("data_ptr"))) % 16 == 0 ? 'T' : 't';
    }
    classes_.push_back(triton.specialize(nb::handle(argument), false, true, true));
    return '?';
  }

  nb::object learn() const {
    nb::object kernel = call_.pass_to(triton.stock_run);
    if (!is_ours(nb::getattr(kernel, TW_NAME("_run"), nb::none()))) return kernel;
    // Triton also keys by what it does not specialize on, so that many of our classes may share a kernel.
    constexpr size_t kMostRemembered = 4096;
    if (nb::len(seen_) >= kMostRemembered) PyDict_Clear(seen_.ptr());
    for (const auto [their_key, cached] : nb::borrow<nb::dict>(kernels_))
      if (cached.is(kernel) && PyDict_SetItem(seen_.ptr(), key_.ptr(), their_key.ptr()) != 0) PyErr_Clear();
    return kernel;
  }

  Grid evaluate_grid() {
    nb::object sizes = nb::borrow(grid_);
    if (PyCallable_Check(grid_.ptr()) != 0) {
      named_ = own(PyDict_Copy(positions_.ptr()));
      size_t i = 0;
      for (const auto [name, position] : nb::borrow<nb::dict>(positions_))
        PyDict_SetItem(named_.ptr(), name.ptr(), bound_[i++]);
      sizes = own(PyObject_CallOneArg(grid_.ptr(), named_.ptr()));
      // Triton launches with whatever the function has left in the dictionary.
      bound_.clear();
      for (const auto [name, value] : nb::borrow<nb::dict>(named_)) bound_.push_back(value.ptr());
    }
    Grid grid{1, 1, 1};
    for (size_t axis = 0; axis < std::clamp<size_t>(nb::len(sizes), 1, grid.size()); ++axis)
      grid[axis] = grid_size(nb::object(sizes[axis]));
    return grid;
  }

  const MethodCall& call_;
  Arena arena_;
  nb::object runtime_knobs_, driver_, device_, caches_, key_, named_;
  nb::handle kernels_, seen_, positions_, defaults_, grid_;
  Objects is_constant_;
  std::pmr::vector<PyObject*> bound_ = arena_.list<PyObject*>(64);
  List classes_ = arena_.list<nb::object>(64);
};

nb::object run(const MethodCall& call) { return QuickLaunch(call).run(); }

/// The key under which an autotuner keeps its winner: the arguments that it names, then every tensor's type.
nb::object tuning_key(const MethodCall& call) {
  const nb::list parameters(attribute(call.self(), TW_NAME("arg_names")));
  Arena arena;
  auto given = arena.list<std::pair<nb::handle, nb::handle>>(parameters.size());
  for (size_t i = 0; i < std::min(parameters.size(), call.positional().size()); ++i)
    given.emplace_back(items_of(parameters)[i], call.positional()[i]);
  for (size_t i = 0; i < call.names().size(); ++i) {
    if (PySequence_Contains(parameters.ptr(), call.names()[i]) == 1)
      given.emplace_back(call.names()[i], call.values()[i]);
    else if (nb::handle(call.names()[i]).equal(nb::handle(TW_NAME("tw_backend"))))
      return nb::none();  // _plugin/autotuners.py has yet to make it part of the key.
  }

  List key = arena.list<nb::object>(parameters.size());
  for (const nb::handle wanted : attribute(call.self(), TW_NAME("keys"))) {
    const auto found =
        std::ranges::find_if(given, [&](const auto& pair) { return pair.first.equal(wanted); });
    if (found != given.end()) key.push_back(nb::borrow(found->second));
  }
  for (const auto& [name, value] : given) {
    if (PyLong_CheckExact(value.ptr()) || PyFloat_CheckExact(value.ptr())) continue;
    if (const nb::object type = nb::getattr(value, TW_NAME("dtype"), nb::handle()))
      key.push_back(nb::str(type));
  }
  return tuple_of(key);
}

/// Autotuner.run, once there is a winner.
nb::object tuned_run(const MethodCall& call) {
  if (!is_selected()) return call.pass_to(triton.stock_tuned_run);
  const nb::object configs = attribute(call.self(), TW_NAME("configs"));
  const nb::object config = nb::len(configs) > 1
                                ? nb::borrow(find(attribute(call.self(), TW_NAME("cache")), tuning_key(call)))
                                : nb::object(configs[0]);
  if (!config || !attribute(config, TW_NAME("pre_hook")).is_none())
    return call.pass_to(triton.stock_tuned_run);

  const auto options = nb::cast<nb::dict>(call_method(config, TW_NAME("all_kwargs")));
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

/// What `kernel[grid]` gives, with the kernel and the grid bound as its first arguments.
nb::object run_on_grid(const MethodCall& call) {
  const std::array names{TW_NAME("grid"), TW_NAME("warmup")}, values{call.all[1], Py_False};
  return run_with(call.self(), call.positional().subspan(1), call, names, values);
}

nb::object index(const MethodCall& call) {
  if (!is_selected() || call.count != 2) return call.pass_to(triton.stock_index);
  const nb::object bound = own(PyMethod_New(triton.run_on_grid.ptr(), call.all[0]));
  return own(PyMethod_New(bound.ptr(), call.all[1]));
}

template <nb::object (*Method)(const MethodCall&)>
PyObject* entry(PyObject* /*module*/, PyObject* const* all, Py_ssize_t count, PyObject* keywords) {
  try {
    if (count < 1) throw nb::type_error("a method was called without its object");
    return Method({all, static_cast<size_t>(count), keywords}).release().ptr();
  } catch (...) {
    raise_in_python(std::current_exception());
    return nullptr;
  }
}

/// Not through nanobind, which would copy the arguments into a tuple and a dictionary.
template <nb::object (*Method)(const MethodCall&)>
nb::object function(const char* name) {
  static PyMethodDef definition{name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(entry<Method>)),
                                METH_FASTCALL | METH_KEYWORDS, nullptr};
  return own(PyCFunction_New(&definition, nullptr));
}

nb::tuple quick_methods(const nb::kwargs& given) {
  const auto keep = [&](const char* name) { return nb::object(given[name]).release(); };
  triton = {keep("selection"),
            keep("knobs"),
            keep("driver"),
            keep("tensor_type"),
            keep("specialize"),
            keep("describe"),
            keep("key_knobs"),
            keep("run"),
            keep("tuned_run"),
            keep("index"),
            function<run_on_grid>("launch").release()};
  const auto method = [](const nb::object& made) { return own(PyInstanceMethod_New(made.ptr())); };
  return nb::make_tuple(method(function<run>("run")), method(function<tuned_run>("run")),
                        method(function<index>("__getitem__")));
}

}  // namespace

void bind_quick_launch(nb::module_& module) { module.def("quick_methods", quick_methods); }

}  // namespace tilewright::python
