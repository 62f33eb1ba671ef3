// program_counters.h: which of a persistent kernel's counters a launch draws its programs from.
//
// The counters are an array in the kernel's own module, and a launch leaves its one at zero. So nothing is
// allocated or cleared, and all that matters is that launches which may overlap use different ones. Those on
// one stream cannot overlap, so a stream keeps one. A captured launch may be replayed on any stream, so it
// has its own for as long as its graph lives.
#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "launch/driver.h"

namespace tilewright {

class ProgramCounters {
 public:
  /// They last as long as the process, because a graph may outlive all that we know of its kernels.
  static ProgramCounters& of(CUfunction function);

  /// For a launch that is about to go to `stream`. Nothing if all are taken.
  std::optional<uint32_t> take(const Driver& driver, CUstream stream);

 private:
  std::optional<uint32_t> take_for_graph(const Driver& driver, CUstream stream);
  /// Needs the lock.
  std::optional<uint32_t> take_free();

  std::mutex mutex_;
  std::unordered_map<uint64_t, uint32_t> of_streams_;  ///< By id, which no later stream gets again.
  std::vector<uint32_t> returned_;
  uint32_t untouched_ = 0;  ///< This one, and all after it.
};

}  // namespace tilewright
