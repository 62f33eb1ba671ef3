// observer.h: lets a check see the accesses to global memory that a launch makes.
#pragma once

#include <span>

#include "cpu/bounds.h"

namespace tilewright::cpu {

/// Consecutive elements of an access.
struct Run {
  uint64_t address = 0;
  uint64_t bytes = 0;
};

/// One for each thread of a launch. It may throw, which fails the program.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual bool watches(const Op& access) const = 0;
  /// Just before the access. Its addresses are within the arguments' storage.
  virtual void see(const Worker& worker, const Op& access, std::span<const Run> runs) = 0;
  virtual void end_program(const Worker& worker) = 0;
};

struct Observation {
  enum class Order : uint8_t { Any, Forward, Backward };

  std::function<std::unique_ptr<Observer>()> make_observer;
  Order order = Order::Any;  ///< The other two run one program at a time, so none may wait for another.
  bool prints = true;
};

}  // namespace tilewright::cpu
