#include "schedule/schedule.h"

namespace tilewright {

const char* name_of(Job job) {
  constexpr std::array kNames{"producer",     "copiers",  "issuer",    "consumers",
                              "transformers", "epilogue", "correction"};
  return kNames.at(static_cast<size_t>(job));
}

const Role* Schedule::role(Job job) const {
  const auto found = std::ranges::find(roles, job, &Role::job);
  return found == roles.end() ? nullptr : &*found;
}

int Schedule::warps() const {
  int all = 0;
  for (const Role& each : roles) all += each.warps;
  return roles.empty() ? team.warps : all;
}

int Schedule::budget() const {
  return entry_registers != 0 ? role(Job::Compute)->registers : register_budget(team);
}

std::string Schedule::str() const {
  if (roles.empty()) return cat("roles: none; ", team.warps, " warps run each program\n");
  std::string text;
  for (const Role& each : roles)
    text += cat(name_of(each.job), ": ", each.warps, " warps",
                each.registers == 0 ? "" : cat(", ", each.registers, " registers a thread"), "\n");
  text += cat("grid: ", grid.persistent ? "persistent" : "one block a program",
              grid.takes_over ? " by launch control" : "",
              grid.multicasts ? ", in pairs that share tiles by multicast" : "",
              grid.shares_dots ? ", in pairs that share their dots" : "", "\n");
  if (role(Job::Epilogue) != nullptr || role(Job::Correct) != nullptr) return text;
  if (role(Job::Issue) != nullptr) return text + "epilogue: beside the issuer's next dots\n";
  return cat(text,
             "epilogue: ", defers_store ? "deferred under the next tile's dots" : "after the tile's last dot",
             "\n");
}

}  // namespace tilewright
