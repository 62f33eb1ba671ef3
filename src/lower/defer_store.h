// defer_store.h: hides a tile's store under the next tile's dots.
//
//   for tile { for k { dot }         becomes   for tile { for k { dot; drain_store }
//              store_view }                               drain_store {all}; defer_store }
//                                              drain_store {all}
//
// The finished tile waits in registers, already narrowed, and leaves one piece for each step of k.
#pragma once

#include "schedule/schedule.h"

namespace tilewright {

void defer_store(Kernel& kernel, const Schedule& schedule);

}  // namespace tilewright
