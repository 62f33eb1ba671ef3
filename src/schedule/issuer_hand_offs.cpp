#include "schedule/issuer_hand_offs.h"

#include "analysis/combiners.h"
#include "schedule/accumulations.h"
#include "schedule/tcgen05.h"

namespace tilewright {
namespace {

using Transport = Payload::Transport;

constexpr int kSlots = 2;

/// Whether one thread can tell if and how often `dot` runs.
bool has_scalar_control(const Op& dot) {
  Slice control;
  control.add_control_of(dot);
  return control.find([](const Op& op) {
    const auto is_tensor = [](const auto& result) { return result->type.is_tensor(); };
    return has_effect(op) || (!is_control_flow(op) && std::ranges::any_of(op.results, is_tensor));
  }) == nullptr;
}

class IssuerPlanner {
 public:
  IssuerPlanner(const Kernel& kernel, const Schedule& schedule)
      : kernel_(kernel), schedule_(schedule), ops_(all_ops(*kernel.body)), uses_(*kernel.body) {
    for (const Channel& channel : schedule.channels)
      for (const Payload& payload : channel.payloads) sent_.insert(payload.source);
  }

  OrDeclined<HandOffs> run() {
    const bool takes_all = schedule_.team.issues_all;
    const auto qualifies = [&](const Op& dot) {
      return (takes_all || (is_sent(dot.operands[0]) && is_sent(dot.operands[1]))) && !has_scales(dot) &&
             has_scalar_control(dot);
    };
    for (const Accumulation& each : find_accumulations(kernel_, qualifies)) {
      for (const Op* dot : each.dots) found_.effects.push_back(dot->id);
      add({.source = each.total->op->id,
           .tile = Type::accumulator(each.total->type.shape),
           .transport = Transport::Accumulated,
           .result = each.total->index},
          Job::Issue, *each.first, *each.total->op);
    }
    for (const Op* dot : ops_) {
      if (!takes_all || !is_tcgen05(*dot)) continue;
      if (!qualifies(*dot))
        return Declined{cat("only the consumers have the scales or the condition of the dot on line ",
                            dot->location.line)};
      send_inputs(*dot);
    }
    if (found_.channels.empty())
      return Declined{"each dot needs an operand, a scale or a sum from the consumers"};
    return std::move(found_);
  }

 private:
  bool is_sent(Value* operand) const {
    return untransposed(operand)->is(Opcode::ToShared) && sent_.contains(untransposed(operand)->op->id);
  }

  void send_inputs(const Op& dot) {
    for (Value* factor : {dot.operands[0], dot.operands[1]}) {
      if (factor->type.is_tensor()) {
        add({dot.id, Type::accumulator(factor->type.shape, factor->type.scalar), Transport::Factor},
            Job::Compute, dot, dot);
      } else if (const Op& staged = *untransposed(factor)->op; sent_.insert(staged.id).second) {
        const auto [first, last] = span_of(readers_of(*staged.result(), uses_), *staged.parent);
        found_.channels.push_back({{{staged.id, staged.result()->type}},
                                   first->id,
                                   last->id,
                                   Job::Compute,
                                   in_loop(staged) ? kSlots : 1,
                                   static_cast<int>(found_.channels.size())});
      }
    }
    if (std::ranges::count(found_.effects, dot.id) > 0) return;
    found_.effects.push_back(dot.id);
    add({dot.id, Type::accumulator(dot.result()->type.shape), Transport::Addend}, Job::Compute, dot, dot);
  }

  /// A channel in tensor memory that is open from `first` to `last`. Its ring is a queue, so the channels of
  /// successive loops can share one.
  void add(const Payload& payload, Job sender, const Op& first, const Op& last) {
    const bool repeats = schedule_.grid.persistent || in_loop(first);
    Channel channel{.payloads = {payload},
                    .first_use = first.id,
                    .last_use = last.id,
                    .sender = sender,
                    .depth = repeats && payload.transport != Transport::Addend ? kSlots : 1,
                    .ring = static_cast<int>(found_.channels.size())};
    for (const Channel& other : found_.channels)
      if (std::ranges::all_of(found_.channels, [&](const Channel& each) {
            return each.ring != other.ring || may_share(each, channel);
          }))
        channel.ring = other.ring;
    found_.channels.push_back(std::move(channel));
  }

  bool may_share(const Channel& a, const Channel& b) const {
    if (a.payloads[0].tile != b.payloads[0].tile || a.payloads[0].transport != b.payloads[0].transport)
      return false;
    const auto loop_of = [&](const Channel& channel) {
      return loop_around(**std::ranges::find(ops_, channel.first_use, &Op::id));
    };
    const Op *one = loop_of(a), *other = loop_of(b);
    return one != nullptr && other != nullptr && one != other && !one->is_inside(*other) &&
           !other->is_inside(*one);
  }

