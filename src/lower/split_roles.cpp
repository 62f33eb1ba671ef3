#include "lower/split_roles.h"

#include <algorithm>
#include <utility>

#include "lower/channel_ops.h"
#include "lower/general_copies.h"
#include "lower/issue_dots.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

/// What `value` is in the program that the other block of the pair is running.
Value* in_partner(Value* value, ValueMap& twins) {
  if (const auto found = twins.find(value); found != twins.end()) return found->second;
  Value* twin = value;
  if (value->op != nullptr && value->op->regions.empty()) {
    Op& op = *value->op;
    bool differs = op.opcode == Opcode::ProgramId;
    for (Value* operand : op.operands) differs |= in_partner(operand, twins) != operand;
    if (differs) {
      twin = Builder::after(op).clone(op, twins).result(value->index);
      if (op.opcode == Opcode::ProgramId) twin->op->attributes["partner"] = int64_t{1};
    }
  }
  return twins[value] = twin;
}

/// Each block of a pair fetches half of a tile, and a half must keep whole periods of the swizzle.
bool can_multicast(const Channel& channel) {
  const auto by_tma = [](const Payload& each) { return each.transport == Payload::Transport::Tma; };
  return std::ranges::any_of(channel.payloads, by_tma) &&
         std::ranges::all_of(channel.payloads, [&](const Payload& each) {
           return !by_tma(each) || each.tile.shape[1 - each.tile.inner_axis] >= 16;
         });
}

class RoleSplitter {
 public:
  RoleSplitter(Kernel& kernel, const Schedule& schedule)
      : schedule_(schedule), ops_(*kernel.body), top_(*kernel.body, kernel.location) {
    program_.ops.splice(program_.ops.end(), kernel.body->ops);
    for (const auto& op : program_.ops) op->parent = &program_;
  }

  void run() {
    std::map<int, Value*> rings;
    for (const Channel& channel : schedule_.channels) {
      Value*& ring = rings[channel.ring];
      if (ring == nullptr) ring = add_ring(channel);
    }
    // Dots become issues last, since the other channels name their results and operands.
    for (const bool in_tensor_memory : {false, true})
      for (const Channel& channel : schedule_.channels)
        if (holds_accumulators(*rings[channel.ring]) == in_tensor_memory) send(channel, rings[channel.ring]);
    replace_uses(program_, tiles_);
    int first_warp = 0;
    for (const Role& role : schedule_.roles)
      add_role(role, std::exchange(first_warp, first_warp + role.warps));
    top_.create(Opcode::Yield, {});
  }

 private:
  void send(const Channel& channel, Value* ring) {
    const Payload& first = channel.payloads[0];
    Op& source = ops_[first.source];
    switch (first.transport) {
      case Payload::Transport::Signal: return send_signal(channel, ring);
      case Payload::Transport::Accumulated: return send_sums(first, ring);
      case Payload::Transport::Factor: return send_factor(source, ring);
      case Payload::Transport::Addend: return issue_on_addend(source, ring, way_back(ring));
      default:
        return source.opcode == Opcode::ToShared ? replace_buffers(channel, ring) : send_value(first, ring);
    }
  }

  /// The channel in which the issuer returns the slots of `addends`.
  Value* way_back(Value* addends) {
    Value*& sums = ways_back_[addends];
    if (sums != nullptr) return sums;
    Channel& channel = returning_.emplace_back(*channels_.at(addends));
    channel.sender = Job::Issue;
    sums = add_ring(channel);
    sums->name = "sums";
    addends->op->attributes["columns"] = sums->op->attributes["columns"] = std::ssize(ways_back_);
    return sums;
  }

  Value* add_ring(const Channel& channel) {
    Attributes attributes{{"readers", int64_t{0}},
                          {"writers", int64_t{schedule_.role(channel.sender)->warps}}};
    if (schedule_.team.issues_all && channel.sender >= Job::Compute && channel.payloads[0].readers.empty())
      attributes["for_issuer"] = int64_t{1};
    if (schedule_.grid.multicasts && can_multicast(channel)) attributes["paired"] = int64_t{1};
    Value* ring = make_channel(top_, channel, attributes);
    channels_[ring] = &channel;
    return ring;
  }

  void replace_buffers(const Channel& channel, Value* ring) {
    const bool is_computed = channel.payloads[0].transport == Payload::Transport::Computed;
    Op& last = ops_[channel.payloads.back().source];
    Builder fill = Builder::before(is_computed ? last : *last.operands[0]->op);
    const Op& empty = fill.create(Opcode::Acquire, {ring}, ring->type.members);
    // Before the transposes of its tiles, which stand just in front of their dot.
    Op* first = &ops_[channel.first_use];
    while (first->position != first->parent->ops.begin() &&
           (*std::prev(first->position))->opcode == Opcode::Transpose)
      first = std::prev(first->position)->get();
    const Op& full = Builder::before(*first).create(Opcode::Get, {ring}, ring->type.members);
    Builder::after(ops_[channel.last_use]).create(Opcode::Release, {ring});
    for (size_t i = 0; i < channel.payloads.size(); ++i) {
      const Op& staged = ops_[channel.payloads[i].source];
      empty.result(i)->name = staged.result()->name;
      if (is_computed)
        fill.create(Opcode::Write, {empty.result(i), staged.operands[0]});
      else
        fetch(fill, empty.result(i), *staged.operands[0]->op, *ring->op);
      full.result(i)->name = empty.result(i)->name;
      tiles_[staged.result()] = full.result(i);
    }
    fill.create(Opcode::Put, {ring});
  }

