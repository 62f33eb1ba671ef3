#include "price/candidates.h"

#include <algorithm>
#include <cmath>

#include "analysis/uses.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

constexpr std::array kProgramsPerSm{1.0, 8.0, 32.0};
constexpr std::array kTrips{4.0, 16.0, 64.0};
constexpr double kLeastGain = 1.02;
/// With a producer come an order of programs that suits L2 and even rounds, which no price counts.
constexpr double kLeastGainOverRoles = 1.085;

/// Such a store must drain before the loop goes on to read, which one from registers need not.
bool is_tma_store_in_loop(const Op* op) {
  if (op->opcode != Opcode::StoreView) return false;
  const Op* loop = loop_around(*op);
  return loop != nullptr && loop->opcode == Opcode::For;
}

}  // namespace

std::vector<Candidate> rivals_of(const Kernel& first, const Schedule& schedule,
                                 const NativeOptions& options) {
  const std::vector<Op*> ops = all_ops(*first.body);
  const bool has_roles = schedule.team.roles;
  const bool keeps_roles =
      has_roles && std::ranges::any_of(ops, [](const Op* op) { return op->flag("warp_specialize"); });
  std::vector<Candidate> rivals;
  const auto add = [&](const char* name, std::initializer_list<Technique> without) {
    if (std::ranges::any_of(without, [&](const Technique& each) { return options.*each.option == true; }))
      return;
    rivals.push_back({name});
    for (const Technique& each : without)
      rivals.back().without[each.name] = {"that is predicted to be faster"};
  };
  if (has_roles && !keeps_roles) add("without a producer", {kSpecialize});
  if (schedule.grid.persistent && schedule.grid.lengths_are_loaded)
    add("with a block for each program", {kPersistent});
  if (std::ranges::any_of(ops, is_tma_store_in_loop)) add("without TMA", {kTma});
  if (!keeps_roles && std::ranges::any_of(ops, [](const Op* op) { return is_wgmma(*op); }))
    add("on mma.sync", {kSpecialize, kWgmma});
  return rivals;
}

bool use_less_memory(Candidate& candidate, const Team& team) {
  if (team.epilogue || team.transforms)
    return candidate.without
        .emplace((team.epilogue ? kEpilogue : kTransform).name,
                 Declined{"its ring does not fit in shared memory"})
        .second;
  if (candidate.prefetch == Prefetch::None) return false;
  if (candidate.prefetch == Prefetch::DotOperands)
    candidate.without[kSpecialize.name] = {"two of each tile do not fit in shared memory"};
  candidate.prefetch = candidate.prefetch == Prefetch::All ? Prefetch::DotOperands : Prefetch::None;
  return true;
}

const char* name_of(const Schedule& first) { return first.team.roles ? "with a producer" : "on wgmma"; }

double typical_price(const Lowered& lowered) {
  double logs = 0;
  for (const double programs : kProgramsPerSm)
    for (const double trips : kTrips) logs += std::log(price(lowered, {programs, trips}));
  return std::exp(logs / (kProgramsPerSm.size() * kTrips.size()));
}

bool displaces(const Schedule& schedule, double price, const Schedule& best, double best_price) {
  return price * (best.team.roles && !schedule.team.roles ? kLeastGainOverRoles : kLeastGain) < best_price;
}

}  // namespace tilewright
