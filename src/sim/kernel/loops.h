// loops.h: has each loop of the kernel's text tell the simulator of its trips.
//
// A loop that only computes calls no primitive, so nothing else could interrupt it. This is the last header.
#pragma once

#include "sim/kernel/numbers.h"

// clang-format off
#define for(...) for (__VA_ARGS__) if (::tw::sim::hardware->next_trip(); false) {} else
#define while(...) while (::tw::sim::hardware->next_trip(), (__VA_ARGS__))
// clang-format on
