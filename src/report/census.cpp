#include "report/census.h"

#include <algorithm>
#include <cmath>

#include "analysis/effects.h"
#include "analysis/slice.h"

namespace tilewright {
namespace {

constexpr int kSampledPrograms = 32;
constexpr int kSampledIterations = 3;
/// Of an access's samples, those whose addresses are evaluated too.
constexpr int kSampledTiles = 3;
constexpr int64_t kGuessedTrips = 16;
/// A score that is this low has no weight in a softmax.
constexpr double kMaskedScore = -1e3;
/// The multiples of these fill [0, 1) evenly, and each apart from the others.
constexpr std::array kSpreads{0.6180339887, 0.4142135624, 0.7320508076, 0.2360679775};

double spread(int sequence, int index) { return std::fmod(0.5 + index * kSpreads[sequence], 1.0); }

std::optional<double> constant_real(const Value* value) {
  while (value->is(Opcode::Splat) || value->is(Opcode::Broadcast)) value = value->op->operands[0];
  return value->is(Opcode::Constant) && value->type.is_float() ? std::optional(value->op->real("value"))
                                                               : std::nullopt;
}

/// An iteration is idle if each of these conditions has its `idle` value in every element.
struct IdleTest {
  struct Condition {
    const Value* mask;
    int64_t idle;
  };
  const Op* place;
  std::vector<Condition> conditions;
};

/// Whether a dot of the loop takes its weights from `select`.
bool gates_dots(const Op& select, const std::vector<Op*>& ops) {
  const auto feeds = [](const Op& from, const Op& to) {
    return std::ranges::any_of(to.operands, [&](const Value* operand) {
      return is_computed_from(*operand, [&](const Op& op) { return &op == &from; });
    });
  };
  return std::ranges::any_of(ops,
                             [&](const Op* op) { return op->opcode == Opcode::Dot && feeds(select, *op); });
}

std::vector<IdleTest> idle_tests_of(const Op& loop) {
  if (loop.opcode != Opcode::For || !is_innermost_loop(loop)) return {};
  const std::vector<Op*> ops = all_ops(loop.region());
  std::vector<IdleTest> tests;
  IdleTest accesses{nullptr, {}};
  for (const Op* op : ops) {
    if (op->has(kReads | kWrites | kEffect) && op->opcode != Opcode::Load && op->opcode != Opcode::Store)
      return {};
    if (op->has(kReads | kWrites) && op->operands[0]->type.is_tensor()) {
      if (op->parent != &loop.region()) return {};
      if (accesses.place == nullptr) accesses.place = op;
      accesses.conditions.push_back({op->operands[op->opcode == Opcode::Load ? 1 : 2], 0});
    }
  }
  if (accesses.place != nullptr) tests.push_back(std::move(accesses));
  if (std::ranges::any_of(ops, [](const Op* op) { return op->has(kWrites); })) return tests;
  for (const auto& op : loop.region().ops) {
    if (op->opcode != Opcode::Select || !op->result()->type.is_tensor()) continue;
    const auto if_true = constant_real(op->operands[1]), if_false = constant_real(op->operands[2]);
    const auto drops = [](std::optional<double> fill, std::optional<double> other) {
      return fill && (*fill <= kMaskedScore || (*fill == 0 && !other));
    };
    if ((drops(if_true, if_false) || drops(if_false, if_true)) && gates_dots(*op, ops))
      tests.push_back({op.get(), {{op->operands[0], drops(if_false, if_true) ? 0 : 1}}});
  }
  return tests;
}

class CensusTaker {
 public:
  CensusTaker(const Kernel& kernel, const Launch& launch, const ReadInteger& read) {
    walk(*kernel.body, [&](const Op& op) {
      census_.runs[&op] = 0;
      if (is_loop(op)) idle_tests_[&op] = idle_tests_of(op), census_.loops[&op];
    });
    for (int i = 0; i < kSampledPrograms; ++i) {
      Grid program{};
      for (int axis = 0; axis < 3; ++axis) {
        const double where = axis == 0 ? (i + spread(3, i)) / kSampledPrograms : spread(axis, i);
        program[axis] = static_cast<int64_t>(where * static_cast<double>(launch.grid[axis]));
      }
      IndexEvaluator values(kernel, launch, read, program);
      visit(*kernel.body, values, 1.0 / kSampledPrograms);
    }
    for (const auto& [op, tiles] : tiles_) {
      AccessCensus& access = census_.accesses[op];
      access.bytes *= tiles.distinct / tiles.active;
      access.waste = tiles.sectors * kSectorBytes / tiles.distinct / bytes_of(op->operands[0]->type.scalar);
    }
  }

  Census take() { return std::move(census_); }

 private:
  /// Sums over the tiles of one access whose addresses were evaluated.
  struct Tiles {
    int count = 0;
    double active = 0, distinct = 0, sectors = 0;
  };