  void fetch(Builder& fill, Value* tile, const Op& load, const Op& ring) {
    Op& copy = copy_into(fill, tile, load);
    if (load.opcode == Opcode::LoadView && load.flag("tested")) return branch_around_bulk_copy(copy);
    if (ring.flag("paired") && load.opcode == Opcode::LoadView)
      for (size_t start = 1; start < load.operands.size(); ++start)
        copy.operands.push_back(in_partner(load.operands[start], twins_));
  }

  void send_signal(const Channel& channel, Value* ring) {
    Op& source = ops_[channel.payloads[0].source];
    Builder builder = channel.sender == Job::Load ? Builder::before(source) : Builder::after(source);
    const Type& word = channel.payloads[0].tile;
    builder.create(Opcode::Write, {builder.value(Opcode::Acquire, {ring}, word), builder.i32(0)});
    builder.create(Opcode::Put, {ring});
    builder.value(Opcode::Get, {ring}, word);
    builder.create(Opcode::Release, {ring});
    ring->op->attributes["signals"] = int64_t{1};
  }

  void send_value(const Payload& payload, Value* ring) {
    Value* value = ops_[payload.source].result(payload.result);
    Builder builder = Builder::after(*value->op);
    builder.create(Opcode::Write, {builder.value(Opcode::Acquire, {ring}, payload.tile), value});
    builder.create(Opcode::Put, {ring});
    Value* received =
        builder.value(Opcode::FromShared, {builder.value(Opcode::Get, {ring}, payload.tile)}, value->type);
    builder.create(Opcode::Release, {ring});
    received->name = value->name;
    for (const OpId reader : payload.readers) std::ranges::replace(ops_[reader].operands, value, received);
  }

  void send_sums(const Payload& payload, Value* ring) const {
    const auto accumulation = trace_accumulation(*ops_[payload.source].result(payload.result));
    if (!accumulation) throw InternalError("the schedule sends a sum that is no accumulation");
    ring->name = "sums";
    issue_dots(*accumulation, ring);
  }

  /// Whether a role runs `op` even if none of its other ops needs it.
  bool belongs_to(const Op& op, Job job) const {
    switch (op.opcode) {
      case Opcode::GridWait: return true;
      case Opcode::Acquire:
      case Opcode::Put: return channels_.at(op.operands[0])->sender == job;
      case Opcode::CopyView:
      case Opcode::Copy:
      case Opcode::WriteAt:
      case Opcode::Write: return belongs_to(*op.operands[0]->op, job);
      case Opcode::Get:
      case Opcode::Release:
        // The issuer reads an addend through the slot of the sums.
        if (ways_back_.contains(op.operands[0])) return job == Job::Issue;
        return channels_.at(op.operands[0])->orders_all;
      default: break;
    }
    const auto owner = schedule_.owners.find(op.id);
    return has_effect(op) && (owner == schedule_.owners.end() ? Job::Compute : owner->second) == job;
  }

  void add_role(const Role& role, int first_warp) {
    Attributes attributes{{"job", std::string(name_of(role.job))},
                          {"first_warp", int64_t{first_warp}},
                          {"warps", int64_t{role.warps}}};
    if (role.registers != 0) attributes["registers"] = int64_t{role.registers};
    Op& frame = top_.create(Opcode::Role, {}, {}, attributes);
    Builder builder(frame.add_region());
    ValueMap map;
    for (const auto& op : program_.ops) builder.clone(*op, map);

    const std::vector<Op*> originals = all_ops(program_);
    const std::vector<Op*> copies = all_ops(frame.region());
    Slice needed;
    for (size_t i = 0; i < copies.size(); ++i)
      if (belongs_to(*originals[i], role.job)) needed.add(*copies[i]);
    // A role that reads any slot of a ring must pass all of them.
    std::set<Op*> read;
    for (const Op* op : needed.ops())
      if (op->opcode == Opcode::Get) read.insert(op->operands[0]->op);
    for (const Op* op : copies)
      if ((op->opcode == Opcode::Get || op->opcode == Opcode::Release) && read.contains(op->operands[0]->op))
        needed.add(*op);
    keep_only(frame.region(), needed);

    const bool is_alone =
        role.job == Job::Issue ||
        (role.job == Job::Load && std::ranges::none_of(all_ops(frame.region()), needs_warps));
    if (is_alone) frame.attributes["one_thread"] = int64_t{1};
    for (const Op* op : all_ops(frame.region()))
      if (is_alone && writes_signal(*op))
        op->operands[0]->op->operands[0]->op->attributes["one_writer"] = int64_t{1};
    for (Op* ring : read)
      ring->attributes["readers"] = ring->integer("readers") + (is_alone ? 1 : role.warps);
  }

  static bool writes_signal(const Op& op) {
    return op.opcode == Opcode::Write && op.operands[0]->op->operands[0]->op->flag("signals");
  }

  static bool needs_warps(const Op* op) {
    return op->has(kOrders) || (op->opcode == Opcode::Write && !writes_signal(*op)) ||
           std::ranges::any_of(op->results, [](const auto& value) { return value->type.is_tensor(); });
  }

  const Schedule& schedule_;
  const OpTable ops_;
  Builder top_;
  Block program_;
  std::unordered_map<const Value*, const Channel*> channels_;  ///< The first that uses each ring.
  std::list<Channel> returning_;
  ValueMap ways_back_;
  ValueMap twins_;
  ValueMap tiles_;
};

}  // namespace

void split_roles(Kernel& kernel, const Schedule& schedule) {
  if (schedule.roles.empty()) return;
  number_sites(kernel);
  RoleSplitter(kernel, schedule).run();
}

Block& compute_block(const Kernel& kernel) {
  for (const auto& op : kernel.body->ops)
    if (op->opcode == Opcode::Role && has_job(*op, Job::Compute)) return op->region();
  return *kernel.body;
}

}  // namespace tilewright
