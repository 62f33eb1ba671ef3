// quick_launch.cpp: `kernel[grid](...)` without Triton's Python, for a launch like one that went before.
//
// Triton finds a compiled kernel by a key that it derives from the arguments. We sort arguments into classes
// at least as fine as Triton's, and remember which of its keys each combination led to. The kernel itself
// always comes from Triton's cache. Whatever is new or unusual, errors included, is left to Triton's own
// methods, which we call before anything has happened that the user could see.
#include "bindings/quick_launch.h"

#include <algorithm>
#include <utility>

#include "bindings/launcher.h"
#include "bindings/router.h"

namespace tilewright::python {

nb::object tuple_of(List& items) {
  nb::object tuple = own(PyTuple_New(static_cast<Py_ssize_t>(items.size())));
  for (size_t i = 0; i < items.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, items[i].release().ptr());
  return tuple;
}

nb::object cache_of(nb::handle owner, PyObject* name, nb::handle in_blocks) {
  const nb::handle own_name = find(in_blocks, attribute(triton.selection, TW_NAME("block")));
  const nb::object cache = own_name ? nb::getattr(owner, own_name, nb::handle()) : nb::object();
  return cache ? cache : attribute(owner, name);
}

namespace {

bool is_ours(nb::handle launcher) {
  return nb::isinstance<Launcher>(launcher) || nb::isinstance<Router>(launcher);
}

/// What a launch of `kernel` gives the user: the kernel that ran, which a router may have chosen.
nb::object as_launched(const nb::object& kernel) {
  const nb::object launcher = nb::getattr(kernel, TW_NAME("_run"), nb::none());
  return nb::isinstance<Router>(launcher) ? nb::inst_ptr<Router>(launcher)->take_latest(kernel) : kernel;
}

/// Whether `kernel.run` is ours: a subclass or the object may have its own.
bool runs_quickly(nb::handle kernel) {
  const nb::object method = attribute(kernel, TW_NAME("run"));
  return PyMethod_Check(method.ptr()) &&
         triton.quick_run.is(nb::handle(PyMethod_GET_FUNCTION(method.ptr()))) &&
         kernel.is(nb::handle(PyMethod_GET_SELF(method.ptr())));
}

/// One call to JITFunction.run. Its arguments may come in several parts, which saves joining them.
class QuickLaunch {
 public:
  QuickLaunch(nb::handle kernel, Objects positional) : self_(kernel), positional_(positional) {}

  void add_keywords(Objects names, Objects values) { keywords_.push_back({names, values}); }

  /// Null if the launch is for Triton's own method.
  nb::object try_to_run() {
    if (!is_ordinary()) return {};
    const nb::handle known = find(seen_, key_);
    nb::object kernel = nb::borrow(known ? find(kernels_, known) : nb::handle());
    const nb::object launcher = kernel ? attribute(kernel, TW_NAME("_run")) : nb::none();
    if (!is_ours(launcher)) return {};

    const nb::object stream =
        own(PyObject_CallMethodOneArg(driver_.ptr(), TW_NAME("get_current_stream"), device_.ptr()));
    const Grid grid = evaluate_grid();
    const nb::object function = attribute(kernel, TW_NAME("function"));
    if (nb::isinstance<Launcher>(launcher)) {
      nb::inst_ptr<Launcher>(launcher)->launch(launcher, grid, stream, function, bound_, addresses_);
      return kernel;
    }
    nb::inst_ptr<Router>(launcher)->launch(launcher, grid, stream, function, bound_);
    return nb::inst_ptr<Router>(launcher)->take_latest(kernel);
  }

  /// `kernel` is what Triton's method gave for this launch.
  void learn(nb::handle kernel) const {
    if (!key_ || !is_ours(nb::getattr(kernel, TW_NAME("_run"), nb::none()))) return;
    // Triton also keys by what it does not specialize on, so that many of our classes may share a kernel.
    constexpr size_t kMostRemembered = 4096;
    if (nb::len(seen_) >= kMostRemembered) PyDict_Clear(seen_.ptr());
    for (const auto [their_key, cached] : nb::borrow<nb::dict>(kernels_))
      if (cached.is(kernel) && PyDict_SetItem(seen_.ptr(), key_.ptr(), their_key.ptr()) != 0) PyErr_Clear();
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
           nb::len(attribute(self_, TW_NAME("pre_run_hooks"))) == 0;
  }

