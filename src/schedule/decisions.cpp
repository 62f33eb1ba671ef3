#include "schedule/decisions.h"

namespace tilewright {

bool Decisions::adopt(const Technique& technique, const Location& where, std::optional<Declined> impossible,
                      const std::optional<Declined>& unwise) {
  if (options.*technique.option == false) impossible = Declined{cat("tw_", technique.name, " is off")};
  if (!impossible && !forces(technique)) impossible = unwise;
  if (!impossible && does_without(technique)) impossible = candidate.without.at(technique.name);
  if (!impossible) {
    outcomes[technique.name] = std::nullopt;
    return true;
  }
  outcomes.try_emplace(technique.name, impossible);
  decline(where, technique.topic, cat("does without ", technique.what, ", because ", impossible->reason));
  return false;
}

void Decisions::check_forced(const Location& where) const {
  for (const Technique& technique : kTechniques) {
    if (!forces(technique)) continue;
    auto outcome = outcomes.find(technique.name);
    if (outcome != outcomes.end() && !outcome->second) continue;
    // Most are never considered without roles.
    if (outcome == outcomes.end()) outcome = outcomes.find(kSpecialize.name);
    const std::string reason = outcome != outcomes.end() && outcome->second
                                   ? outcome->second->reason
                                   : "the kernel has no dot that it applies to";
    throw UserError(where, cat("tw_", technique.name, "=True cannot be met, because ", reason));
  }
}

}  // namespace tilewright
