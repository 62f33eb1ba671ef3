#include "schedule/hand_offs.h"

#include "analysis/combiners.h"
#include "analysis/effects.h"
#include "analysis/slice.h"
#include "schedule/cost_model.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

constexpr int kOperandSlots = 4;
constexpr int kTicketSlots = 2;
/// An epilogue of no more ops on each element stays with the consumers, which then send a narrower tile.
constexpr size_t kLightEpilogue = 2;

bool is_dot(const Op& op) { return op.opcode == Opcode::Dot; }

/// The elementwise ops between the dots' results and one store.
class Epilogue {
 public:
  Epilogue(const Op& store, const Uses& uses) : uses_(uses), ops_{&store} {
    follow(store.operands[1]);
    const bool is_whole = std::ranges::all_of(inputs_, [&](const Value* input) {
      return input->op != nullptr && !input->is(Opcode::Broadcast) && input->home() == store.parent;
    });
    if (is_whole && ops_.size() > kLightEpilogue + 1 && is_private()) return;
    ops_ = {&store};
    inputs_ = {store.operands[1]};
  }

  const Values& inputs() const { return inputs_; }
  bool contains(const Op& op) const { return ops_.contains(&op); }

 private:
  void follow(Value* value) {
    if (!is_computed_from(*value, is_dot) || std::ranges::count(inputs_, value) > 0) return;
    if (value->op == nullptr || !value->op->has(kElementwise)) return inputs_.push_back(value);
    if (ops_.insert(value->op).second)
      for (Value* operand : value->op->operands) follow(operand);
  }

  bool is_private() const {
    return std::ranges::all_of(ops_, [&](const Op* op) {
      return op->results.empty() ||
             std::ranges::all_of(uses_.of(op->result()), [&](const Use& use) { return contains(*use.op); });
    });
  }

  const Uses& uses_;
  std::unordered_set<const Op*> ops_;
  Values inputs_;
};

}  // namespace

std::optional<Declined> why_not_movable(const Slice& slice) {
  const Op* op = slice.find([](const Op& each) { return is_dot(each) || depends_on_order(each); });
  if (op == nullptr) return std::nullopt;
  return Declined{cat("it would need the ", op->name(), " on line ", op->location.line)};
}

OrDeclined<HandOffs> guarded(HandOffs hand_offs, const Kernel& kernel, const Slice& early,
                             const Assumptions& host) {
  const Effects effects(kernel);
  const auto is_early = [&](const Op& op) { return !op.has(kWrites) && early.contains(op); };
  for (const Op* other : effects.accesses()) {
    if (orders_memory(*other))
      return Declined{cat("it may not pass the ", other->name(), " on line ", other->location.line)};
    if (!other->has(kWrites)) continue;
    if (const Op* read = effects.keep_apart(*other, is_early, host, hand_offs.guards))
      return Declined{cat("the write on line ", other->location.line, " may change what the load on line ",
                          read->location.line, " reads")};
  }
  return hand_offs;
}

Payload payload_of(const Value& value, const Uses& uses, const std::function<bool(const Op&)>& reads) {
  const Type& type = value.type;
  Payload payload{.source = value.op->id,
                  .tile = type.is_scalar() ? Type::shared(type.scalar, {1}, 0)
                                           : Type::shared(type.scalar, type.shape, type.rank() - 1),
                  .result = value.index};
  for (const Use& use : uses.of(&value))
    if (reads(*use.op)) payload.readers.push_back(use.op->id);
  return payload;
}

OrDeclined<HandOffs> operand_hand_offs(const Kernel& kernel, const std::vector<Stream>& streams,
                                       const Assumptions& host) {
  const auto is_stream = [&](const Value& value) {
    return std::ranges::count(streams, value.op, &Stream::staged) > 0;
  };
  const Uses uses(*kernel.body);
  HandOffs hand_offs;
  Slice early(is_stream);
  for (const Op* op : all_ops(*kernel.body)) {
    if (op->opcode != Opcode::ToShared || !in_loop(*op) || is_stream(*op->result())) continue;
    const std::vector<Use> readers = readers_of(*op->result(), uses);
    Slice slice(is_stream);
    slice.add(*op);
    if (!std::ranges::all_of(readers, [](const Use& use) { return is_warpgroup_dot(*use.op); }) ||
        why_not_movable(slice))
      continue;
    early.add(*op);
    const auto [first, last] = span_of(readers, *op->parent);
    hand_offs.channels.push_back(
        {{{op->id, op->result()->type}}, first->id, last->id, Job::Transform, kOperandSlots});
  }
  if (hand_offs.channels.empty()) return Declined{"no loop computes an operand that waits for no dot"};
  return guarded(std::move(hand_offs), kernel, early, host);
}

