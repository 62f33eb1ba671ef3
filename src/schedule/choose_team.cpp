#include "schedule/choose_team.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/tickets.h"
#include "analysis/uses.h"
#include "layout/hardware_layouts.h"
#include "schedule/cost_model.h"
#include "schedule/tcgen05.h"

namespace tilewright {
namespace {

/// Below these, a loop without wgmma has too little for a producer to fetch.
constexpr int64_t kLeastBytesInStep = 16 << 10;
constexpr int64_t kLeastSteps = 8;

std::optional<Declined> why_no_tensor_cores(const Op& dot) {
  const Scalar factor = dot.operands[0]->type.scalar;
  const DotShape shape = dot_shape(dot);
  if (factor == Scalar::F32 && !(dot.attributes.contains("precision") && dot.text("precision") == "tf32"))
    return Declined{"it asks for full f32 precision"};
  if ((!is_float(factor) && factor != Scalar::I8) || dot.result()->type.element_bytes() != 4 ||
      shape.element_bytes > 4)
    return Declined{
        cat("they do not sum ", name_of(factor), " products as ", name_of(dot.result()->type.scalar))};
  if (shape.depth * shape.element_bytes < kInstructionDepthBytes)
    return Declined{"its sums are shorter than one instruction's"};
  return std::nullopt;
}

/// Why it is no dot for whole warpgroups, on whichever unit.
std::optional<Declined> why_not_for_groups(const Op& dot, const NativeOptions& options) {
  if (options.wgmma == false) return Declined{"tw_wgmma is off"};
  if (auto why = why_no_tensor_cores(dot)) return why;
  if (options.max_registers > 0 && options.max_registers < wgmma_registers(64))
    return Declined{"maxnreg is too low"};
  if (dot.result()->type.rank() != 2) return Declined{"the dot is batched"};
  const DotShape shape = dot_shape(dot);
  if (shape.rows < kWgmmaRows || shape.columns < 16) return Declined{"the result is smaller than 64x16"};
  return std::nullopt;
}

std::optional<Declined> why_not_wgmma(const Op& dot, const NativeOptions& options) {
  const Target target = options.target();
  if (!target.has_wgmma && !target.has_tensor_memory) return Declined{cat("sm_", target.sm, " lacks it")};
  if (auto why = why_not_for_groups(dot, options); why || target.has_wgmma) return why;
  return why_not_tcgen05(dot);
}

/// Whether the kernel's only dot has too few rows for wgmma, and a long loop does little but fetch its
/// factors.
bool streams_through_thin_dot(const std::vector<Op*>& dots, const NativeOptions& options) {
  const Op& dot = *dots[0];
  if (dots.size() > 1 || !options.target().has_tma || options.wgmma == false || why_no_tensor_cores(dot))
    return false;
  const Op* loop = dot.enclosing();
  if (loop == nullptr || loop->opcode != Opcode::For || dot.result()->type.rank() != 2) return false;
  int64_t bytes = 0;
  for (Value* factor : {untransposed(dot.operands[0]), untransposed(dot.operands[1])}) {
    if (!factor->is(Opcode::Load) || !defined_inside(*factor, *loop)) return false;
    bytes += factor->type.elements() * factor->type.element_bytes();
  }
  return bytes >= kLeastBytesInStep && trip_count(*loop).value_or(kLeastSteps) >= kLeastSteps;
}

// A second group needs rows or columns of its own in most of the work, or else it repeats the first's.
int consumer_warps(const Kernel& kernel, const std::vector<Op*>& wgmmas, int num_warps) {
  int64_t balance = 0;
  for (const Op* dot : wgmmas) {
    const DotShape shape = dot_shape(*dot);
    const bool splits = shape.rows > kWgmmaRows || shape.columns > kWgmmaMaxColumns ||
                        (shape.columns > 64 && num_warps > kWarpsInGroup);
    balance += (splits ? 1 : -1) * cycles_of(*dot).tensor;
  }
  const bool crowded =
      std::max(register_pressure(kernel, kWarpsInGroup), pressure_of_sums(kernel, kWarpsInGroup)) >
      register_budget({kWarpsInGroup, true});
  return kWarpsInGroup * (balance > 0 || crowded ? 2 : 1);
}

bool wants_roles(const Kernel& kernel, const std::vector<Op*>& wgmmas, bool streams, bool has_tickets,
                 Decisions& decisions) {
  const NativeOptions& options = decisions.options;
  std::optional<Declined> impossible;
  if (options.max_registers > 0) impossible = {"maxnreg is set"};
  if (options.cooperative || sees_hardware(kernel) || (needs_own_block(kernel) && !has_tickets))
    impossible = {"each program needs a block of its own"};
  if (wgmmas.empty() && !streams) impossible = {"no dot runs on wgmma"};

  std::optional<Declined> unwise;
  const Team team{consumer_warps(kernel, wgmmas, options.num_warps), true};
  if (options.num_warps > team.warps && register_pressure(kernel, team.warps) > register_budget(team))
    unwise = {"its tiles need the registers of all its warps"};
  return decisions.adopt(kSpecialize, kernel.location, impossible, unwise);
}

/// Whether rows of some dot's result are reduced or multiplied again, which is cheapest within a warp.
bool needs_whole_rows(const Kernel& kernel) {
  return std::ranges::any_of(all_ops(*kernel.body), [](const Op* op) {
    const bool along_rows =
        op->opcode == Opcode::Reduce && op->integer("axis") == op->operands[0]->type.rank() - 1;
    return (along_rows || op->opcode == Opcode::Dot) && dot_behind(*op->operands[0]) != nullptr;
  });
}

}  // namespace

Team choose_team(const Kernel& kernel, Decisions& decisions) {
  Team team{decisions.options.num_warps};
  std::vector<Op*> dots = all_ops(*kernel.body);
  std::erase_if(dots, [](const Op* op) { return op->opcode != Opcode::Dot; });
  if (dots.empty()) return team;

  const Target target = decisions.options.target();
  std::vector<Op*> wgmmas = dots;
  std::erase_if(
      wgmmas, [&](const Op* dot) { return !target.has_tma || why_not_for_groups(*dot, decisions.options); });
  team.tickets = find_tickets(kernel);
  const bool streams = wgmmas.empty() && streams_through_thin_dot(dots, decisions.options);
  team.roles = wants_roles(kernel, wgmmas, streams, !team.tickets.empty(), decisions);
  if (!team.roles) team.tickets.clear();
  if (decisions.does_without(kWgmma)) wgmmas.clear();
  if (team.roles)
    team.warps = consumer_warps(kernel, wgmmas, target.has_tensor_memory ? kWarpsInGroup : team.warps);
  if (decisions.sums.warps != 0) team.warps = decisions.sums.warps;
  decisions.sums.warps = team.warps;
  const auto has_helper = [&](const Technique& role) {
    const bool is_asked = decisions.forces(role) || decisions.candidate.helper == &role;
    return team.roles && is_asked && decisions.adopt(role, kernel.location, std::nullopt);
  };
  team.transforms = has_helper(kTransform);
  team.epilogue = has_helper(kEpilogue);
  team.prefetches_epilogue =
      std::ranges::any_of(all_ops(*kernel.body), is_epilogue_tile) && has_helper(kPrefetchEpilogue);
  team.issues_all = has_helper(kIssueAll) ||
                    (team.roles && decisions.forces(kCorrection) && !decisions.does_without(kCorrection) &&
                     decisions.adopt(kIssueAll, kernel.location, std::nullopt));
  team.pair = has_helper(kPair);
  // A variant whose launch does not suit pairs keeps their issuer.
  const bool needs_issuer =
      team.issues_all || team.pair || (team.roles && decisions.candidate.helper == &kPair);
  team.issuer = needs_issuer ? decisions.adopt(kIssuer, kernel.location, std::nullopt) : has_helper(kIssuer);
  if (!team.issuer && (team.issues_all || team.pair))
    throw Unfit{team.pair ? kPair : kIssueAll,
                decisions.outcomes.at(kIssuer.name).value_or(Declined{"there is no issuer"})};

  const bool may_wait = !team.roles && (decisions.options.cooperative || needs_own_block(kernel));
  const bool whole_rows = needs_whole_rows(kernel);
  for (Op* dot : dots) {
    std::optional<Declined> why = why_no_tensor_cores(*dot);
    if (why) {
      team.units.push_back({dot->id});
      decisions.decline(dot->location, "dot", "multiplied without tensor cores, because " + why->reason);
      continue;
    }
    why = team.warps < kWarpsInGroup ? Declined{"it takes 4 warps"} : why_not_wgmma(*dot, decisions.options);
    if (!why && target.has_tensor_memory) why = why_not_tcgen05(*dot, team.warps, may_wait);
    const bool wgmma = decisions.adopt(kWgmma, dot->location, why);
    decisions.sums.on_wgmma |= wgmma;
    const Unit unit = !wgmma ? Unit::Mma : target.has_wgmma ? Unit::Wgmma : Unit::Tcgen05;
    team.units.push_back({dot->id, unit, !wgmma && (whole_rows || (target.has_wgmma && !wgmmas.empty()))});
    decisions.note(dot->location, "dot", !wgmma ? "mma.sync" : target.has_wgmma ? "wgmma" : "tcgen05");
  }
  return team;
}

bool is_epilogue_tile(const Op* op) {
  if (op->opcode != Opcode::Load || op->result()->type.rank() != 2) return false;
  for (const Op* inner = op; inner != nullptr && (inner == op || !is_loop(*inner));
       inner = inner->enclosing())
    for (const auto& earlier : inner->parent->ops) {
      if (earlier.get() == inner) break;
      const auto has_its_shape = [&](const Op* dot) {
        return dot->opcode == Opcode::Dot && dot->result()->type.shape == op->result()->type.shape;
      };
      if (has_its_shape(earlier.get()) ||
          (!earlier->regions.empty() &&
           std::ranges::any_of(all_ops(*earlier->regions.back()), has_its_shape)))
        return true;
    }
  return false;
}

int register_budget(const Team& team) {
  if (team.roles) return team.warps > kWarpsInGroup ? 240 : 232;
  return std::min(168, kRegistersInSm / (team.warps * kWarpSize));
}

}  // namespace tilewright
