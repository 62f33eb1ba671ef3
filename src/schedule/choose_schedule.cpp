#include "schedule/choose_schedule.h"

#include "schedule/choose_deferral.h"
#include "schedule/choose_grid.h"
#include "schedule/choose_pair.h"
#include "schedule/choose_roles.h"
#include "schedule/group_channels.h"

namespace tilewright {
namespace {

void describe_accesses(const Kernel& kernel, const std::vector<Stream>& streams,
                       const DeclinedAccesses& not_raised, Decisions& decisions) {
  for (const Stream& stream : streams) {
    const Op& load = stream.load();
    const std::string how =
        stream.copy_bytes == 0 ? "TMA"
                               : cat(stream.copy_bytes, "-byte ", stream.asynchronous ? "cp.async" : "loads");
    const std::string text = cat(load.result()->type.str(), " prefetched by ", how);
    if (const auto why = not_raised.find(&load); why != not_raised.end())
      decisions.decline(load.location, "load", cat(text, " and not TMA, because ", why->second.reason));
    else
      decisions.note(load.location, "load", text);
    if (load.flag("floats") || (load.opcode == Opcode::LoadView && load.operands[0]->op->flag("built")))
      decisions.note(
          load.location, "view",
          cat(load.flag("floats") ? "the kernel places its box" : "the kernel writes its tensor map",
              load.flag("tested") ? ", and copies it by elements if an offset overflows" : ""));
  }
  walk(*kernel.body, [&](const Op& op) {
    if (op.opcode == Opcode::StoreView)
      decisions.note(op.location, "store", cat(op.operands.back()->type.str(), " stored by TMA"));
    if (op.opcode == Opcode::Store && not_raised.contains(&op))
      decisions.decline(op.location, "store",
                        "stored from registers and not by TMA, because " + not_raised.at(&op).reason);
  });
}

void require_tma(const Kernel& kernel, const Team& team, const DeclinedAccesses& not_raised) {
  const auto fail = [&](const std::string& reason) {
    throw UserError(kernel.location, "tw_tma=True cannot be met, because " + reason);
  };
  if (!team.roles) fail("only a producer role uses it");
  walk(*kernel.body, [&](const Op& op) {
    if (const auto why = not_raised.find(&op); why != not_raised.end())
      fail(cat("for the ", op.name(), " on line ", op.location.line, ", ", why->second.reason));
  });
}

void answer_flatten_hints(const Kernel& kernel, const Team& team, Decisions& decisions) {
  walk(*kernel.body, [&](const Op& loop) {
    if (!loop.flag("flatten")) return;
    if (team.roles)
      decisions.note(loop.location, "loop",
                     "needs no flattening, because the producer already runs ahead across it");
    else
      decisions.decline(loop.location, "loop",
                        "is not flattened, because only a producer role fetches across loops");
  });
}

}  // namespace

Schedule choose_schedule(const Kernel& kernel, const Team& team, const std::vector<Stream>& streams,
                         const DeclinedAccesses& not_raised, Decisions& decisions) {
  if (team.roles && streams.empty()) throw Unfit{kSpecialize, {"no load can run ahead of its dot"}};
  Schedule schedule{.team = team, .blocks_per_sm = team.blocks_per_sm};
  schedule.channels = group_channels(kernel, team, streams, decisions.options);
  describe_accesses(kernel, streams, not_raised, decisions);
  if (decisions.forces(kTma)) require_tma(kernel, team, not_raised);
  answer_flatten_hints(kernel, team, decisions);
  if (!team.roles) return schedule;

  schedule.grid = choose_grid(kernel, team, streams, decisions);
  schedule.least_depth = std::clamp(decisions.options.num_stages, schedule.least_depth, 4);
  choose_roles(kernel, streams, schedule, decisions);
  if (schedule.grid.shares_dots) require_pair(kernel, schedule, decisions);
  schedule.defers_store = choose_deferral(kernel, streams, schedule, decisions);
  return schedule;
}

}  // namespace tilewright
