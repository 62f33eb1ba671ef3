// interrupt.h: lets Ctrl-C end the extension's long waits.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

namespace tilewright::python {

/// Throws if Python has a signal to handle, or the pool for which this thread works has been stopped.
void check_for_interrupt();

/// Whether that can ever throw in this thread. Others should not poll: a daemon thread that takes the GIL
/// while Python exits is killed in the middle of our code.
bool can_be_interrupted();

/// Runs `work` on a thread of its own. If the wait for it is interrupted it runs on to its end, unheeded, so
/// it must own all that it uses. The caller has released the GIL.
void wait_interruptibly(std::function<void()> work);

/// For compilers, which have no place to stop at. Gives what `work` does.
template <class Work>
auto interruptibly(Work work) {
  const auto result = std::make_shared<std::optional<decltype(work())>>();
  wait_interruptibly([result, work = std::move(work)] { result->emplace(work()); });
  return std::move(*result).value();
}

}  // namespace tilewright::python
