// pipeline_dots.h: keeps one iteration's wgmma in flight while the next is issued.
//
//   for { get; acc = dot; release }   becomes   for { get; acc = dot {async}; dot_wait {pending = 1}
//                                                     if not first { release } }
//                                               acc = dot_wait acc {pending = 0}
//                                               if the loop ran { release }
#pragma once

#include "ir/ir.h"

namespace tilewright {

/// Applies to loops in which nothing but the dots themselves touches the accumulators.
void pipeline_dots(Kernel& kernel);

}  // namespace tilewright
