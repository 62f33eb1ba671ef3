// exported_kernel.h: the launcher behind `tilewright compile --emit c`. The files of this folder are pasted
// into that output, so they include nothing but each other, the standard library and cuda.h.
#pragma once

#include <bit>
#include <map>
#include <mutex>

#include "launch/select_variant.h"
#include "launch/status.h"

namespace tilewright {

struct ExportedVariant {
  std::string key;
  const void* cubin = nullptr;
  LaunchPlan plan;
};

/// All that an eager search can reach, for arguments that are multiples of `divisors`.
struct Specialization {
  std::vector<int64_t> divisors;
  std::vector<ExportedVariant> variants;
};

/// Its methods throw nothing, and any thread may call them.
class ExportedKernel {
 public:
  /// A launch takes the first of `specializations` that fits it. The last fits all.
  ExportedKernel(int sm, std::vector<Specialization> specializations);

  /// Loads every variant into the current context, or into GPU 0's primary one if there is none.
  tilewright_status load();
  /// `storages` has one entry for each pointer. If it is null, the driver's allocations stand in.
  tilewright_status launch(CUstream stream, const Grid& grid, std::span<const uint64_t> arguments,
                           const tilewright_storage* storages);
  /// Words for this thread's last error.
  static const char* last_error();

 private:
  using Functions = std::map<const ExportedVariant*, GpuFunction>;

  const Functions& in_this_context(const Driver& driver);
  Launch checked(const Driver& driver, const Grid& grid, std::span<const uint64_t> arguments,
                 const tilewright_storage* storages) const;
  const Specialization& specialization_for(const Launch& launch) const;

  int sm_;
  std::vector<Specialization> specializations_;
  std::mutex mutex_;
  std::map<uint64_t, Functions> contexts_;
};

/// An argument as Launch holds it.
template <class T>
uint64_t bits_of_argument(T value) {
  if constexpr (std::is_floating_point_v<T>)
    return std::bit_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(value);
  else
    return static_cast<uint64_t>(value);
}

}  // namespace tilewright
