// shared_moves.h: writes the loops that carry out a SharedAccess.
#pragma once

#include "cuda/emitter.h"
#include "layout/shared_access.h"

namespace tilewright {

/// Spells the element that a thread holds in the register with the given index.
using RegisterSpelling = std::function<std::string(const std::string&)>;

RegisterSpelling registers_of(const std::string& array);

/// A tile of `type`'s elements at the address `base`. With a `window`, only that many bytes are there: those
/// whose offsets, divided by it, give the variable `pass`.
struct SharedPlace {
  Type type;
  std::string base;
  uint32_t window = 0;
};

/// Of the threads that hold copies in `layout`, only one writes.
void write_shared(Emitter& e, const SharedPlace& place, const SharedAccess& access,
                  const LinearLayout& layout, const RegisterSpelling& source);
/// Fills the registers that `access.order` covers. The `i`th of them is at `position` among
/// `access.positions`.
void read_shared(Emitter& e, const SharedPlace& place, const SharedAccess& access,
                 const RegisterSpelling& target, const std::string& position = "i");

/// Waits until no thread reads the part of the scratch area that `op` writes, and gives that part's offset.
int claim_scratch(Emitter& e, const Op& op);

}  // namespace tilewright
