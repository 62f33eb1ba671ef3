// triton_call.h: Triton's calling convention for launchers.
#pragma once

#include "bindings/launcher.h"

namespace tilewright::python {

/// The grid's three sizes come first.
enum Slot : uint8_t { kStream = 3, kFunction, kMetadata, kHookArgument, kEnterHook, kExitHook, kArguments };

template <class AnyLauncher>
void call_as_triton_does(nb::pointer_and_handle<AnyLauncher> self, const nb::args& all) {
  const auto items = items_of(all);
  const Objects slots = items;
  if (slots.size() < kArguments) throw nb::type_error("too few arguments for a launcher");
  const auto call_hook = [&](nb::handle hook) {
    if (!is_idle(hook)) hook(nb::handle(slots[kHookArgument]));
  };
  const Grid grid{grid_size(slots[0]), grid_size(slots[1]), grid_size(slots[2])};
  call_hook(slots[kEnterHook]);
  self.p->launch(self.h, grid, slots[kStream], slots[kFunction], slots.subspan(kArguments));
  call_hook(slots[kExitHook]);
}

}  // namespace tilewright::python
