// global_memory.h: which host addresses a kernel may touch.
#pragma once

#include <cstdint>
#include <vector>

#include "launch/launch_plan.h"
#include "support/launch.h"

namespace tilewright::sim {

class GlobalMemory {
 public:
  /// Allows the storages of the arguments. If the kernel loads pointers, or a storage is unknown, it allows
  /// whatever the process has mapped, so that a stray access is still a fault and no crash.
  GlobalMemory(const LaunchPlan& plan, const Launch& launch);

  void allow(Storage storage) { ranges_.push_back({storage, -1, true}); }

  void check(uint64_t address, uint64_t bytes, uint64_t alignment, bool writes) const;
  /// For a thread's own access, which is aligned to its size.
  void check(const void* address, int bytes, bool writes) const {
    check(reinterpret_cast<uint64_t>(address), bytes, bytes, writes);
  }

 private:
  struct Range {
    Storage storage;
    int argument;  ///< -1 for a mapping, or a module's variables.
    bool writable;
  };

  void add_mappings();
  [[noreturn]] void report_stray(uint64_t address, uint64_t bytes) const;

  std::vector<Range> ranges_;
};

}  // namespace tilewright::sim