  /// What we remember hangs on Triton's binder, so it belongs to one device and backend, and goes with it.
  bool find_caches() {
    driver_ = attribute(triton.driver, TW_NAME("_active"));
    const nb::object ask = attribute(driver_, TW_NAME("get_current_device"));
    const nb::handle quicker = find(triton.shortcuts, ask);
    device_ = own(PyObject_CallNoArgs((quicker ? quicker : nb::handle(ask)).ptr()));
    caches_ = nb::borrow(find(cache_of(self_, TW_NAME("device_caches"), triton.kernel_caches), device_));
    if (!caches_ || !PyTuple_Check(caches_.ptr())) return false;
    kernels_ = items_of(caches_).front();
    const nb::handle binder = items_of(caches_).back();
    nb::object memory = nb::getattr(binder, TW_NAME("_tw_memory"), nb::handle());
    if (!memory) nb::setattr(binder, TW_NAME("_tw_memory"), memory = triton.describe(self_));
    if (memory.is_none()) return false;
    const Objects fields = items_of(memory);
    seen_ = fields[0];
    positions_ = fields[1];
    defaults_ = fields[2];
    is_constant_ = items_of(fields[3]);
    return true;
  }

  bool bind() {
    if (positional_.size() > is_constant_.size()) return false;
    bound_.assign(positional_.begin(), positional_.end());
    bound_.resize(is_constant_.size());
    for (const auto& [names, values] : keywords_)
      for (size_t i = 0; i < names.size(); ++i)
        if (!bind_keyword(names[i], values[i])) return false;
    for (size_t i = 0; i < bound_.size(); ++i)
      if (bound_[i] == nullptr) bound_[i] = find(defaults_, nb::int_(i)).ptr();
    return std::ranges::count(bound_, nullptr) == 0 && warmup_.is(Py_False) && grid_ && !grid_.is_none();
  }

  /// False if it was given twice.
  bool bind_keyword(PyObject* name, PyObject* value) {
    if (name == TW_NAME("grid")) return !std::exchange(grid_, value);
    if (name == TW_NAME("warmup")) return !std::exchange(warmup_, value);
    if (const nb::handle position = find(positions_, name))
      return std::exchange(bound_[PyLong_AsSize_t(position.ptr())], value) == nullptr;
    classes_.push_back(nb::borrow(name));
    // Triton compares options as text, which tells 1 from True, and sees a change inside a dictionary.
    const bool plain = PyLong_CheckExact(value) || PyUnicode_CheckExact(value);
    classes_.push_back(plain ? nb::borrow(value) : nb::make_tuple(nb::repr(value)));
    return true;
  }

  bool globals_are_unchanged() const {
    const nb::object used = attribute(self_, TW_NAME("used_global_vals"));
    for (const auto [name_and_id, value_and_scope] : nb::borrow<nb::dict>(used)) {
      const nb::handle now = find(items_of(value_and_scope)[1], items_of(name_and_id)[0]);
      if (!now || now.not_equal(nb::handle(items_of(value_and_scope)[0]))) return false;
    }
    return true;
  }

  void make_key() {
    classes_.push_back(attribute(self_, TW_NAME("debug")));
    classes_.push_back(attribute(runtime_knobs_, TW_NAME("debug")));
    const nb::object compilation_knobs = attribute(triton.knobs, TW_NAME("compilation"));
    for (PyObject* name : items_of(triton.key_knobs)) classes_.push_back(attribute(compilation_knobs, name));
    addresses_.resize(bound_.size());
    auto codes = arena_.list<char>(bound_.size());
    for (size_t i = 0; i < bound_.size(); ++i) {
      if (is_constant_[i] == Py_True)
        classes_.push_back(nb::borrow(bound_[i]));
      else
        codes.push_back(classify(bound_[i], addresses_[i]));
    }
    classes_.push_back(nb::bytes(codes.data(), codes.size()));
    key_ = tuple_of(classes_);
  }

