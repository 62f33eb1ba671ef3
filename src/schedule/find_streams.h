// find_streams.h: the loads that may be copied to shared memory ahead of the code that uses them.
#pragma once

#include "analysis/uses.h"
#include "schedule/choose_team.h"

namespace tilewright {

struct Stream {
  Op* staged = nullptr;  ///< A to_shared, and the only user of its load or load_view.
  int copy_bytes = 0;    ///< How much a thread copies at once; 0 for TMA.
  bool asynchronous = true;

  Op& load() const { return *staged->operands[0]->op; }
};

/// A load is a stream if it feeds a dot or stands in a loop that asks for stages, if its address and the
/// control flow around it need no dot, and if no write or barrier that it would pass can affect it. A
/// producer role may pass anything that precedes the load; without one, only earlier iterations of its loop.
/// Adds the guards that this relies on, and the stores that the team's producer must await.
std::vector<Op*> find_streams(const Kernel& kernel, Team& team, Decisions& decisions);

/// The loops that hold any of their loads.
std::set<const Op*> loops_around(const std::vector<Stream>& streams);

/// How many slots the user's `num_stages` asks for in this loop.
int stages_of(const Op& loop, const NativeOptions& options);

/// Every use of `tile`, looking through transposes.
std::vector<Use> readers_of(const Value& tile, const Uses& uses);
/// The first and the last op of `block` that are among `readers`, or hold one.
std::pair<Op*, Op*> span_of(const std::vector<Use>& readers, const Block& block);
inline bool is_factor(const Use& use) { return use.op->opcode == Opcode::Dot && use.operand < 2; }

}  // namespace tilewright