OrDeclined<HandOffs> result_hand_offs(const Kernel& kernel, const std::vector<Stream>& streams,
                                      const Assumptions& host) {
  const Uses uses(*kernel.body);
  HandOffs hand_offs;
  Slice early;
  for (const Stream& stream : streams) early.add(stream.load());
  for (const Op* op : all_ops(*kernel.body)) {
    if (op->opcode != Opcode::Store) {
      if (has_effect(*op)) early.add(*op);
      continue;
    }
    Values inputs;
    if (is_computed_from(*op->operands[1], is_dot)) {
      const Epilogue epilogue(*op, uses);
      inputs = epilogue.inputs();
      for (const Value* input : inputs) {
        if (input->op == nullptr || input->type.pointer || input->type.scalar == Scalar::I1)
          return Declined{cat("it cannot be sent what is stored on line ", op->location.line)};
        early.add(*input);
        hand_offs.channels.push_back(
            {.payloads = {payload_of(*input, uses, [&](const Op& user) { return epilogue.contains(user); })},
             .sender = Job::Compute,
             .depth = 1});
      }
    }
    // The store's address, mask and branch must not need what is sent.
    Slice moved([&](const Value& value) { return std::ranges::count(inputs, &value) > 0; });
    moved.add(*op);
    Slice place;
    place.add(*op->operands[0]), place.add(*op->operands[2]), place.add_control_of(*op);
    for (const Slice* slice : {&moved, &place})
      if (const auto why = why_not_movable(*slice)) return *why;
    hand_offs.effects.push_back(op->id);
  }
  if (hand_offs.channels.empty()) return Declined{"no store takes the result of a dot"};
  return guarded(std::move(hand_offs), kernel, early, host);
}

HandOffs ticket_hand_offs(const Kernel& kernel, const Team& team, const Assumptions& host) {
  HandOffs hand_offs;
  if (team.tickets.empty()) return hand_offs;
  const OpTable ops(*kernel.body);
  const Effects effects(kernel);
  const bool may_run_ahead = std::ranges::all_of(team.tickets, [&](OpId ticket) {
    return ops[ticket].text("order") == "relaxed" &&
           effects.keep_apart(ops[ticket], std::not_fn(is_atomic), host, hand_offs.guards) == nullptr;
  });
  if (!may_run_ahead) hand_offs.guards.clear();
  const Uses uses(*kernel.body);
  for (const OpId ticket : team.tickets) {
    if (may_run_ahead) hand_offs.effects.push_back(ticket);
    hand_offs.channels.push_back(
        {.payloads = {payload_of(*ops[ticket].result(), uses, [](const Op&) { return true; })},
         .sender = may_run_ahead ? Job::Load : Job::Compute,
         .depth = kTicketSlots,
         .orders_all = true});
  }
  return hand_offs;
}

std::vector<Channel> store_signals(const Kernel& kernel, const Team& team,
                                   const std::vector<Stream>& streams) {
  std::vector<Channel> channels;
  if (team.awaited.empty()) return channels;
  const OpTable ops(*kernel.body);
  const Effects effects(kernel);
  for (const OpId id : team.awaited) {
    // A test of its alignment has put a copy of it in the other arm.
    const Op* outer = ops[id].enclosing();
    const Op& store = outer != nullptr && outer->flag("likely") ? *outer : ops[id];
    const Payload word{.source = store.id,
                       .tile = Type::shared(Scalar::I32, {1}, 0),
                       .transport = Payload::Transport::Signal};
    channels.push_back({.payloads = {word}, .sender = Job::Load, .depth = kTicketSlots, .orders_all = true});
    if (std::ranges::any_of(streams,
                            [&](const Stream& each) { return effects.may_precede(store, each.load()); }))
      channels.push_back(
          {.payloads = {word}, .sender = Job::Compute, .depth = kTicketSlots, .orders_all = true});
  }
  return channels;
}

}  // namespace tilewright