  /// Adds to `classes_` whatever the letter that it gives cannot say.
  char classify(PyObject* argument, uint64_t& address) {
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
      address = address_of(argument);
      return address % 16 == 0 ? 'T' : 't';
    }
    classes_.push_back(triton.specialize(nb::handle(argument), false, true, true));
    return '?';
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
      addresses_.clear();  // It may also have resized a tensor.
      for (const auto [name, value] : nb::borrow<nb::dict>(named_)) bound_.push_back(value.ptr());
    }
    Grid grid{1, 1, 1};
    for (size_t axis = 0; axis < std::clamp<size_t>(nb::len(sizes), 1, grid.size()); ++axis)
      grid[axis] = grid_size(nb::object(sizes[axis]));
    return grid;
  }

  nb::handle self_;
  Objects positional_;
  Arena arena_;
  std::pmr::vector<std::pair<Objects, Objects>> keywords_ = arena_.list<std::pair<Objects, Objects>>(2);
  nb::object runtime_knobs_, driver_, device_, caches_, key_, named_;
  nb::handle kernels_, seen_, positions_, defaults_, grid_, warmup_;
  Objects is_constant_;
  std::pmr::vector<PyObject*> bound_ = arena_.list<PyObject*>(64);
  std::pmr::vector<uint64_t> addresses_ = arena_.list<uint64_t>(64);
  List classes_ = arena_.list<nb::object>(64);
};

nb::object run(const MethodCall& call) {
  if (!is_selected()) return call.pass_to(triton.stock_run);
  QuickLaunch launch(call.self(), call.positional());
  launch.add_keywords(call.names(), call.values());
  if (nb::object kernel = launch.try_to_run()) return kernel;
  nb::object kernel = call.pass_to(triton.stock_run);
  launch.learn(kernel);
  // A warm-up may give a kernel that is still being compiled, and any of its attributes would wait for that.
  for (size_t i = 0; i < call.names().size(); ++i)
    if (call.names()[i] == TW_NAME("warmup") && call.values()[i] == Py_True) return kernel;
  return as_launched(kernel);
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
            keep("shortcuts"),
            keep("kernel_caches"),
            keep("tuner_caches"),
            keep("config_type"),
            keep("config_fields"),
            keep("run"),
            keep("tuned_run"),
            keep("index"),
            function<run>("run").release(),
            function<run_on_grid>("launch").release()};
  const auto method = [](const nb::object& made) { return own(PyInstanceMethod_New(made.ptr())); };
  return nb::make_tuple(method(nb::borrow(triton.quick_run)), method(function<tuned_run>("run")),
                        method(function<index>("__getitem__")));
}

ternaryfunc stock_constexpr_call = nullptr;

/// Given plain numbers, a constexpr function only calls the function that it wraps.
PyObject* call_constexpr_function(PyObject* self, PyObject* arguments, PyObject* keywords) {
  try {
    const auto is_number = [](PyObject* each) { return PyLong_CheckExact(each) || PyFloat_CheckExact(each); };
    if (keywords != nullptr || !is_selected() || !std::ranges::all_of(items_of(arguments), is_number))
      return stock_constexpr_call(self, arguments, keywords);
    return PyObject_Call(attribute(self, TW_NAME("fn")).ptr(), arguments, nullptr);
  } catch (...) {
    raise_in_python(std::current_exception());
    return nullptr;
  }
}

/// Only the type's slot changes. Its `__call__` stays Python, which torch.compile reads, and which takes the
/// slot back if anyone replaces it.
void quicken_constexpr_functions(const nb::type_object& type) {
  ternaryfunc& slot = reinterpret_cast<PyTypeObject*>(type.ptr())->tp_call;
  if (slot != call_constexpr_function) stock_constexpr_call = std::exchange(slot, call_constexpr_function);
}

}  // namespace

nb::object run_with(nb::handle target, Objects positional, const MethodCall& call, Objects names,
                    Objects values) {
  if (runs_quickly(target) && is_selected()) {
    QuickLaunch launch(target, positional);
    launch.add_keywords(call.names(), call.values());
    launch.add_keywords(names, values);
    if (nb::object kernel = launch.try_to_run()) return kernel;
  }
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

void bind_quick_launch(nb::module_& module) {
  module.def("quick_methods", quick_methods);
  module.def("quicken_constexpr_functions", quicken_constexpr_functions);
}

}  // namespace tilewright::python
