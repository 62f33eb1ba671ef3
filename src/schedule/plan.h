// plan.h: how one variant of a kernel gets its tiles, and how its programs are laid on blocks.
//
// A specialized kernel has two roles. The producer runs ahead and copies tiles into rings of shared memory.
// The consumers do everything else. Between them is a channel for each set of tiles that are first needed
// together:
//
//     producer                          consumers
//     slot = acquire channel            slot = get channel
//     copy_view slot, ...               acc = dot slot, ..., acc
//     put channel                       release channel
//
// Each role keeps its own copy of the control flow and index arithmetic that it needs, so both make the
// same sequence of visits to every channel. Later passes delay releases, and check_channels shows that
// the result still cannot deadlock. Without roles, each loop with streams has one channel, which the same
// threads fill some iterations before they read it.
#pragma once

#include <algorithm>

#include "staging/stage_operands.h"
#include "views/raise_views.h"

namespace tilewright {

constexpr int kProducerWarps = 4;

struct ChannelPlan {
  std::vector<Stream> streams;  ///< In program order, all in one block.
  Op* first_use = nullptr;      ///< These two are in that block too.
  Op* last_use = nullptr;
  int depth = 0;  ///< At most: allocate_shared gives fewer slots if memory is short.
  int ring = 0;   ///< Channels that are never open at once share one, named by the first of them.

  bool is_all_tma() const {
    return std::ranges::all_of(streams, [](const Stream& stream) { return stream.copy_bytes == 0; });
  }
};

/// Its ops belong to the kernel as it was before split_roles.
struct Plan {
  Team team;
  std::vector<ChannelPlan> channels;
  int entry_registers = 0;  ///< These three are 0 unless the roles trade registers.
  int producer_registers = 0;
  int consumer_registers = 0;
  int blocks_per_sm = 0;  ///< What registers and rings must leave room for; 0 leaves it to ptxas.
  int least_depth =
      3;  ///< A ring whose dots stay in flight keeps this many slots, even at the cost of a second block.
  bool persistent = false;          ///< A block runs many programs, and the producer fetches across them.
  bool lengths_are_loaded = false;  ///< Those of the loops that fetch.
  bool even_rounds = false;         ///< See LaunchPlan.
  bool paired = false;              ///< Two blocks run in step, and share the tiles that both load.
  bool defer_store = false;         ///< A finished tile leaves during the next one's dots.
  bool copiers =
      false;  ///< Half of the producer's warps fill the rings that TMA cannot, and the other half the rest.

  int warps() const { return team.warps + (team.roles ? kProducerWarps : 0); }
  /// The registers that a computing thread may use.
  int budget() const { return consumer_registers != 0 ? consumer_registers : register_budget(team); }
  std::string str() const;
};

/// `not_raised` comes from raise_views. Throws Replan if the team has a producer with nothing to do.
Plan choose_plan(const Kernel& kernel, const Team& team, const std::vector<Stream>& streams,
                 const DeclinedAccesses& not_raised, Decisions& decisions);

}  // namespace tilewright
