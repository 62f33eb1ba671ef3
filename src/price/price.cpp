#include "price/price.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "analysis/slice.h"
#include "analysis/uses.h"
#include "schedule/cost_model.h"
#include "schedule/tcgen05.h"

namespace tilewright {
namespace {

constexpr int kSharedBytesInSm = 228 * 1024;
constexpr int kMostResidentWarps = 64;
constexpr double kMostRegistersInThread = 256;
constexpr int kSchedulers = 4;
/// A loop around other loops seldom runs as often as they do.
constexpr double kMostOuterTrips = 4;

using enum Stretch::Resource;

/// `others` run on the same SM as `first`, out of step with it. Alone it takes its path, and among many the
/// time of the busiest unit.
Stretch beside(const Stretch& first, const Stretch& others, double times, double power) {
  Stretch all = first;
  all.add(others, times);
  const double alone = std::ranges::max(first.busy);
  all.path = std::pow(std::pow(std::max(first.path, alone), power) +
                          std::pow(std::ranges::max(all.busy), power) - std::pow(alone, power),
                      1 / power);
  return all;
}

/// Follows one role through one program.
class RolePricer {
 public:
  RolePricer(const Lowered& lowered, double trips, double miss, const Rates& rates, int warps)
      : lowered_(lowered),
        trips_(trips),
        miss_(miss),
        rates_(rates),
        // Consumers drift apart, whereas barriers keep the warps of a block without roles in step.
        groups_(lowered.schedule.team.roles ? std::max(1, warps / kWarpsInGroup) : 1),
        warps_(warps / groups_),
        share_(static_cast<double>(warps_) / warps) {}

  Stretch of_program(const Block& block) {
    issues_ = std::ranges::count(all_ops(block), Opcode::Issue, &Op::opcode) > 0;
    return of_block(block).all;
  }

 private:
  struct Walk {
    Stretch own;                   ///< Of one group, outside inner loops.
    Stretch loops;                 ///< Of all groups.
    std::array<double, 3> open{};  ///< Issue, special and banks, since the last wait. They overlap.
    double issued_from = 0;        ///< ptxas may start a load as early as this.
    std::unordered_map<const Op*, double> arrivals;  ///< When each load that no one has waited for lands.
    std::deque<double> dots;                         ///< When each that is in flight ends.
    double tensor_free_at = 0;
    std::vector<const Value*> rings;

    double now() const { return own.path + std::ranges::max(open); }
    void wait_until(double time) {
      own.path = std::max(now(), time);
      open = {};
    }
    void stall(double cycles) {
      wait_until(now() + cycles);
      issued_from = own.path;
    }
  };

  struct Body {
    Stretch all;
    std::vector<const Value*> rings;  ///< Those from which it gets a slot.
  };

  Body of_block(const Block& block) {
    Walk walk;
    follow(block, walk);
    walk.wait_until(0);
    // A dot that is still in flight runs beside the next iteration's start.
    walk.own.path =
        std::max(walk.own.path, walk.own.busy[kTensor] *
                                    (issues_ ? 1 : std::max(1.0, static_cast<double>(kSchedulers) / warps_)));
    Body body{beside(walk.own, walk.own, groups_ - 1, rates_.overlap_of_groups), walk.rings};
    body.all.add(walk.loops);
    return body;
  }

  void follow(const Block& block, Walk& walk) {
    for (const auto& op : block.ops) {
      if (op->has(kTerminator)) return;
      double ready = 0;
      for (const Value* operand : op->operands)
        if (const auto load = walk.arrivals.find(operand->op); load != walk.arrivals.end())
          ready = std::max(ready, load->second);
      // What is only relabelled, or only computes the address of another load, is waited for later.
      if (ready > walk.now() && op->regions.empty() && !has_effect(*op) &&
          (op->result()->type.is_scalar() || !lowered_.work.of.contains(op.get()) ||
           op->opcode == Opcode::Load))
        walk.arrivals[op.get()] = ready;
      else if (ready > walk.now())
        walk.wait_until(ready);
      if (op->opcode == Opcode::If)
        follow(costlier_region(*op), walk);
      else if (is_loop(*op))
        add_loop(*op, walk);
      else
        add_op(*op, ready, walk);
    }
  }

