// rates.h: how fast an SM works, and how long it waits. All times are in its cycles.
//
// They are Hopper's. Most are fitted together to timings of kernels (docs/scheduling.md), so none is a
// measurement by itself.
#pragma once

namespace tilewright {

struct Rates {
  // ---- What the whole SM does in a cycle ----
  double instructions = 4;    ///< Of warps, one in each of its four schedulers.
  double special_lanes = 16;  ///< Exponentials, reciprocals and the like.
  double bank_rows = 1;       ///< Of 128 bytes, in shared memory or L1.
  double memory_bytes = 44;   ///< From L2, while all SMs ask.
  double wgmma_share = 0.9;   ///< Of the tensor cores' peak.
  double mma_share = 0.55;

  // ---- Of one warp by itself ----
  double cycles_per_instruction = 3.2;
  double load_latency = 370;    ///< To registers.
  double scalar_latency = 350;  ///< Likewise, but mostly from L1 or L2.
  double copy_latency = 790;    ///< To a ring, by cp.async.
  double tma_latency = 1680;
  double wgmma_latency = 47;  ///< Beyond its time on the tensor cores.
  double mma_latency = 49;
  double shared_latency = 32;  ///< Also that of a shuffle.
  double barrier = 47;
  double slot_wait = 98;          ///< For a slot that is full already.
  double copied_slot_wait = 134;  ///< Likewise, with the fence that cp.async needs.
  double store_piece = 150;       ///< To stage a piece of a tile for TMA.
  double store_drain = 1500;      ///< Until TMA has written global memory.

  // ---- Of a block ----
  double start = 635;
  double start_with_roles = 1290;
  double next_program = 200;

  // ---- What the IR does not show ----
  double address_instructions = 6.7;  ///< For each access of a thread to global memory.
  double spilling = 1.1;     ///< What a block loses if it wants twice the registers that it can have.
  double imbalance = 0.055;  ///< What a persistent grid loses if its programs' lengths are loaded.
  /// The power in `beside` of price.cpp. The higher, the better they hide each other's waits.
  double overlap_of_groups = 1.53;
  double overlap_of_roles = 2.8;
  double overlap_of_blocks = 1.79;
  double index_registers = 30;
  double address_registers = 1.1;
};

}  // namespace tilewright