  void visit(const Block& block, IndexEvaluator& values, double weight) {
    for (const auto& op : block.ops) {
      census_.runs[op.get()] += weight;
      if ((is_division(*op) || op->opcode == Opcode::Load) && op->result()->type.is_scalar())
        census_.set_bits[op.get()] |= values.scalar(*op->result()).value_or(-1);
      if (is_loop(*op))
        visit_loop(*op, values, weight);
      else if (op->opcode == Opcode::If)
        visit_branch(*op, values, weight);
      else if (op->opcode == Opcode::Load || op->opcode == Opcode::Store || is_atomic(*op))
        visit_access(*op, values, weight);
    }
  }

  void visit_branch(const Op& branch, IndexEvaluator& values, double weight) {
    const auto condition = values.scalar(*branch.operands[0]);
    for (const int way : {0, 1}) {
      values.enter(branch.region(way));
      if (!condition || (*condition == 0) == (way == 1))
        visit(branch.region(way), values, condition ? weight : weight / 2);
    }
  }

  void visit_loop(const Op& loop, IndexEvaluator& values, double weight) {
    const auto counted = values.trips(loop);
    const int64_t trips = counted.value_or(kGuessedTrips);
    LoopCensus& own = census_.loops[&loop];
    own.is_guess |= !counted;
    own.trips += weight * static_cast<double>(trips);
    const bool samples_once = loop.opcode == Opcode::While || !is_innermost_loop(loop);
    const int64_t samples = std::min<int64_t>(trips, samples_once ? 1 : kSampledIterations);
    const double offset = spread(0, visits_[&loop]++);
    for (int64_t i = 0; i < samples; ++i) {
      const double each = static_cast<double>(trips) / static_cast<double>(samples);
      values.enter_iteration(loop, static_cast<int64_t>((static_cast<double>(i) + offset) * each));
      visit(*loop.regions.back(), values, weight * each);
      if (const Op* mask = counted ? idle_mask(loop, values) : nullptr)
        own.idle_trips += weight * each, own.idle_mask = mask;
    }
    if (own.idle_mask == nullptr || trips == 0) return;
    values.enter_iteration(loop, 0);
    own.idles_first |= idle_mask(loop, values) != nullptr;
    values.enter_iteration(loop, trips - 1);
    own.idles_last |= idle_mask(loop, values) != nullptr;
  }

  const Op* idle_mask(const Op& loop, IndexEvaluator& values) const {
    const auto holds = [&](const IdleTest::Condition& condition) {
      const auto mask = values.of(*condition.mask);
      return mask && std::ranges::count(mask->elements, 1 - condition.idle) == 0;
    };
    for (const IdleTest& test : idle_tests_.at(&loop))
      if (std::ranges::all_of(test.conditions, holds)) return test.place;
    return nullptr;
  }

  void visit_access(const Op& op, IndexEvaluator& values, double weight) {
    const Type& type = op.operands[0]->type;
    const auto mask =
        op.opcode == Opcode::AtomicCas ? nullptr : values.of(*op.operands[is_pointer_load(op) ? 1 : 2]);
    const double share = mask ? static_cast<double>(std::ranges::count(mask->elements, 1)) /
                                    static_cast<double>(mask->elements.size())
                              : 1;
    AccessCensus& access = census_.accesses[&op];
    access.bytes += weight * share * static_cast<double>(type.elements() * bytes_of(type.scalar));
    if (share == 0 || (tiles_.contains(&op) && tiles_[&op].count >= kSampledTiles)) return;
    const auto pointers = values.of(*op.operands[0]);
    if (!pointers) return;

    std::vector<int64_t> addresses = pointers->expanded(type.shape).elements;
    if (mask) {
      const IndexTile active = mask->expanded(type.shape);
      size_t kept = 0;
      for (size_t i = 0; i < addresses.size(); ++i)
        if (active.elements[i] != 0) addresses[kept++] = addresses[i];
      addresses.resize(kept);
    }
    Tiles& tiles = tiles_[&op];
    ++tiles.count;
    tiles.active += static_cast<double>(addresses.size());
    std::ranges::sort(addresses);
    addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
    tiles.distinct += static_cast<double>(addresses.size());
    const auto sector_of = [&](size_t i) { return addresses[i] / static_cast<int64_t>(kSectorBytes); };
    for (size_t i = 0; i < addresses.size(); ++i)
      tiles.sectors += i == 0 || sector_of(i) != sector_of(i - 1) ? 1 : 0;
    if (addresses.size() > 1)
      access.step = static_cast<int64_t>(static_cast<uint64_t>(addresses[1]) - addresses[0]);
  }

  Census census_;
  std::unordered_map<const Op*, std::vector<IdleTest>> idle_tests_;
  std::unordered_map<const Op*, Tiles> tiles_;
  std::unordered_map<const Op*, int> visits_;
};

}  // namespace

void Census::scale_loop(const Op& loop, double factor) {
  loops.at(&loop).trips *= factor;
  for (const Op* op : all_ops(*loop.regions.back())) {
    runs.at(op) *= factor;
    if (is_loop(*op)) loops.at(op).trips *= factor;
    if (accesses.contains(op)) accesses.at(op).bytes *= factor;
  }
}

Census take_census(const Kernel& kernel, const Launch& launch, const ReadInteger& read) {
  return CensusTaker(kernel, launch, read).take();
}

}  // namespace tilewright