  const Block& costlier_region(const Op& branch) const {
    if (branch.flag("likely")) return branch.region(0);
    return **std::ranges::max_element(branch.regions, {},
                                      [](const auto& region) { return all_ops(*region).size(); });
  }

  /// A loop over tiles looks innermost to consumers whose loop of dots has gone to an issuer.
  const Op& with_inner_loops(const Op& loop) const {
    if (!lowered_.schedule.team.issuer || !loop.flag("site") || loop.attributes.contains("trips"))
      return loop;
    for (const Op* copy : all_ops(*lowered_.kernel.body))
      if (is_loop(*copy) && copy->flag("site") && copy->integer("site") == loop.integer("site") &&
          !is_innermost_loop(*copy))
        return *copy;
    return loop;
  }

  double trips_of(const Op& loop) const {
    return std::max(0.0, likely_trips(with_inner_loops(loop), trips_) -
                             static_cast<double>(loop.flag("peeled") ? loop.integer("peeled") : 0));
  }

  double latency_of(const Value& ring) const {
    if (lowered_.work.computed.contains(&ring)) return rates_.hand_off;
    return miss_ + (lowered_.work.by_tma.contains(&ring) ? rates_.tma_latency : rates_.copy_latency);
  }

  void add_loop(const Op& loop, Walk& walk) {
    walk.stall(0);
    Body step = of_block(*loop.regions.back());
    if (loop.attributes.contains("site") && loop.integer("site") == 0) {  // Over programs.
      walk.stall(rates_.next_program);
      return walk.loops.add(step.all);
    }
    if (loop.opcode == Opcode::For &&
        loop.operands[1]->is(Opcode::Lead)) {  // Its copies are counted in the loop.
      return walk.stall(miss_ + rates_.copy_latency);
    }
    const double trips = trips_of(loop);
    double waiting = 0;
    for (const Value* channel : step.rings) {
      // A slot comes round again once it has been read, released and filled.
      const Ring& ring = lowered_.memory.rings.at(channel);
      const double held = channel->op->flag("local")          ? ring.depth - ring.lead
                          : loop.flag("in_flight") || issues_ ? 1.5
                                                              : 1;
      const double period = (latency_of(*channel) + held * step.all.path) / ring.depth;
      const double refilled =
          lowered_.schedule.grid.persistent ? trips : std::max(0.0, trips - ring.depth + held);
      waiting = std::max(waiting, refilled * (period - step.all.path));
    }
    walk.loops.add(step.all, trips);
    walk.loops.path += waiting;
  }

