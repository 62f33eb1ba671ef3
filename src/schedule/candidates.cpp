#include "schedule/candidates.h"

#include <algorithm>
#include <cmath>

#include "analysis/uses.h"
#include "schedule/cost_model.h"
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

std::vector<Candidate> rivals_of(const Kernel& first, const Plan& plan, const NativeOptions& options) {
  const std::vector<Op*> ops = all_ops(*first.body);
  const bool keeps_roles =
      plan.team.roles && std::ranges::any_of(ops, [](const Op* op) { return op->flag("warp_specialize"); });
  std::vector<Candidate> rivals;
  if (plan.team.roles && !keeps_roles) rivals.push_back({"without a producer", {&kSpecialize}});
  if (plan.persistent && plan.lengths_are_loaded)
    rivals.push_back({"with a block for each program", {&kPersistent}});
  if (std::ranges::any_of(ops, is_tma_store_in_loop)) rivals.push_back({"without TMA", {&kTma}});
  if (!keeps_roles && std::ranges::any_of(ops, [](const Op* op) { return is_wgmma(*op); }))
    rivals.push_back({"on mma.sync", {&kSpecialize, &kWgmma}});
  std::erase_if(rivals, [&](const Candidate& rival) {
    return std::ranges::any_of(rival.without,
                               [&](const Technique* each) { return options.*each->option == true; });
  });
  return rivals;
}

const char* name_of(const Plan& first) { return first.team.roles ? "with a producer" : "on wgmma"; }

double typical_price(const Lowered& lowered) {
  double logs = 0;
  for (const double programs : kProgramsPerSm)
    for (const double trips : kTrips) logs += std::log(price(lowered, {programs, trips}));
  return std::exp(logs / (kProgramsPerSm.size() * kTrips.size()));
}

bool displaces(const Plan& plan, double price, const Plan& best, double best_price) {
  return price * (best.team.roles && !plan.team.roles ? kLeastGainOverRoles : kLeastGain) < best_price;
}

void count_trips(Kernel& kernel) {
  for (Op* op : all_ops(*kernel.body))
    if (const auto trips = trip_count(*op)) op->attributes["trips"] = static_cast<double>(*trips);
}

}  // namespace tilewright
