// tensor_descriptors.h: what the two kinds of descriptor of a tcgen05.mma say.
#pragma once

#include <cstdint>

#include "sim/kernel/hardware.h"
#include "sim/kernel/tensor_hardware.h"

namespace tilewright::sim {

enum class Sum : uint8_t { F16, F32, I32 };

struct ProductForm {
  struct Side {
    tw::sim::Element type;
    bool transposed;
    int scale_byte;  ///< Where in a cell the scales for this instruction begin.

    bool operator==(const Side&) const = default;
  };

  int m;  ///< Of the pair, if there is one.
  int n;
  Sum sum;
  Side a;
  Side b;
  bool scales_are_powers;  ///< ue8m0. Otherwise they are ue4m3.

  bool operator==(const ProductForm&) const = default;
};

/// Reads an instruction descriptor. One that is illegal, or has no model here, is a misuse.
ProductForm form_of(tw::sim::TensorKind kind, uint32_t descriptor, int blocks);

/// Gives wgmma's descriptor of the same tile in shared memory.
uint64_t as_wgmma_descriptor(uint64_t descriptor);

}  // namespace tilewright::sim