  void add_op(const Op& op, double ready, Walk& walk) const {
    const auto found = lowered_.work.of.find(&op);
    const Work work = found == lowered_.work.of.end() ? Work{} : found->second;
    if (op.opcode == Opcode::Dot || op.opcode == Opcode::ToShared) walk.wait_until(0);
    occupy(work, op.opcode == Opcode::Issue || is_warpgroup_dot(op), walk);
    switch (op.opcode) {
      case Opcode::Load:
        walk.arrivals[&op] =
            std::max(ready, walk.issued_from) +
            (op.result()->type.is_scalar() ? rates_.scalar_latency : miss_ + rates_.load_latency);
        return;
      case Opcode::Copy:
        if (work.exchanges > 0) walk.stall(miss_ + rates_.load_latency);  // Through registers.
        return;
      case Opcode::Dot: return add_dot(op, work, walk);
      case Opcode::Issue: walk.own.busy[kTensor] += work.tensor_cycles / rates_.wgmma_share; return;
      case Opcode::DotWait:
        for (; std::ssize(walk.dots) > op.integer("pending"); walk.dots.pop_front())
          walk.wait_until(walk.dots.front());
        return walk.stall(0);
      case Opcode::Get:
        if (const auto trip = lowered_.work.round_trips.find(op.operands[0]);
            trip != lowered_.work.round_trips.end())
          return walk.stall(trip->second + 2 * rates_.hand_off);
        if (!op.operands[0]->op->flag("columns")) walk.rings.push_back(op.operands[0]);
        return walk.stall(op.operands[0]->op->flag("local")               ? rates_.barrier
                          : lowered_.work.by_tma.contains(op.operands[0]) ? rates_.slot_wait
                                                                          : rates_.copied_slot_wait);
      case Opcode::Acquire:
        // The tensor cores stand idle while an only accumulator goes to the consumers and back.
        if (issues_ && op.operands[0]->op->integer("depth") == 1 && !op.operands[0]->op->flag("columns"))
          walk.loops.path += 2 * rates_.hand_off;
        return walk.stall(lowered_.schedule.team.roles ? rates_.slot_wait : 0);
      case Opcode::ToShared: return walk.stall(rates_.shared_latency + 2 * rates_.barrier);
      // The other roles start on the next tile only now that they have its number.
      case Opcode::Write:
        return walk.stall(op.operands[1]->type.is_scalar() && lowered_.schedule.owners.empty()
                              ? rates_.tma_latency
                              : rates_.hand_off);
      case Opcode::StoreView: return walk.stall(work.exchanges * rates_.store_piece);
      case Opcode::DeferStore: return;
      case Opcode::Barrier: return walk.stall(op.flag("drain") ? rates_.store_drain : rates_.barrier);
      default: break;
    }
    if (work.exchanges > 0) walk.wait_until(walk.now() + work.exchanges * rates_.shared_latency);
    if (work.barriers > 0) walk.stall(work.barriers * rates_.barrier);
  }

  void occupy(const Work& work, bool in_background, Walk& walk) const {
    const double instructions = work.instructions + work.accesses * rates_.address_instructions;
    const double in_scheduler = std::max(1.0, static_cast<double>(warps_) / kSchedulers);
    const double special = work.special * kWarpSize / rates_.special_lanes;
    const double banks = work.bank_rows * warps_ / rates_.bank_rows;
    walk.open[kIssue] += instructions * std::max(rates_.cycles_per_instruction, in_scheduler);
    walk.open[kSpecial] += special * kSchedulers * in_scheduler;
    if (!in_background) walk.open[kBanks] += banks;
    walk.own.busy[kIssue] += instructions * warps_ / rates_.instructions;
    walk.own.busy[kSpecial] += special * warps_;
    walk.own.busy[kBanks] += banks;
    walk.own.busy[kL2] += work.bytes * share_ / rates_.l2_bytes;
  }

  void add_dot(const Op& dot, const Work& work, Walk& walk) const {
    const double busy =
        work.tensor_cycles * share_ / (is_warpgroup_dot(dot) ? rates_.wgmma_share : rates_.mma_share);
    walk.own.busy[kTensor] += busy;
    const double alone = busy * std::max(1.0, static_cast<double>(kSchedulers) / warps_);
    if (!is_warpgroup_dot(dot))
      return walk.wait_until(std::max(walk.now(), walk.own.path + alone) + rates_.mma_latency);
    if (work.barriers > 0) walk.stall(work.barriers * rates_.barrier);
    walk.tensor_free_at = std::max(walk.tensor_free_at, walk.own.path) +
                          std::max(alone, work.bank_rows * warps_ / rates_.bank_rows);
    walk.dots.push_back(walk.tensor_free_at + rates_.wgmma_latency);
    if (dot.flag("async")) return walk.stall(0);
    walk.wait_until(walk.dots.back());
    walk.dots.clear();
    walk.stall(0);
  }

