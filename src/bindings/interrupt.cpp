#include "bindings/interrupt.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>

#include "bindings/calls.h"

namespace tilewright::python {
namespace {

using Task = std::packaged_task<void()>;

nb::handle stop_event() {
  static const nb::handle variable = new_context_variable("stop_event", Py_None);
  return variable;
}

/// False if the system has no thread to give.
bool start_detached(std::unique_ptr<Task>& task) {
  // Compilers recurse deeply, and under `ulimit -s unlimited` a thread would get only 2 MiB.
  constexpr size_t kStackBytes = size_t{32} << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  const auto run = [](void* given) -> void* {
    (*std::unique_ptr<Task>(static_cast<Task*>(given)))();
    return nullptr;
  };
  pthread_t thread{};
  Task* const given = task.release();
  if (pthread_create(&thread, &attributes, run, given) != 0) task.reset(given);
  pthread_attr_destroy(&attributes);
  return !task;
}

/// `exit` would destroy the static objects that abandoned work still uses, NVRTC's among them.
void exit_at_once_if_running(int status, void* work) {
  const std::unique_ptr<std::future<void>> done(static_cast<std::future<void>*>(work));
  if (done->wait_for(std::chrono::seconds(0)) == std::future_status::ready) return;
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace

void check_for_interrupt() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (const nb::object event = value_of(stop_event());
      !event.is_none() && call_method(event, TW_NAME("is_set")).is(Py_True)) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw nb::python_error();
  }
}

bool can_be_interrupted() {
  if (syscall(SYS_gettid) == getpid()) return true;
  const nb::gil_scoped_acquire locked;
  return !value_of(stop_event()).is_none();
}

void wait_interruptibly(std::function<void()> work) {
  auto task = std::make_unique<Task>(std::move(work));
  auto done = std::make_unique<std::future<void>>(task->get_future());
  if (!can_be_interrupted() || !start_detached(task)) (*task)();
  try {
    while (done->wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) check_for_interrupt();
  } catch (...) {
    on_exit(exit_at_once_if_running, done.release());
    throw;
  }
  done->get();
}

void bind_interrupt(nb::module_& module) {
  module.attr("stop_event") = stop_event();
  module.def("check_for_interrupt", check_for_interrupt);
}

}  // namespace tilewright::python
