#include "report/forecast.h"

#include <algorithm>
#include <cmath>

#include "analysis/effects.h"
#include "analysis/slice.h"
#include "schedule/cost_model.h"

namespace tilewright {
namespace {

/// The clock at which the rates were fitted.
constexpr double kCyclesInMicrosecond = 1900;
/// A copy beats the rate that was fitted to kernels of every kind by this much. The waits that keep others
/// below it are priced apart.
constexpr double kBestMemoryShare = 1.15;
/// The rates are those of a full card. While under a quarter of its SMs ask, memory answers this much faster.
constexpr double kFewSms = 4, kUncontended = 1.45;
constexpr double kLanesOfSm = 128;
/// About as many programs with dots read a tile while L2 holds it.
constexpr double kLikelySharers = 8;
/// L2 updates one sector at a time, and has this many slices to spread them over.
constexpr double kCyclesOfAtomic = 1.8, kAtomicSlices = 80;
/// For the fences around an atomic that is not relaxed, and how many programs an SM is likely to hold.
constexpr double kCyclesOfFences = 1300, kResidentPrograms = 8;
/// By how much a rate is improved, to see what depends on it.
constexpr double kNudge = 1.1;

/// In instructions of a lane, beyond those that the scheduler counts. It has no use for these: no plan
/// changes them.
double extra_cost_in_f64(const Op& op) {
  using enum Opcode;
  const auto is_f64 = [](const Value* value) {
    return value->type.is_float() && value->type.scalar == Scalar::F64;
  };
  if (op.results.empty() || !(is_f64(op.result()) || std::ranges::any_of(op.operands, is_f64))) return 0;
  switch (op.opcode) {
    case Dot: return 2 * static_cast<double>(op.operands[0]->type.shape.back());
    case FAdd:
    case FSub:
    case FMul:
    case Fma: return 2;
    case FCast:
    case SToF:
    case FToS: return 4;
    case FDiv:
    case FDivPrecise:
    case Sqrt:
    case SqrtPrecise:
    case Rsqrt: return 24;
    case Exp:
    case Exp2: return 40;
    case Log:
    case Log2:
    case Sin:
    case Cos:
    case Erf:
    case Extern: return 70;
    default: return 0;
  }
}

/// What the whole launch asks for.
struct Demand {
  double hbm_bytes = 0;
  double useful_bytes = 0;  ///< Of those, the ones that some program asks for.
  double l2_bytes = 0;
  double tensor_cycles = 0;  ///< Of one SM at its peak.
  double f64_instructions = 0;
  double atomic_cycles = 0;
};

/// What an access touches in the programs that run at one time, which are neighbours along x.
double bytes_in_play(const Op& access, const Grid& grid, double span) {
  const Value& pointers = *access.operands[0];
  const auto varies = [](const Op& op) {
    return op.has(kReads) || (op.opcode == Opcode::ProgramId && op.integer("axis") == 0);
  };
  const double whole = span > 0 ? span : INFINITY;
  if (in_loop(access) || is_computed_from(pointers, varies)) return whole;
  const double tiles = std::max(1.0, kPricedSms * kResidentPrograms / static_cast<double>(grid[0]));
  return std::min(whole,
                  tiles * static_cast<double>(pointers.type.elements() * bytes_of(pointers.type.scalar)));
}

Demand demand_of(const PlannedLaunch& planned, const Census& census, double programs,
                 const LaunchData& data) {
  const Kernel& kernel = planned.tiled;
  Demand demand;
  std::set<const Op*> halved;  // The loads that the two blocks of a pair share.
  for (const Op* op : all_ops(*kernel.body)) {
    const double runs = census.runs.at(op) * programs;
    if (const double cost = extra_cost_in_f64(*op); cost > 0)
      demand.f64_instructions += runs * cost * static_cast<double>(op->result()->type.elements());
    if (op->opcode != Opcode::Dot) continue;
    if (planned.schedule.grid.shares_dots) halved.insert(untransposed(op->operands[1])->op);
    const Type& a = op->operands[0]->type;
    demand.tensor_cycles +=
        runs * static_cast<double>(op->result()->type.elements() * a.shape.back() * a.element_bytes()) /
        kTensorBytes;
  }

  struct Moved {
    double useful = 0, in_sectors = 0;
  };
  std::map<std::pair<int, bool>, Moved> moved;  // By parameter and direction.
  const Effects effects(kernel);
  for (const Op* op : effects.accesses()) {
    const auto found = census.accesses.find(op);
    if (found == census.accesses.end()) continue;
    const double useful = found->second.bytes * programs, in_sectors = useful * found->second.waste;
    const Effects::Bases& bases = effects.bases_of(*op);
    const int base = bases && bases->size() == 1 ? *bases->begin() : -1;
    const double span = base >= 0 && base < std::ssize(data.spans) ? data.spans[base] : 0;
    Moved& sum = moved[{span > 0 ? base : -1, op->has(kWrites)}];
    const double sharers = span == 0 && demand.tensor_cycles > 0 && op->has(kReads) ? kLikelySharers : 1;
    sum.useful += useful / sharers;
    sum.in_sectors += in_sectors / sharers;
    // L1 serves a small tensor, and the neighbours of a scalar.
    const bool is_cached = op->opcode == Opcode::Load &&
                           (op->operands[0]->type.is_scalar() || (span > 0 && span < kSectorBytes * 1024));
    demand.l2_bytes += is_cached ? 0 : halved.contains(op) ? in_sectors / 2 : in_sectors;
    if (!is_atomic(*op) || !op->has(kWrites)) continue;
    const double slices =
        std::clamp(bytes_in_play(*op, planned.launch.grid, span) / kLineBytes, 1.0, kAtomicSlices);
    demand.atomic_cycles += in_sectors / kSectorBytes * kCyclesOfAtomic / slices;
    if (op->text("order") != "relaxed")
      demand.atomic_cycles +=
          census.runs.at(op) * kCyclesOfFences * std::max(1.0, programs / kPricedSms / kResidentPrograms);
  }
  for (const auto& [key, sum] : moved) {
    const double span = key.first < 0 ? sum.in_sectors : data.spans[key.first];
    demand.hbm_bytes += std::min(sum.in_sectors, span);
    demand.useful_bytes += std::min(sum.useful, span);
  }
  return demand;
}

/// Tells the loops of the lowered kernel how long they run. Copies of one loop share its place in the source.
void annotate_trips(const PlannedLaunch& planned, const Census& census) {
  std::vector<const Op*> counted;
  for (const Op* op : all_ops(*planned.tiled.body))
    if (is_loop(*op)) counted.push_back(op);
  std::map<std::pair<const Op*, const Op*>, size_t> seen;  // By role and first loop at that place.
  for (Op* loop : all_ops(*planned.lowered.body)) {
    if (!is_loop(*loop) || loop->flag("chunks") ||
        (loop->opcode == Opcode::For && loop->operands[1]->is(Opcode::Lead)) ||
        (loop->attributes.contains("site") && loop->integer("site") == 0))
      continue;
    std::vector<const Op*> same;
    std::ranges::copy_if(counted, std::back_inserter(same),
                         [&](const Op* op) { return op->location == loop->location; });
    if (same.empty()) continue;
    const Op* role = loop->enclosing();
    while (role != nullptr && role->opcode != Opcode::Role) role = role->enclosing();
    const Op* original = same[seen[{role, same[0]}]++ % same.size()];
    const Op* outer = loop_around(*original);
    const double entries = outer == nullptr ? 1 : census.loops.at(outer).trips;
    const double trips = entries > 0 ? census.loops.at(original).trips / entries : 0;
    const auto batch = static_cast<double>(loop->flag("batched") ? loop->integer("batched") : 1);
    loop->attributes["trips"] = std::max(trips / batch, std::min(trips, 1.0));
  }
}

struct Lever {
  const char* bound;
  std::vector<double Rates::*> rates, delays;
};

const std::vector<Lever>& levers() {
  using R = Rates;
  static const std::vector<Lever> kLevers{
      {"memory", {&R::hbm_bytes}, {}},
      {"l2", {&R::l2_bytes}, {}},
      {"tensor", {&R::wgmma_share, &R::mma_share}, {}},
      {"arithmetic", {&R::instructions, &R::special_lanes}, {&R::cycles_per_instruction}},
      {"shared", {&R::bank_rows}, {}},
      {"latency",
       {},
       {&R::load_latency, &R::scalar_latency, &R::copy_latency, &R::tma_latency, &R::hbm_latency,
        &R::shared_latency, &R::barrier, &R::slot_wait, &R::copied_slot_wait}},
      {"launch", {}, {&R::launch, &R::start, &R::start_with_roles}},
  };
  return kLevers;
}

}  // namespace

double launch_microseconds() { return Rates{}.launch / kCyclesInMicrosecond; }

double programs_in(const Launch& launch) {
  return static_cast<double>(launch.grid[0]) * static_cast<double>(launch.grid[1]) *
         static_cast<double>(launch.grid[2]);
}

Forecast forecast(const PlannedLaunch& planned, const Census& census, double programs,
                  const LaunchData& data) {
  annotate_trips(planned, census);
  const Demand demand = demand_of(planned, census, programs, data);
  const int sms = planned.target.speeds.sms;
  const double busy_sms = std::min<double>(programs, sms);
  const Lowered lowered{planned.lowered, planned.schedule, planned.memory, planned.work};
  const auto cycles = [&](const Rates& rates) {
    const double priced =
        ProgramPrice(lowered, 1, rates).of_launch(programs / sms, demand.hbm_bytes / programs);
    const double in_f64 = demand.f64_instructions / kLanesOfSm * Rates{}.instructions / rates.instructions;
    return std::max(priced, rates.launch + std::max({demand.l2_bytes / rates.l2_bytes / busy_sms,
                                                     in_f64 / busy_sms, demand.atomic_cycles}));
  };

  Rates rates = planned.target.rates();
  rates.hbm_bytes *= kBestMemoryShare;
  if (kFewSms * programs <= sms) {
    rates.l2_bytes *= kUncontended;
    for (const auto delay : {&Rates::copy_latency, &Rates::tma_latency, &Rates::hbm_latency})
      rates.*delay /= kUncontended;
  }
  const double total = cycles(rates);
  Forecast result{.microseconds = total / kCyclesInMicrosecond, .programs = programs, .sms = sms};
  const double floor = std::max(demand.useful_bytes / rates.hbm_bytes,
                                demand.tensor_cycles / planned.target.speeds.tensor_peak / rates.wgmma_share);
  result.roofline_microseconds = std::min(total, floor / sms) / kCyclesInMicrosecond;
  result.is_guess = std::ranges::any_of(census.loops, [](const auto& loop) { return loop.second.is_guess; });

  double least = INFINITY;
  for (const Lever& lever : levers()) {
    Rates better = rates;
    for (const auto rate : lever.rates) better.*rate *= kNudge;
    for (const auto delay : lever.delays) better.*delay /= kNudge;
    if (const double time = cycles(better); time < least) least = time, result.bound = lever.bound;
  }
  if (demand.atomic_cycles > rates.launch && rates.launch + demand.atomic_cycles >= total)
    result.bound = "atomics";
  else if (2 * programs <= sms && result.bound != "launch" && result.bound != "memory")
    result.bound = "programs";
  return result;
}

}  // namespace tilewright
