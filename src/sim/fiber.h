// fiber.h: a stack of its own for each simulated thread, and a cheap switch between stacks.
#pragma once

#include <cstddef>

// The hand-written switch saves no signal mask, which makes it many times faster than swapcontext.
#if defined(__x86_64__) && defined(__ELF__) && !defined(TILEWRIGHT_PORTABLE_FIBERS)
#define TILEWRIGHT_X86_FIBERS
#else
#include <ucontext.h>
#endif

namespace tilewright::sim {

class Fiber {
 public:
  /// A thread may hold whole tiles in arrays. Only the pages that it touches cost memory.
  static constexpr size_t kStackBytes = 4 << 20;

  Fiber();
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Makes the next `resume` call `body(argument)`, which must not throw. Whatever was on the stack is
  /// dropped without being destroyed.
  void start(void (*body)(void*), void* argument);
  /// Runs the fiber until it suspends or its body returns.
  void resume();
  /// From inside the fiber: goes back to the caller of `resume`.
  void suspend();

 private:
  static void run(Fiber* fiber);

  char* stack_;
  void (*body_)(void*) = nullptr;
  void* argument_ = nullptr;
#ifdef TILEWRIGHT_X86_FIBERS
  void* inside_ = nullptr;
  void* outside_ = nullptr;
#else
  ucontext_t inside_{};
  ucontext_t outside_{};
#endif
};

}  // namespace tilewright::sim
