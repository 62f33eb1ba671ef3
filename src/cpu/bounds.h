// bounds.h: decides whether a running kernel may touch an address.
#pragma once

#include "cpu/step.h"

namespace tilewright::cpu {

/// Where a pointer or a view may have come from.
struct Provenance {
  std::vector<const Value*> parameters;
  bool from_integer = false;
};

class Provenances {
 public:
  explicit Provenances(const Kernel& kernel);
  Provenance of(const Value& pointer) const;

 private:
  const Value* leader(const Value* value) const;
  void unite(const Value* a, const Value* b);
  void visit(const Op& op);

  std::unordered_map<const Value*, const Value*> links_;  ///< Values that flow into each other form a tree.
  std::vector<const Value*> sources_;                     ///< Parameters, and pointers made of integers.
};

/// Of the parameters that the address may come from, the one that points nearest to it. Null if there is
/// none.
const Value* nearest_parameter(const Provenance& provenance, const Launch& launch, uint64_t address);

/// As "offset 12 from 'out'", in elements.
std::string describe_element(const Provenance& provenance, const Launch& launch, uint64_t address);

/// Checks the addresses of one access. They may lie in the storage of any argument. If the pointer may have
/// been an integer, or its argument's storage is unknown, they may lie in any memory that the process has
/// mapped.
class Bounds {
 public:
  Bounds(const Worker& worker, const Op& op, const Provenance& provenance, int bytes)
      : worker_(worker), op_(op), provenance_(provenance), bytes_(bytes) {}

  /// Gives the element at `address`, or throws a KernelFault.
  std::byte* check(uint64_t address) {
    if (address - first_ >= count_) {
      const Storage storage = find(worker_, op_, provenance_, address, bytes_);
      first_ = storage.begin;
      count_ = storage.end - storage.begin - bytes_ + 1;
    }
    return reinterpret_cast<std::byte*>(address);
  }

 private:
  static Storage find(const Worker& worker, const Op& op, const Provenance& provenance, uint64_t address,
                      int bytes);

  const Worker& worker_;
  const Op& op_;
  const Provenance& provenance_;
  int bytes_;
  uint64_t first_ = 0;  ///< An element may start at `count_` addresses from this one on.
  uint64_t count_ = 0;
};

}  // namespace tilewright::cpu
