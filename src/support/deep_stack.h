// deep_stack.h: room for recursion that is as deep as a kernel is long.
//
// Analyses follow a value back through its operands by recursion, and an unrolled loop makes chains of many
// thousands.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <exception>
#include <functional>
#include <new>

namespace tilewright {

/// Runs `work` in this thread, on a stack that has room for so many levels. Only the pages used take memory.
inline void with_stack_for(size_t levels, const std::function<void()>& work) {
  constexpr size_t kBytesOfALevel = 4096;
  // Linux gives a thread 8 MiB.
  constexpr size_t kOrdinaryBytes = 4 << 20;
  const size_t bytes = levels * kBytesOfALevel;
  if (bytes <= kOrdinaryBytes) return work();

  // makecontext hands its function no pointer.
  static thread_local std::function<void()>* starting = nullptr;
  std::exception_ptr failure;
  std::function<void()> caught = [&] {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  // Without MAP_GROWSDOWN, the unused pages too would count against a limit on the process's data.
  void* stack = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_GROWSDOWN | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) throw std::bad_alloc();
  mprotect(stack, kBytesOfALevel, PROT_NONE);
  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack, .ss_size = bytes};
  callee.uc_link = &caller;
  makecontext(
      &callee, [] { (*starting)(); }, 0);
  starting = &caught;
  swapcontext(&caller, &callee);
  starting = nullptr;
  munmap(stack, bytes);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tilewright
