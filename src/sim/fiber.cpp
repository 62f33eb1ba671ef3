#include "sim/fiber.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "support/error.h"

namespace tilewright::sim {

Fiber::Fiber() {
  void* stack =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED)
    throw UserError("the simulator has no room for its threads' stacks: simulate fewer SMs");
  stack_ = static_cast<char*>(stack);
  // Both are only precautions: a guard page, and no huge page for the few kilobytes that most threads use.
  mprotect(stack_, getpagesize(), PROT_NONE);
#ifdef MADV_NOHUGEPAGE
  madvise(stack_, kStackBytes, MADV_NOHUGEPAGE);
#endif
}

Fiber::~Fiber() { munmap(stack_, kStackBytes); }

void Fiber::run(Fiber* fiber) {
  fiber->body_(fiber->argument_);
  fiber->suspend();
}

#ifdef TILEWRIGHT_X86_FIBERS

// Saves the callee-saved registers on this stack and its top in `*from`, then does the reverse with `to`.
// `fiber` becomes the first argument of the function that a new stack returns into.
extern "C" void tilewright_switch_stack(void** from, void* to, Fiber* fiber);
asm(R"(
  .pushsection .text
  .globl tilewright_switch_stack
  .hidden tilewright_switch_stack
  .type tilewright_switch_stack, @function
tilewright_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  mov %rdx, %rdi
  ret
  .size tilewright_switch_stack, . - tilewright_switch_stack
  .popsection
)");

void Fiber::start(void (*body)(void*), void* argument) {
  body_ = body;
  argument_ = argument;
  // Stacks that all began at the same offset in a page would compete for the same cache sets.
  const size_t stagger = reinterpret_cast<uintptr_t>(stack_) / kStackBytes * 5 % 256 * 64;
  auto* top = reinterpret_cast<void**>(stack_ + kStackBytes - stagger);
  top[-1] = nullptr;  // Where `run` would return to. It also aligns the stack as a call would.
  top[-2] = reinterpret_cast<void*>(&run);
  constexpr int kSavedRegisters = 6;
  inside_ = top - 2 - kSavedRegisters;
}

void Fiber::resume() { tilewright_switch_stack(&outside_, inside_, this); }
void Fiber::suspend() { tilewright_switch_stack(&inside_, outside_, this); }

#else

namespace {
thread_local Fiber* resumed = nullptr;  // makecontext cannot pass a pointer.
}

void Fiber::start(void (*body)(void*), void* argument) {
  body_ = body;
  argument_ = argument;
  getcontext(&inside_);
  inside_.uc_stack.ss_sp = stack_;
  inside_.uc_stack.ss_size = kStackBytes;
  void (*const enter)() = [] { run(resumed); };
  makecontext(&inside_, enter, 0);
}

void Fiber::resume() {
  resumed = this;
  swapcontext(&outside_, &inside_);
}

void Fiber::suspend() { swapcontext(&inside_, &outside_); }

#endif

}  // namespace tilewright::sim
