#include "schedule/choose_pair.h"

#include "analysis/dots.h"
#include "analysis/slice.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

bool is_id_along_x(const Op& op) { return op.opcode == Opcode::ProgramId && op.integer("axis") == 0; }

std::optional<Declined> why_not_shared(const Op& dot, const Schedule& schedule, const Uses& uses) {
  const auto because = [&](const char* reason) {
    return Declined{cat("the dot on line ", dot.location.line, reason)};
  };
  // A kernel cannot have instructions both for one block and for two.
  if (!schedule.owners.contains(dot.id)) return because(" needs the consumers");
  if (!suits_pair(dot)) return because(" has under 128 rows, or not 32 to 256 columns");
  const Value& staged = *untransposed(dot.operands[1]);
  const Op* load = staged.op->operands[0]->op;
  if (load == nullptr || load->opcode != Opcode::LoadView || load->flag("tested"))
    return because(" does not get its second factor by TMA alone");
  const auto is_alike = [&](const Use& use) {
    return is_tcgen05(*use.op) && use.operand == 1 && value_of(use)->type == dot.operands[1]->type;
  };
  if (!std::ranges::all_of(readers_of(staged, uses), is_alike))
    return because(" is not alone in reading its second factor");
  Slice common;
  common.add(*load);
  common.add_control_of(dot);
  if (common.find(is_id_along_x) != nullptr)
    return because(" has another second factor or other steps in the next program along x");
  return std::nullopt;
}

std::optional<Declined> why_no_pair(const Kernel& kernel, const Schedule& schedule, const Assumptions& host) {
  if (!schedule.grid.persistent) return Declined{"the grid is not persistent"};
  if (schedule.team.issues_all) return Declined{"the issuer waits for the consumers"};
  if (!host.allows("pairs")) return Declined{"the grid has an odd number of programs along x"};
  const Uses uses(*kernel.body);
  for (const Op* op : all_ops(*kernel.body))
    if (auto why = is_tcgen05(*op) ? why_not_shared(*op, schedule, uses) : std::nullopt) return why;
  return std::nullopt;
}

}  // namespace

void require_pair(const Kernel& kernel, const Schedule& schedule, Decisions& decisions) {
  Assumptions& host = decisions.assumptions;
  if (const auto why = why_no_pair(kernel, schedule, host)) throw Unfit{kPair, *why};
  if (!decisions.forces(kPair) &&
      std::ranges::none_of(all_ops(*kernel.body), [](const Op* op) { return is_id_along_x(*op); }))
    throw Unfit{kPair, {"the kernel does not read program_id(0)"}};
  decisions.note(kernel.location, "grid",
                 "two blocks share their dots, and each fetches half of the second factor");
  host.add({Guard::Kind::Multiple, host.grid_size(0), 2, 0, "pairs",
            kernel.location.prefix() + "the number of programs along x is even"});
}

}  // namespace tilewright
