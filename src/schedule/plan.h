// plan.h: every scheduling decision for one variant of a kernel.
//
// choose_plan makes the decisions, and the passes after it only carry them out. A specialized kernel has
// two roles. The producer runs ahead and copies dot operands into rings of shared memory. The consumers
// do everything else. Between them is a channel for each set of tiles that are first needed together:
//
//     producer                          consumers
//     slot = acquire channel            slot = get channel
//     copy_view slot, ...               acc = dot slot, ..., acc
//     put channel                       release channel
//
// Each role keeps its own copy of the control flow and index arithmetic that it needs, so both make the
// same sequence of visits to every channel. This cannot deadlock. A consumer waits only for a load that
// precedes it in the original program, and the producer waits only for the release of a tile from an
// earlier visit, which precedes that load.
#pragma once

#include "analysis/assumptions.h"
#include "passes/raise_views.h"
#include "schedule/options.h"

namespace tilewright {

/// What a Hopper SM offers one block.
constexpr int kSharedMemoryLimit = 227 * 1024;
constexpr int kProducerWarps = 4;

struct Stream {
  Op* load = nullptr;  ///< A load or load_view whose result only tensor cores read.
  int inner_axis = 1;
  int copy_bytes = 0;  ///< How much a thread copies at once; 0 for TMA.
};

struct ChannelPlan {
  std::vector<Stream> streams;  ///< In program order, all in one block.
  Op* first_use = nullptr;      ///< These two are in that block too.
  Op* last_use = nullptr;
  int depth = 0;  ///< At most: allocate_shared gives fewer slots if memory is short.
};

/// Its ops belong to the kernel as it was before split_roles.
struct Plan {
  int compute_warps = 4;
  bool tensor_cores = false;
  std::vector<ChannelPlan> channels;  ///< None for a kernel without roles.
  int entry_registers = 0;            ///< These three are 0 unless the roles trade registers.
  int producer_registers = 0;
  int consumer_registers = 0;
  bool persistent = false;   ///< A block runs many programs, and the producer fetches across them.
  bool paired = false;       ///< Two blocks run in step, and share the tiles that both load.
  bool defer_store = false;  ///< A finished tile leaves during the next one's dots.

  bool specialized() const { return !channels.empty(); }
  int warps() const { return compute_warps + (specialized() ? kProducerWarps : 0); }
  std::string str() const;
};

/// What the stages of one compilation share.
struct Decisions {
  const NativeOptions& options;
  Assumptions assumptions;
  std::vector<Remark> remarks;

  void note(const Location& where, std::string topic, std::string text) {
    remarks.push_back({where, std::move(topic), std::move(text), false});
  }
  void decline(const Location& where, std::string topic, std::string text) {
    remarks.push_back({where, std::move(topic), std::move(text), true});
  }
};

/// `loads` come from find_streams, and `not_raised` from raise_views.
Plan choose_plan(const Kernel& kernel, const std::vector<Op*>& loads, const DeclinedAccesses& not_raised,
                 Decisions& decisions);

}  // namespace tilewright
