#include "grid/price_tiling.h"

#include <algorithm>
#include <cmath>

#include "grid/jam_iterations.h"
#include "grid/scalar_copies.h"
#include "layout/hardware_layouts.h"
#include "schedule/cost_model.h"
#include "target/rates.h"

namespace tilewright {
namespace {

using Step = TilingStep::Kind;

// ---- The card. No launch is told which it has, so these are an H100's ----
constexpr int64_t kSms = kPricedSms;
constexpr int64_t kMemoryBytesInCycle = 1720;
/// What is read again is still in L2 if no more than this was read meanwhile, and is gone at the second.
constexpr int64_t kSurelyCached = 18 << 20, kSurelyEvicted = 45 << 20;
constexpr double kMemoryLatency = 800;
constexpr double kCyclesToStartBlock = 137;  ///< An SM starts blocks no faster, however little they do.
constexpr double kLanes = 128;
constexpr double kBankRowBytes = 128;
constexpr double kMostBlocks = 32, kMostWarps = 64;

// ---- Fitted together to timings of the suite `drafts`, for this model and not the scheduler's ----
constexpr double kBytesLostInRun = 8;
constexpr double kCyclesOfStep = 40;           ///< To hand on a slot of the ring.
constexpr double kCyclesOfShallowRing = 120;   ///< More, if a chain's slots are so large that few fit.
constexpr double kShareBesideDots = 0.8;       ///< Of a loop's arithmetic, what its dots do not hide.
constexpr double kSecondFromRegisters = 1.75;  ///< What wgmma loses if that operand is stored first.
constexpr double kFirstBytesInCycle = 64;  ///< How fast a transposed dot's first operand gets into registers.
constexpr double kDisputedDots = 1.1;
constexpr double kIdleForEachDoubling = 0.25;  ///< Of members that wait for the longest of them.
constexpr double kCacheBytesInCycle = 44;      ///< To one SM.
constexpr double kShareOfWgmma = 0.9, kShareOfMma = 0.55;
constexpr double kStart = 635, kStartWithRoles = 1290, kWaitForSlot = 98, kWaitForCopies = 181;
constexpr double kInstructionsInCycle = 2.8;  ///< Of an SM.
constexpr double kCyclesOfInstruction = 3.2;  ///< Of a warp by itself.
constexpr double kInstructionsOfAccess = 6.7, kIndexRegisters = 30;
constexpr double kCyclesOfReduction = 150;
constexpr double kInstructionsOfReduction = 12;
constexpr double kRegistersOfAddress = 2;
constexpr double kSpilling = 4;
/// An estimate, for a block that finds that another has its work.
constexpr double kCyclesToLeave = 1500;

// ---- What a re-tiled program may hold ----
constexpr double kMostAccumulatorBytes = 128 << 10;
/// With the operands in registers: of a lone accumulator, and of several.
constexpr double kMostBytesOfOneDot = 160 << 10, kMostBytesOfSeveralDots = 136 << 10;
constexpr double kMostBytesInStep = 48 << 10;
constexpr double kLeastSlots = 3, kBytesOfEpilogue = 32 << 10;
constexpr double kMostElementsInThread = 32;
/// In a kernel with dots, of a tile that is computed before or after them.
constexpr double kMostElementsBesideDots = 128;
constexpr double kMostDataRegisters = 128;
/// With more in one pass, ptxas takes all of a thread's registers, and there was nothing to gain.
constexpr double kMostArithmetic = 1024;
/// For the sums and the loaded tiles of an epilogue that stores several results.
constexpr double kMostRegistersInEpilogue = 160;
constexpr double kMostRingBytes = 128 << 10;

// Products of these stay inside int64.
constexpr int64_t kMostPrograms = int64_t{1} << 30, kMostTrips = int64_t{1} << 16;

/// The time of two things that overlap, though never perfectly.
double overlapped(double a, double b) { return std::pow(std::pow(a, 4) + std::pow(b, 4), 0.25); }
Amount overlapped(Amount a, Amount b) { return most(a, b) + least(a, b) / 8; }

Amount product(Amount a, Amount b, int64_t limit) { return least(a * b, limit); }

}  // namespace

TilingPrice::TilingPrice(const Profile& profile, const Tiling& tiling, int warps, const Target& target)
    : profile_(profile),
      tiling_(tiling),
      warps_(tiling.has(Step::Warps) ? static_cast<int>(tiling.factor(Step::Warps)) : warps),
      target_(target),
      factors_(profile.extents.size(), 1) {
  for (const TilingStep& step : tiling.steps) {
    if (step.kind == Step::Merge) factors_[step.axis] = static_cast<double>(step.factor);
    if (step.kind == Step::Split) factors_[profile.parts.value_or(0)] = 2 / static_cast<double>(step.factor);
  }
  const bool has_dots = profile.has_dots();
  resident_ = has_dots ? 2 : static_cast<int64_t>(std::min(kMostBlocks, kMostWarps / warps_));
  if (tiling.has(Step::Resident)) resident_ = std::min(resident_, tiling.factor(Step::Resident));
  for (const Scope& scope : profile.scopes)
    passes_.push_back(has_dots ? price_dots(scope) : price_rows(scope));
  passes_[0].latency += has_dots ? kStartWithRoles : kStart;
  const double leaving = kCyclesToLeave * (std::max(scaled({1, profile.keyed}), 1.0) - 1);
  passes_[0].busy += leaving, passes_[0].latency += leaving;
  fits_ &= scaled({1, profile.provisional}) <= kMostScalarCopies;

  for (const TilingStep& step : tiling.steps)
    if (step.kind < Step::Resident) percent_ += std::llround(std::log2(step.factor));
  if (has_dots) fits_ &= registers_in_epilogue() <= kMostRegistersInEpilogue;
  if (!has_dots)
    for (const Count& tile : profile.tiles) fits_ &= scaled(tile) <= kMostElementsInThread * 32 * warps_;
}

int TilingPrice::warps_for_dots(const Profile& profile, const Tiling& tiling) {
  const TilingPrice price(profile, tiling, 4, {});
  for (const Scope& scope : profile.scopes)
    for (const DotProfile& dot : scope.dots) {
      const double rows = price.scaled(tiling.has(Step::Transpose) ? dot.columns : dot.rows);
      if (rows >= 128 || price.scaled(dot.rows) * price.scaled(dot.columns) >= 128 * 128) return 8;
    }
  return 4;
}

double TilingPrice::scaled(const Count& count) const {
  double amount = count.amount;
  for (size_t k = 0; k < factors_.size(); ++k)
    if ((count.along >> k & 1) != 0) amount *= factors_[k];
  return amount;
}

/// Those that it must hold whole. With one store, it takes an element at a time through its arithmetic.
double TilingPrice::registers_in_epilogue() const {
  double sums = 0, loaded = 0, stores = 0;
  for (const Scope& scope : profile_.scopes)
    for (const Count& bytes : scope.held) sums += scaled(bytes) / 4;
  for (const AccessProfile& access : profile_.scopes[0].accesses) {
    if (scaled(access.elements) < sums / 2) continue;
    (access.is_load ? loaded : stores) += access.is_load ? scaled(access.elements) : 1;
  }
  return stores > 1 && loaded > 0 ? (sums + loaded) / (32 * warps_) : 0;
}

double TilingPrice::deepening(const Scope& scope) const {
  if (scope.kind != Scope::Kind::ChainOfDots) return 1;
  return static_cast<double>(tiling_.factor(Step::Deepen)) / static_cast<double>(tiling_.factor(Step::Cut));
}

double TilingPrice::moved_bytes(const AccessProfile& access, const Scope& scope) const {
  return scaled(access.elements) * access.element_bytes * deepening(scope);
}

double TilingPrice::waste(const AccessProfile& access, const Scope& scope) const {
  return 1 + kBytesLostInRun / (scaled(access.run) * (access.run_goes_on ? deepening(scope) : 1));
}

void TilingPrice::add_dot(const DotProfile& dot, const Scope& scope, DotLoad& load) {
  const bool in_loop = scope.parent >= 0, transposed = tiling_.has(Step::Transpose) && in_loop;
  const double rows = scaled(transposed ? dot.columns : dot.rows),
               columns = scaled(transposed ? dot.rows : dot.columns);
  if (!dot.on_tensor_cores) {
    // A thread loads a row and a column from shared memory for its square of products.
    load.arithmetic +=
        rows * columns * dot.depth / kLanes * (1 + 2 / std::sqrt(rows * columns / (32 * warps_)));
    fits_ &= rows * columns <= 128 * 128;
    return;
  }
  const double depth_bytes = dot.depth * deepening(scope) * dot.element_bytes;
  const bool on_wgmma = target_.has_wgmma && rows >= 64;
  const double cycles =
      rows * columns * depth_bytes / kTensorBytes / (on_wgmma ? kShareOfWgmma : kShareOfMma);
  load.tensor +=
      cycles * (on_wgmma && in_loop && dot.needs_registers[transposed ? 0 : 1] ? kSecondFromRegisters : 1);
  load.banks += std::ceil(rows / 64) * (std::min(rows, 64.0) + columns) * depth_bytes / kBankRowBytes;
  if (dot.needs_registers[transposed ? 1 : 0]) {
    load.operand_bytes += rows * depth_bytes;
    if (transposed && !dot.unpacks_second) load.tensor += rows * depth_bytes / kFirstBytesInCycle;
  }
  fits_ &= rows <= 256 && columns <= 256 && depth_bytes >= kBytesOfDepth;
}

TilingPrice::Pass TilingPrice::price_dots(const Scope& scope) {
  const double deep = deepening(scope);
  DotLoad load;
  double accumulators = 0, traffic = 0, slot = 0;
  for (const auto& [elements, ops] : scope.arithmetic)
    load.arithmetic += scaled(elements) * ops * deep / kLanes;
  for (const Count& bytes : scope.held) accumulators += scaled(bytes);
  for (const DotProfile& dot : scope.dots) add_dot(dot, scope, load);
  for (const AccessProfile& access : scope.accesses) {
    traffic += moved_bytes(access, scope) * waste(access, scope);
    if (access.is_load) slot += moved_bytes(access, scope);
    if (scope.dots.empty())
      fits_ &=
          scaled(access.elements) <= std::max(access.elements.amount, kMostElementsBesideDots * 32 * warps_);
  }

  // Members whose lengths differ keep what their loop carries beside its update.
  const bool is_disputed = scaled({1, scope.length}) > 1 && !scope.dots.empty();
  const double held = accumulators * (is_disputed ? 1.5 : 1) + load.operand_bytes;
  const double room = target_.has_wgmma ? 1 : 0.5;
  fits_ &=
      accumulators <= room * kMostBytesOfSeveralDots &&
      held <= room * (scope.dots.size() == 1 && !is_disputed ? kMostBytesOfOneDot : kMostBytesOfSeveralDots);
  if (scope.parent >= 0)
    fits_ &= slot * kLeastSlots <= target_.shared_bytes - kBytesOfEpilogue &&
             (deep <= 1 || slot <= kMostBytesInStep);
  // Members that take turns hold two copies of what their loop carries.
  if (held * (scaled({1, scope.turns}) > 1 ? 2 : 1) > kMostAccumulatorBytes / 2) resident_ = 1;

  // Jammed, it holds two products beside their sum, which takes two groups and all of an SM's registers.
  const bool is_jammed = scope.kind == Scope::Kind::RescaledProduct && tiling_.has(Step::Jam);
  if (is_jammed) {
    fits_ &= target_.has_wgmma && warps_ == 2 * kWarpsInGroup && accumulators <= kMostAccumulatorBytes &&
             2 * slot * kLeastSlots <= target_.shared_bytes - kBytesOfEpilogue / 2;
    resident_ = 1;
  }

  double busy = overlapped(
      overlapped(load.tensor + kShareBesideDots / (is_jammed ? 2 : 1) * load.arithmetic, load.banks),
      traffic / kCacheBytesInCycle);
  if (!scope.dots.empty()) busy += kCyclesOfStep;
  if (scope.kind == Scope::Kind::ChainOfDots && slot > kMostBytesInStep) busy += kCyclesOfShallowRing;
  if (is_disputed) busy *= kDisputedDots;
  if (accumulators > 1.5 * kMostAccumulatorBytes) busy *= kSpilling;
  const double latency = busy + (scope.dots.empty() ? 0 : kWaitForSlot) +
                         kCyclesOfReduction * static_cast<double>(scope.reductions.size());
  const double steps = std::max(1 / deep, 1.0);
  return {static_cast<int64_t>(std::max(deep, 1.0)), busy * steps, latency * steps};
}

TilingPrice::Pass TilingPrice::price_rows(const Scope& scope) {
  const bool is_stream = scope.kind == Scope::Kind::StreamOfLoads;
  const auto jam = static_cast<double>(is_stream ? tiling_.factor(Step::Jam) : 1);
  const auto stages = static_cast<double>(is_stream ? tiling_.factor(Step::Stages) : 1);
  const double threads = 32.0 * warps_;
  bool is_held_up = false;
  double instructions = scope.scalar_ops, bytes = 0, loaded = 0, registers = 0, waits = 0;
  for (const auto& [elements, ops] : scope.arithmetic)
    instructions += std::max(scaled(elements) / threads, 1.0) * ops;
  fits_ &= instructions <= kMostArithmetic && jam * instructions <= 2 * kMostArithmetic;
  for (const Count& results : scope.reductions)
    instructions += kInstructionsOfReduction * std::ceil(scaled(results) / warps_ / 2);
  for (const Count& held : scope.held) registers += scaled(held) / 4 / threads;
  for (const AccessProfile& access : scope.accesses) {
    const double in_thread = std::max(scaled(access.elements) / threads, 1.0);
    const double vector = std::min<double>(access.vector, in_thread);
    // A ring's copy and the read from it are two accesses.
    instructions += kInstructionsOfAccess * in_thread / vector * (access.is_load && stages > 1 ? 2 : 1);
    bytes += moved_bytes(access, scope) * waste(access, scope);
    if (!access.is_load) continue;
    waits = std::max(waits, access.is_gather ? 2.0 : 1.0);
    is_held_up |= access.in_branch;
    loaded += moved_bytes(access, scope);
    const double words = std::max(vector * access.element_bytes / 4, 1.0);
    registers += in_thread / vector * (jam > 1 && stages == 1 ? jam * (words + kRegistersOfAddress) : words);
    if (stages > 1) fits_ &= vector * access.element_bytes >= 4 && !access.is_gather;
  }
  const double ring = stages > 1 ? loaded * jam * stages : 0;
  fits_ &= registers <= kMostDataRegisters &&
           ring <= std::min<double>(kMostRingBytes, target_.shared_bytes - kBytesOfEpilogue);
  const double resident = std::min(kRegistersInSm / threads / std::min(kIndexRegisters + registers, 255.0),
                                   target_.shared_bytes / std::max(ring, 1.0));
  resident_ = std::clamp<int64_t>(static_cast<int64_t>(resident), 1, resident_);

  const double longest = 1 + kIdleForEachDoubling * std::log2(std::max(scaled({1, scope.length}), 1.0));
  const double alone =
      instructions * kCyclesOfInstruction + kCyclesOfReduction * static_cast<double>(scope.reductions.size());
  const double busy =
      jam * std::max(longest * instructions * warps_ / kInstructionsInCycle, bytes / kCacheBytesInCycle);
  // A ring's copies are in flight while the program computes.
  const double latency = stages > 1 ? std::max(jam * alone + kWaitForCopies, kMemoryLatency / (stages - 1))
                                    : jam * (alone + loaded / kCacheBytesInCycle) +
                                          (is_held_up ? jam : 1) * waits * kMemoryLatency;
  return {static_cast<int64_t>(jam), busy, std::max(busy, longest * latency),
          jam > 1 ? alone + waits * kMemoryLatency : 0};
}

/// Each byte is counted once, since L2 serves the other programs that want it.
Amount TilingPrice::memory_time(const UserLaunch& shape, const std::vector<Amount>& trips,
                                Amount programs) const {
  Amount time = 0;
  for (size_t s = 0; s < profile_.scopes.size(); ++s) {
    const Scope& scope = profile_.scopes[s];
    std::map<std::pair<Dependence::Set, bool>, std::pair<double, double>> groups;
    for (const AccessProfile& access : scope.accesses) {
      if (access.is_gather && profile_.has_dots()) continue;
      auto& [bytes, in_program] = groups[{access.elements.along, access.repeats}];
      bytes +=
          access.elements.amount * access.element_bytes * (profile_.has_dots() ? 1 : waste(access, scope));
      in_program += moved_bytes(access, scope);
    }
    for (const auto& [key, sizes] : groups) {
      Amount tiles = trips[s];
      for (size_t k = 0; k < factors_.size(); ++k)
        if ((key.first >> k & 1) != 0) tiles = product(tiles, shape.extents[k], kMostPrograms << 2);
      Amount own = tiles * std::llround(sizes.first) / kMemoryBytesInCycle;
      if (key.second) {
        const Amount between = least(programs, resident_ * kSms) * trips[s] * std::llround(sizes.second);
        own =
            own * least(most(between - kSurelyCached, 0) / ((kSurelyEvicted - kSurelyCached) / 16), 16) / 16;
      }
      time = time + own;
    }
  }
  return time;
}

Amount TilingPrice::of(const UserLaunch& shape) const {
  Amount programs = 1;
  for (size_t k = 0; k < factors_.size(); ++k) {
    const Amount extent = factors_[k] < 1 ? shape.extents[k] * std::llround(1 / factors_[k])
                                          : divide_up(shape.extents[k], std::llround(factors_[k]));
    const bool is_keyed = (profile_.keyed >> k & 1) != 0 && factors_[k] > 1;
    programs = product(programs, is_keyed ? extent + shape.keys : extent, kMostPrograms);
  }
  Amount busy = 0, latency = 0;
  std::vector<Amount> trips;
  for (size_t s = 0; s < passes_.size(); ++s) {
    const Pass& pass = passes_[s];
    const int parent = profile_.scopes[s].parent;
    const Amount entries = parent < 0 ? 1 : trips[parent];
    trips.push_back(parent <= 0 ? shape.trips[s] : product(entries, shape.trips[s], kMostTrips));
    const bool leaves_some = pass.remainder > 0;
    const Amount whole =
        leaves_some ? shape.trips[s] / pass.iterations : divide_up(shape.trips[s], pass.iterations);
    const int64_t members = std::llround(scaled({1, profile_.scopes[s].turns}));
    const Amount passes = product(entries, members > 1 ? whole + members : whole, kMostTrips);
    const Amount left = leaves_some ? entries * (shape.trips[s] - whole * pass.iterations) : 0;
    busy = busy + passes * std::llround(pass.busy) +
           left * std::llround(pass.busy / static_cast<double>(pass.iterations));
    latency = latency + passes * std::llround(pass.latency) + left * std::llround(pass.remainder);
  }
  const Amount rounds = divide_up(programs, kSms);
  const Amount on_sm =
      most(rounds * most(busy, std::llround(kCyclesToStartBlock)), divide_up(rounds, resident_) * latency);
  return overlapped(on_sm, memory_time(shape, trips, programs)) / 100 * percent_;
}

}  // namespace tilewright
