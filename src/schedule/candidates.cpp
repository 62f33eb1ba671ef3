#include "schedule/candidates.h"

#include <algorithm>

#include "analysis/uses.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// Such a store must drain before the loop goes on to read, which one from registers need not.
bool is_tma_store_in_loop(const Op* op) {
  if (op->opcode != Opcode::StoreView) return false;
  const Op* loop = loop_around(*op);
  return loop != nullptr && loop->opcode == Opcode::For;
}

/// The consumers stage a tile for wgmma in every iteration, and meet at a barrier for it.
bool is_staged_in_loop(const Op* op) {
  const Op* loop = op->opcode == Opcode::ToShared ? loop_around(*op) : nullptr;
  return loop != nullptr && loop->opcode == Opcode::For && dot_behind(*op->operands[0]) == nullptr;
}

bool needs_consumers(const Op* op) {
  if (!is_tcgen05(*op)) return false;
  const auto is_computed = [](Value* factor) { return !untransposed(factor)->is(Opcode::Get); };
  return is_computed(op->operands[0]) || is_computed(op->operands[1]);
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
  const auto add_helper = [&](const char* name, const Technique& role, bool has_work) {
    if (has_roles && has_work && !(options.*role.option).has_value())
      rivals.push_back({.name = name, .helper = &role});
  };
  add_helper("with a role for operands", kTransform, std::ranges::any_of(ops, is_staged_in_loop));
  add_helper("with an epilogue role", kEpilogue, std::ranges::any_of(ops, is_tma_store_in_loop));
  add_helper("with its epilogue's tiles prefetched", kPrefetchEpilogue,
             std::ranges::any_of(ops, is_epilogue_tile));
  const bool has_tensor_dots = std::ranges::any_of(ops, [](const Op* op) { return is_tcgen05(*op); });
  const bool issues = has_tensor_dots || schedule.team.issuer;
  add_helper("with an issuer", kIssuer, has_tensor_dots);
  add_helper("with an issuer for two blocks", kPair, issues && !schedule.team.issues_all);
  add_helper("with an issuer for all dots", kIssueAll, std::ranges::any_of(ops, needs_consumers));
  if (has_roles && !keeps_roles) add("without a producer", {kSpecialize});
  if (schedule.grid.persistent && schedule.grid.lengths_are_loaded)
    add("with a block for each program", {kPersistent});
  if (std::ranges::any_of(ops, [](const Op* op) {
        return is_tma_store_in_loop(op) || op->flag("floats") || op->flag("built");
      }))
    add("without TMA", {kTma});
  if (!keeps_roles && std::ranges::any_of(ops, [](const Op* op) { return is_warpgroup_dot(*op); }))
    add("on mma.sync", {kSpecialize, kWgmma});
  return rivals;
}

bool use_less_memory(Candidate& candidate, const Team& team) {
  for (const auto& [has, helper] : {std::pair{team.prefetches_epilogue, &kPrefetchEpilogue},
                                    {team.epilogue, &kEpilogue},
                                    {team.transforms, &kTransform},
                                    {team.issues_all, &kIssueAll},
                                    {team.issuer, &kIssuer}})
    if (has)
      return candidate.without.emplace(helper->name, Declined{"its ring does not fit in shared memory"})
          .second;
  if (candidate.prefetch == Prefetch::None) return false;
  if (candidate.prefetch == Prefetch::DotOperands)
    candidate.without[kSpecialize.name] = {"two of each tile do not fit in shared memory"};
  candidate.prefetch = candidate.prefetch == Prefetch::All ? Prefetch::DotOperands : Prefetch::None;
  return true;
}

const char* name_of(const Schedule& first) {
  if (first.team.roles) return "with a producer";
  return std::ranges::count(first.team.units, Unit::Tcgen05, &DotUnit::unit) > 0 ? "on tcgen05" : "on wgmma";
}

}  // namespace tilewright