  const Lowered& lowered_;
  double trips_;
  double miss_;  ///< What each access to a tile waits beyond L2's latency.
  const Rates& rates_;
  int groups_;
  int warps_;            ///< In each of them.
  double share_;         ///< Of the role's work.
  bool issues_ = false;  ///< Its one thread keeps all of the tensor cores busy.
};

double wanted_registers(const KernelWork& work, const Rates& rates) {
  return rates.index_registers + rates.address_registers * work.addresses + work.live_registers;
}

/// How many blocks fit an SM, by their shared and tensor memory and their likely registers.
int resident_blocks(const Lowered& lowered, const Rates& rates) {
  const Schedule& schedule = lowered.schedule;
  const double registers = std::min(kMostRegistersInThread, wanted_registers(lowered.work, rates));
  const int by_registers =
      schedule.team.roles ? schedule.blocks_per_sm
                          : static_cast<int>(kRegistersInSm / (registers * schedule.warps() * kWarpSize));
  return std::max(1, std::min({by_registers, kSharedBytesInSm / (lowered.memory.bytes + kReservedBytes),
                               kMostResidentWarps / schedule.warps(),
                               kTensorColumns / std::max(1, lowered.memory.tensor.allocated)}));
}

Stretch of_all_roles(const Lowered& lowered, double trips, double miss, const Rates& rates) {
  const Schedule& schedule = lowered.schedule;
  Stretch program;
  for (const auto& role : lowered.kernel.body->ops) {
    if (role->opcode != Opcode::Role) continue;
    const int warps = role->flag("one_thread") ? 1 : static_cast<int>(role->integer("warps"));
    const Stretch part = RolePricer(lowered, trips, miss, rates, warps).of_program(role->region());
    program = part.path > program.path ? beside(part, program, 1, rates.overlap_of_roles)
                                       : beside(program, part, 1, rates.overlap_of_roles);
  }
  if (!schedule.team.roles) {
    program = RolePricer(lowered, trips, miss, rates, schedule.warps()).of_program(*lowered.kernel.body);
    const int share = kRegistersInSm / (schedule.warps() * kWarpSize);
    const double limit = std::min<double>(kMostRegistersInThread, share);
    program.add(Stretch(program),
                rates.spilling * std::max(0.0, wanted_registers(lowered.work, rates) / limit - 1));
  }
  if (schedule.grid.persistent && schedule.grid.lengths_are_loaded)
    program.add(Stretch(program), rates.imbalance);
  return program;
}

}  // namespace

void Stretch::add(const Stretch& other, double times) {
  path += times * other.path;
  for (size_t unit = 0; unit < busy.size(); ++unit) busy[unit] += times * other.busy[unit];
}

double likely_trips(const Op& loop, double trips) {
  if (loop.attributes.contains("trips")) return loop.real("trips");
  if (const auto constant = trip_count(loop)) return static_cast<double>(*constant);
  return is_innermost_loop(loop) ? trips : std::min(trips, kMostOuterTrips);
}

ProgramPrice::ProgramPrice(const Lowered& lowered, double trips, const Rates& rates)
    : rates_(rates),
      program_(of_all_roles(lowered, trips, 0, rates)),
      misses_(of_all_roles(lowered, trips, rates.hbm_latency, rates).path - program_.path),
      once_(rates.launch),
      resident_blocks_(resident_blocks(lowered, rates)) {
  (lowered.schedule.grid.persistent ? once_ : program_.path) +=
      lowered.schedule.team.roles ? rates.start_with_roles + rates.tma_latency : rates.start;
}

double ProgramPrice::of_launch(double programs_per_sm, double hbm_bytes) const {
  // The busiest SM's. Its blocks drift out of step, so a short last wave still overlaps the one before.
  const double programs = std::ceil(programs_per_sm);
  const double together = std::min<double>(programs, resident_blocks_);
  // Programs that run at once all wait for a tile that any of them misses.
  Stretch program = program_;
  const double l2_bytes = std::max(1.0, program.busy[kL2] * rates_.l2_bytes);
  program.path += misses_ * std::min(1.0, together / programs + hbm_bytes / l2_bytes);
  const double on_sms =
      programs / together * beside(program, program, together - 1, rates_.overlap_of_blocks).path;
  const double in_hbm = programs_per_sm * hbm_bytes / rates_.hbm_bytes;
  return once_ + std::pow(std::pow(on_sms, rates_.overlap_of_hbm) + std::pow(in_hbm, rates_.overlap_of_hbm),
                          1 / rates_.overlap_of_hbm);
}

}  // namespace tilewright
