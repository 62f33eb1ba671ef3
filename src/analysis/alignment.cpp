#include "analysis/alignment.h"

#include <algorithm>

#include "analysis/uses.h"

namespace tilewright {
namespace {

constexpr int64_t kMaxDivisor = int64_t{1} << 30;

size_t axes_of(const Type& type) { return std::max<size_t>(1, type.shape.size()); }
int64_t unit_of(const Type& type) { return type.pointer ? bytes_of(type.scalar) : 1; }

int64_t divisor_of(int64_t number) {
  const auto bits = static_cast<uint64_t>(number) | static_cast<uint64_t>(kMaxDivisor);
  return static_cast<int64_t>(bits & (~bits + 1));
}

/// What divides the elements at multiples of `run`.
int64_t divisor_at(const AxisFacts& facts, int64_t run, int64_t unit = 1) {
  return run >= facts.consecutive ? facts.divisor : std::min(facts.divisor, run * unit);
}

int64_t falling_run(const AxisFacts& mask) { return std::max(mask.equal, mask.falling); }

/// What holds of a value that may be either.
AxisFacts meet(const AxisFacts& a, const AxisFacts& b, int64_t unit, int64_t longest = kMaxDivisor) {
  const int64_t run = std::min({a.consecutive, b.consecutive, longest});
  return {run, std::min(divisor_at(a, run, unit), divisor_at(b, run, unit)),
          std::min({a.equal, b.equal, longest}), std::min({falling_run(a), falling_run(b), longest}),
          a.dense || b.dense};
}

/// The length of the runs of `x` that no multiple of what divides `edge` falls strictly inside.
int64_t run_between(const AxisFacts& x, const AxisFacts& edge) {
  return std::min({x.consecutive, x.divisor, edge.equal, divisor_at(edge, 1)});
}

/// The falling runs of a mask that is true while `x` is below `edge`.
int64_t falling_below(const AxisFacts& x, const AxisFacts& edge) {
  return std::min({x.consecutive, x.divisor, edge.equal});
}

}  // namespace

Alignment::Alignment(const Kernel& kernel) {
  for (const auto& parameter : kernel.body->arguments)
    facts_[parameter.get()] = {{1, std::min(kernel.divisors[parameter->index], kMaxDivisor), 1}};
  visit(*kernel.body);
}

void Alignment::visit(const Block& block) {
  for (const auto& op : block.ops) {
    if (is_control_flow(*op)) {
      visit_control_flow(*op);
      continue;
    }
    for (const auto& region : op->regions) {
      for (const auto& argument : region->arguments) facts_[argument.get()] = Facts(1);
      visit(*region);
    }
    for (const auto& result : op->results) facts_[result.get()] = transfer(*op, *result);
    if (op->attributes.contains("divisors") && op->results.size() == 1) trust_hint(*op);
    if (op->attributes.contains("nearest")) facts_.at(op->result())[op->integer("nearest")].dense = true;
  }
}

// tl.multiple_of speaks of the runs that stock Triton finds. They are ours only where there is just one.
void Alignment::trust_hint(const Op& op) {
  const Type& type = op.result()->type;
  const std::vector<int64_t>& divisors = op.integers("divisors");
  Facts& facts = facts_.at(op.result());
  for (size_t axis = 0; axis < std::min(facts.size(), divisors.size()); ++axis)
    if (divisors[axis] > 0 && (type.is_scalar() || facts[axis].consecutive == type.shape[axis]))
      facts[axis].divisor = std::max(facts[axis].divisor, divisor_of(divisors[axis]));
}

// Carried values start from what is known of their initial values, and lose facts until nothing changes.
void Alignment::visit_control_flow(const Op& op) {
  if (op.opcode == Opcode::For)
    facts_[op.region().argument(0)] = {
        {1, std::min(of(*op.operands[0], 0).divisor, of(*op.operands[2], 0).divisor), 1}};
  const auto merge_arguments = [&](const Block& region) {
    bool changed = false;
    for (const auto& argument : region.arguments) changed |= merge_sources(*argument);
    return changed;
  };
  do {
    for (const auto& region : op.regions) {
      merge_arguments(*region);
      visit(*region);
    }
  } while (merge_arguments(op.region(0)));
  for (const auto& result : op.results) merge_sources(*result);
}

bool Alignment::merge_sources(const Value& value) {
  bool changed = false;
  for (const Use& source : sources_of(value)) {
    const auto found = facts_.find(value_of(source));
    if (found == facts_.end()) continue;
    const Facts incoming = found->second;
    const auto [entry, added] = facts_.try_emplace(&value, incoming);
    changed |= added;
    for (size_t axis = 0; axis < incoming.size(); ++axis) {
      const AxisFacts merged = meet(entry->second[axis], incoming[axis], unit_of(value.type));
      changed |= merged != entry->second[axis];
      entry->second[axis] = merged;
    }
  }
  return changed;
}

Alignment::Facts Alignment::transfer(const Op& op, const Value& result) const {
  const Type& type = result.type;
  Facts facts(axes_of(type));
  if (type.kind != Type::Kind::Tile) return facts;
  const auto everywhere = [&](const Value& value) {
    int64_t divisor = 1;
    for (const AxisFacts& axis : facts_.at(&value))
      divisor = std::max(divisor, divisor_at(axis, 1, unit_of(type)));
    return divisor;
  };

  switch (op.opcode) {
    case Opcode::Constant:
      if (type.is_integer()) facts[0].divisor = divisor_of(op.integer("value"));
      break;
    case Opcode::Iota: facts[0] = {type.shape[0], divisor_of(op.integer("start")), 1, 1, true}; break;
    case Opcode::Splat:
      for (int axis = 0; axis < type.rank(); ++axis)
        facts[axis] = {1, everywhere(*op.operands[0]), type.shape[axis]};
      break;
    case Opcode::ConvertLayout: return facts_.at(op.operands[0]);
    case Opcode::Broadcast:
      facts = facts_.at(op.operands[0]);
      for (int axis = 0; axis < type.rank(); ++axis)
        if (op.operands[0]->type.shape[axis] == 1)
          facts[axis] = {1, everywhere(*op.operands[0]), type.shape[axis]};
      break;
    case Opcode::Transpose:
      for (int axis = 0; axis < type.rank(); ++axis)
        facts[axis] = of(*op.operands[0], static_cast<int>(op.integers("order")[axis]));
      break;
    case Opcode::Reshape: {
      // An axis inherits from the source axis along which its neighbours are neighbours too.
      const Value& source = *op.operands[0];
      for (AxisFacts& axis : facts) axis.divisor = everywhere(source);
      int64_t stride = type.elements();
      for (int axis = 0; axis < type.rank(); ++axis) {
        const int64_t extent = type.shape[axis];
        stride /= extent;
        int64_t source_stride = type.elements();
        for (int from = 0; from < source.type.rank(); ++from) {
          source_stride /= source.type.shape[from];
          if (source_stride == stride && extent > 1 && source.type.shape[from] > 1)
            facts[axis] = meet(of(source, from), of(source, from), unit_of(type), extent);
        }
      }
      break;
    }
    case Opcode::Load:
      // A thread reads an address that repeats only once.
      for (int axis = 0; axis < type.rank() && !op.flag("volatile"); ++axis)
        facts[axis].equal = std::min({of(*op.operands[0], axis).equal, of(*op.operands[1], axis).equal,
                                      of(*op.operands[2], axis).equal});
      break;
    default:
      if (op.has(kElementwise))
        for (size_t axis = 0; axis < facts.size(); ++axis)
          facts[axis] = elementwise(op, static_cast<int>(axis));
  }
  return facts;
}

AxisFacts Alignment::elementwise(const Op& op, int axis) const {
  AxisFacts result;
  if (op.operands.empty()) return result;
  result.equal = kMaxDivisor;
  for (const Value* operand : op.operands) result.equal = std::min(result.equal, of(*operand, axis).equal);
  const AxisFacts& a = of(*op.operands[0], axis);
  const AxisFacts& b = of(*op.operands.back(), axis);
  const Type& type = op.result()->type;
  const int64_t unit = unit_of(type);

  switch (op.opcode) {
    case Opcode::Add:
    case Opcode::AddPtr:
    case Opcode::Sub: {
      const bool commutes = op.opcode != Opcode::Sub;
      const int64_t run =
          std::max(std::min(a.consecutive, b.equal), commutes ? std::min(a.equal, b.consecutive) : 1);
      result.consecutive = run;
      result.divisor = std::min(divisor_at(a, run, unit), divisor_at(b, run) * unit);
      result.dense = a.dense || (commutes && b.dense);
      break;
    }
    case Opcode::Mul: result.divisor = std::min(divisor_at(a, 1) * divisor_at(b, 1), kMaxDivisor); break;
    case Opcode::Shl: {
      const int64_t shift = std::clamp<int64_t>(constant_integer(*op.operands[1]).value_or(0), 0, 30);
      result.divisor = std::min(divisor_at(a, 1) << shift, kMaxDivisor);
      break;
    }
    case Opcode::ShrS:
    case Opcode::ShrU:
      if (const auto shift = constant_integer(*op.operands[1]); shift && *shift >= 0 && *shift <= 30) {
        result.divisor = std::max<int64_t>(1, divisor_at(a, 1) >> *shift);
        result.equal = std::max(result.equal, std::min({a.consecutive, a.divisor, int64_t{1} << *shift}));
      }
      break;
    case Opcode::RemS:  // Below zero, a run that starts at a multiple of the modulus jumps.
    case Opcode::RemU:
      result.consecutive = op.opcode == Opcode::RemU ? run_between(a, b) : 1;
      result.divisor = std::min(divisor_at(a, result.consecutive), divisor_at(b, 1));
      result.dense = a.dense;
      break;
    case Opcode::DivU:
      result.equal = std::max(result.equal, run_between(a, b));
      // As in `(first + i) * 32 / 128`.
      if (const Op* product = op.operands[0]->op; op.operands[0]->is(Opcode::Mul))
        if (const int64_t by = constant_integer(*product->operands[1]).value_or(0); by == divisor_of(by))
          result.equal = std::max(
              result.equal, std::min(run_between(of(*product->operands[0], axis), b), divisor_at(b, 1) / by));
      [[fallthrough]];
    case Opcode::DivS:
      if (const auto by = constant_integer(*op.operands[1]); by && *by > 0 && divisor_at(a, 1) % *by == 0)
        result.divisor = divisor_at(a, 1) / *by;
      break;
    case Opcode::MinS:
    case Opcode::MaxS: return meet(a, b, unit, result.equal);
    case Opcode::Select: return meet(of(*op.operands[1], axis), b, unit, a.equal);
    case Opcode::Cmp: {
      const std::string relation = op.text("predicate").substr(1);
      if (relation == "lt" || relation == "ge") result.equal = std::max(result.equal, run_between(a, b));
      if (relation == "gt" || relation == "le") result.equal = std::max(result.equal, run_between(b, a));
      if (relation.size() == 2)
        result.falling = relation[0] == 'l' ? falling_below(a, b) : falling_below(b, a);
      break;
    }
    case Opcode::Xor:
      if (const Op* test = op.operands[0]->op; op.operands[0]->is(Opcode::Cmp) &&
                                               constant_integer(*op.operands[1]) == 1 &&
                                               test->text("predicate").size() == 3) {
        const size_t lower = test->text("predicate")[1] == 'l' ? 1 : 0;
        result.falling =
            falling_below(of(*test->operands[lower], axis), of(*test->operands[1 - lower], axis));
      }
      break;
    case Opcode::And:
      if (type.scalar == Scalar::I1) {
        result.falling = std::min(falling_run(a), falling_run(b));
      } else if (const auto mask = constant_integer(*op.operands[1]); mask && *mask % 2 != 0) {
        // Within an aligned run only the low bits count, and the mask keeps them.
        result.consecutive = std::min({a.consecutive, a.divisor, divisor_of(~*mask)});
        result.divisor = divisor_at(a, result.consecutive);
        result.dense = a.dense;
      } else {
        result.divisor = std::max(divisor_at(a, 1), divisor_at(b, 1));
        result.equal = std::max(result.equal, run_between(a, b));
      }
      break;
    case Opcode::ExtS:
    case Opcode::ExtU:
    case Opcode::Trunc:
      // A run that overflows the narrower type is not aligned, so no vector access or run_between trusts it.
      if (type.scalar == Scalar::I1 || op.operands[0]->type.scalar == Scalar::I1) break;
      if (bits_of(type.scalar) >= 32) return a;
      result = meet(a, a, unit, int64_t{1} << (bits_of(type.scalar) - 1));
      break;
    case Opcode::Bitcast: {
      const Type& from = op.operands[0]->type;
      if (from.is_float() || type.is_float()) break;
      if (unit_of(from) == unit) return a;
      result.divisor = divisor_at(a, 1, unit_of(from));
      break;
    }
    default: break;
  }
  return result;
}

int Alignment::dense_axis(const Value& pointers) const {
  const auto score = [&](int axis) {
    return std::tuple(of(pointers, axis).consecutive, of(pointers, axis).dense,
                      pointers.type.shape[axis] > 1);
  };
  int best = pointers.type.rank() - 1;
  for (int axis = best - 1; axis >= 0; --axis)
    if (score(axis) > score(best)) best = axis;
  return best;
}

int Alignment::line_width(const Value& pointers, int axis) const {
  return static_cast<int>(
      std::min(of(pointers, axis).consecutive, kLineBytes / bytes_of(pointers.type.scalar)));
}

int Alignment::vector_width(const Value& pointers, const Value& mask, int axis, bool ragged) const {
  const AxisFacts& facts = of(pointers, axis);
  const int64_t bytes = bytes_of(pointers.type.scalar);
  const int64_t masked = ragged ? falling_run(of(mask, axis)) : of(mask, axis).equal;
  return static_cast<int>(
      std::max<int64_t>(1, std::min({facts.consecutive, facts.divisor / bytes, masked, 16 / bytes})));
}

}  // namespace tilewright