  const Kernel& kernel_;
  const Schedule& schedule_;
  const std::vector<Op*> ops_;
  const Uses uses_;
  std::set<OpId> sent_;
  HandOffs found_;
};

class CorrectionPlanner {
 public:
  CorrectionPlanner(const Kernel& kernel, const Schedule& schedule) : kernel_(kernel), uses_(*kernel.body) {
    const OpTable ops(*kernel.body);
    for (const Channel& channel : schedule.channels) {
      const Payload& payload = channel.payloads[0];
      if (payload.transport == Transport::Addend) corrected_.insert(&ops[payload.source]);
      if (payload.transport == Transport::Addend || payload.transport == Transport::Accumulated)
        sums_.insert(ops[payload.source].result(payload.result));
    }
  }

  OrDeclined<HandOffs> run(const Assumptions& host) {
    Slice moved([&](const Value& value) { return sums_.contains(&value) || is_received(value); });
    Slice kept;
    HandOffs hand_offs;
    for (const Op* op : all_ops(*kernel_.body)) {
      if (op->opcode == Opcode::Store || op->opcode == Opcode::StoreView) {
        moved.add(*op);
        hand_offs.effects.push_back(op->id);
      } else if (has_effect(*op)) {
        kept.add(*op);
      } else if (op->opcode == Opcode::Dot) {
        kept.add(*op->operands[0]), kept.add(*op->operands[1]), kept.add_control_of(*op);
        if (corrected_.contains(op)) moved.add(*op->operands[2]), moved.add_control_of(*op);
      }
    }
    if (const Op* dot = corrected_in(kept))
      return Declined{cat("the consumers need the result of the dot on line ", dot->location.line)};
    if (const auto why = why_not_movable(moved)) return *why;
    for (const Value* value : received_) {
      if (value->op == nullptr || value->type.pointer || value->type.scalar == Scalar::I1 ||
          value->type.rank() > 2)
        return Declined{"it cannot be sent all that it needs"};
      kept.add(*value);
      hand_offs.channels.push_back({.payloads = {payload_of(*value, uses_,
                                                            [&](const Op& user) {
                                                              return moved.contains(user) ||
                                                                     hands_on(user, *value, moved);
                                                            })},
                                    .sender = Job::Compute,
                                    .depth = in_loop(*value->op) ? kSlots : 1,
                                    .ring = static_cast<int>(hand_offs.channels.size())});
    }
    return guarded(std::move(hand_offs), kernel_, kept, host);
  }

 private:
  const Op* corrected_in(const Slice& slice) const {
    return slice.find([&](const Op& op) { return corrected_.contains(&op); });
  }

  /// Whether `user` takes `value` for a corrected dot, or hands it on to the moved ops.
  bool hands_on(const Op& user, const Value& value, const Slice& moved) const {
    return std::ranges::any_of(uses_.of(&value), [&](const Use& use) {
      const auto is_moved = [&](const Value* next) { return moved.contains(*next); };
      return use.op == &user && ((corrected_.contains(&user) && use.operand == 2) ||
                                 std::ranges::any_of(destinations_of(use), is_moved));
    });
  }

  /// Whether only the consumers can compute it. They send it before it is stretched to a tile.
  bool is_received(const Value& value) {
    if (std::ranges::count(received_, &value) > 0) return true;
    if (value.is(Opcode::Broadcast) || value.is(Opcode::Reshape) || value.is(Opcode::Splat)) return false;
    Slice sources;
    sources.add(value);
    if (corrected_in(sources) != nullptr || !why_not_movable(sources)) return false;
    received_.push_back(&value);
    return true;
  }

  const Kernel& kernel_;
  const Uses uses_;
  std::unordered_set<const Op*> corrected_;
  std::unordered_set<const Value*> sums_;  ///< Any role can read these from tensor memory.
  std::vector<const Value*> received_;
};

}  // namespace

OrDeclined<HandOffs> issuer_hand_offs(const Kernel& kernel, const std::vector<Stream>& streams,
                                      const Schedule& schedule, const Assumptions& host) {
  if (std::ranges::none_of(all_ops(*kernel.body), [](const Op* op) { return is_tcgen05(*op); }))
    return Declined{"no dot runs on tcgen05"};
  if (schedule.team.epilogue) return Declined{"the consumers would be a second epilogue role"};
  if (schedule.grid.multicasts) return Declined{"it cannot free a slot in the other block of a pair"};
  if (!schedule.team.awaited.empty()) return Declined{"the producer awaits a store"};

  OrDeclined<HandOffs> found = IssuerPlanner(kernel, schedule).run();
  if (std::holds_alternative<Declined>(found)) return found;
  const OpTable ops(*kernel.body);
  Slice early;
  for (const Stream& stream : streams) early.add(stream.load());
  for (const OpId dot : std::get<HandOffs>(found).effects) early.add_control_of(ops[dot]);
  return guarded(std::get<HandOffs>(std::move(found)), kernel, early, host);
}

OrDeclined<HandOffs> correction_hand_offs(const Kernel& kernel, const Schedule& schedule,
                                          const Assumptions& host) {
  const auto is_computed_factor = [](const Channel& channel) {
    return channel.sender == Job::Compute && channel.payloads[0].transport != Transport::Addend;
  };
  if (std::ranges::none_of(schedule.channels, is_computed_factor))
    return Declined{"the consumers would have nothing left to do"};
  return CorrectionPlanner(kernel, schedule).run(host);
}

}  // namespace tilewright
