// allocate_shared.h: places everything in shared memory, and gives the rings what is left.
#pragma once

#include "assign/allocate_columns.h"
#include "assign/choose_layouts.h"
#include "layout/hardware_layouts.h"
#include "schedule/schedule.h"

namespace tilewright {

/// What the driver keeps of an SM's shared memory for each block.
constexpr int kReservedBytes = 1024;

/// A TMA store leaves in pieces of 16 rows and one panel, which each warp stages by itself.
constexpr int kPieceRows = 16;
constexpr int kPieceBytes = kPieceRows * 128;

constexpr int kCommitSlots = 4;
constexpr int kTensorMapBytes = 128;

struct Ring {
  int depth = 0;
  int slots = 0;  ///< The offset of the first slot.
  int slot_bytes = 0;
  std::vector<int> tiles;  ///< Offsets within a slot.
  int barriers = 0;        ///< The offset of `depth` full barriers, which as many empty ones follow.
  int lead = 0;            ///< For a local ring, which has no barriers: how many slots are on their way.
};

/// Byte offsets from the start of the block's shared memory.
struct SharedMemory {
  std::unordered_map<const Value*, Ring> rings;   ///< By channel.
  std::unordered_map<const Value*, int> buffers;  ///< By result of to_shared.
  /// By role, or null outside roles: where threads exchange values.
  std::unordered_map<const Op*, int> scratch;
  /// The buffers and local rings whose bytes may still be read for an earlier purpose when they are made.
  std::unordered_set<const Value*> reused;
  int store_slots = 0;  ///< For each compute warp.
  int store_staging = 0;
  int program_queue = 0;  ///< Of a persistent grid.
  int map_draft = 0;      ///< Where the producer puts a tensor map together.
  int commits =
      0;  ///< With tcgen05: the offset of kCommitSlots mbarriers, which the address of `tensor` follows.
  int bytes = 0;
  TensorColumns tensor;
};

/// Buffers and local rings that are never live at once share bytes. Channels lose slots, the largest first,
/// until all fits. Throws OutOfResources if it cannot.
SharedMemory allocate_shared(Kernel& kernel, const Layouts& layouts, const Schedule& schedule, int sm);

SharedLayout shared_layout_of(const Type& type);
/// The layout of one piece of a tile that leaves by TMA.
SharedLayout piece_layout(const Type& tile);
/// How many such pieces each warp stores.
int piece_count(const Type& tile, const LinearLayout& layout);

}  // namespace tilewright
