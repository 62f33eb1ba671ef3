// batch_loads.h: a loop loads for several iterations at once, into registers.
//
//   for i { use (load p(i)) }     becomes     for each batch { x0 = load p(i); x1 = load p(i + 1)
//                                                              use x0; if i + 1 runs { use x1 } }
//
// Each load is masked off unless its iteration runs. The iterations keep their order, and so their bits.
// One batch ahead, the loop carries the loaded tiles, and computes a batch while the next is in flight.
#pragma once

#include <unordered_set>

#include "ir/ir.h"

namespace tilewright {

/// What a `for` can compute before the iteration that needs it. A snapshot.
class EarlyWork {
 public:
  /// Only the loads for which `may_move` holds are early.
  EarlyWork(const Op& loop, const std::function<bool(const Op&)>& may_move);

  /// In program order: those that differ between iterations, and those that do not.
  std::vector<Op*> loads;
  std::vector<Op*> fixed_loads;
  /// The body's arguments that follow from the bounds alone, the index first.
  Values counters;
  /// How many loads, one after another, each early value waits for.
  std::unordered_map<const Value*, int> waits;
  /// The early values that differ between iterations.
  std::unordered_set<const Value*> varying;
};

struct Batching {
  int64_t iterations = 1;
  bool ahead = false;
};

/// Replaces `loop`, which runs `trips` times if that is known.
void batch_loads(Op& loop, const EarlyWork& early, Batching batching, std::optional<int64_t> trips);

}  // namespace tilewright
