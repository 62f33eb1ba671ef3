#include "lower/check_channels.h"

#include <algorithm>
#include <deque>
#include <unordered_set>
#include <utility>

#include "layout/hardware_layouts.h"
#include "lower/channel_ops.h"
#include "lower/make_persistent.h"

namespace tilewright {
namespace {

constexpr int kScenarios = 24;
/// Loops nested deeper than this run at most once, which keeps traces short.
constexpr int kDeepestBusyLoop = 4;

struct ChannelFault {
  std::string message;
};

[[noreturn]] void fail(const Op& op, const std::string& what) {
  throw ChannelFault{cat(op.location.prefix(), "'", op.name(), "' ", what)};
}

uint64_t mixed(uint64_t a, uint64_t b) {
  const uint64_t x = (a ^ (b + 0x9E3779B97F4A7C15ULL)) * 0xBF58476D1CE4E5B9ULL;
  return (x ^ x >> 31) * 0x94D049BB133111EBULL >> 8;
}

bool is_event(const Op& op) {
  using enum Opcode;
  return std::ranges::count(std::array{Acquire, Put, Get, Release, TakeTurn, PassTurn, NextProgram},
                            op.opcode) > 0;
}

/// One role's events in one scenario. It checks what needs no other role.
class Trace {
 public:
  Trace(const Op& role, const std::unordered_set<const Op*>& relevant, int scenario)
      : relevant_(relevant), scenario_(scenario) {
    visit(role.region(), {static_cast<uint64_t>(scenario)});
    for (const auto& [channel, counts] : counts_)
      if (counts.opened != counts.closed) fail(*channel->op, "has a slot that a role never puts or releases");
  }

  std::vector<const Op*> events;

 private:
  struct Place {
    uint64_t path = 0;  ///< A hash of the iterations of the loops around.
    int depth = 0;
    int64_t iteration = 0;
  };
  struct Counts {
    int64_t opened = 0;
    int64_t closed = 0;
  };
  using Slot = std::pair<const Value*, int64_t>;

  /// The first scenarios run every loop the same number of times, and take every branch.
  int64_t trips(const Op& op, const Place& place) const {
    constexpr std::array<int64_t, 6> counts{0, 1, 2, 3, 1, 10};
    const uint64_t choice = scenario_ < 4 ? scenario_ : mixed(place.path, op.integer("site"));
    return std::min<int64_t>(counts[choice % counts.size()], place.depth < 2                  ? 10
                                                             : place.depth < kDeepestBusyLoop ? 2
                                                                                              : 1);
  }

  bool is_taken(const Op& branch, const Place& place) const {
    if (!branch.attributes.contains("test"))
      return scenario_ < 4 || mixed(place.path, branch.integer("site")) % 3 != 0;
    return branch.text("test") == "runs" ? trips(branch, place) > 0 : place.iteration > 0;
  }

  void visit(const Block& block, const Place& place) {
    for (const auto& op : block.ops) {
      if (!relevant_.contains(op.get())) continue;
      if (op->opcode == Opcode::If) {
        visit(op->region(is_taken(*op, place) ? 0 : 1), place);
      } else if (is_loop(*op)) {
        const int64_t count = trips(*op, place);
        for (int64_t trip = op->flag("skip") ? 1 : 0; trip <= count; ++trip) {
          const Place inside{mixed(mixed(place.path, op->integer("site")), trip), place.depth + 1, trip};
          if (op->opcode == Opcode::While) visit(op->region(0), inside);
          if (trip < count) visit(*op->regions.back(), inside);
        }
      } else {
        step(*op);
      }
    }
  }

  void step(const Op& op) {
    if (is_event(op)) events.push_back(&op);
    std::vector<Slot> read;
    for (Value* operand : op.operands) {
      const auto slot = slots_.find(untransposed(operand)->op);
      if (slot == slots_.end()) continue;
      if (slot->second.second < counts_[slot->second.first].closed)
        fail(op, "uses a tile whose slot it has given away");
      read.push_back(slot->second);
    }
    switch (op.opcode) {
      case Opcode::Acquire:
      case Opcode::Get: slots_[&op] = {op.operands[0], counts_[op.operands[0]].opened++}; break;
      case Opcode::Put:
      case Opcode::Release: close(op); break;
      case Opcode::Dot:
        if (op.flag("async")) in_flight_.push_back(read);
        break;
      case Opcode::DotWait:
        while (static_cast<int64_t>(in_flight_.size()) > op.integer("pending")) in_flight_.pop_front();
        break;
      default: break;
    }
  }

  void close(const Op& op) {
    Counts& counts = counts_[op.operands[0]];
    if (counts.closed == counts.opened) fail(op, "gives away a slot that its role does not hold");
    const Slot slot{op.operands[0], counts.closed++};
    for (const std::vector<Slot>& read : in_flight_)
      if (std::ranges::count(read, slot) > 0) fail(op, "frees a slot that a dot in flight still reads");
  }

  const std::unordered_set<const Op*>& relevant_;
  int scenario_;
  std::map<const Value*, Counts> counts_;
  std::unordered_map<const Op*, Slot> slots_;
  std::deque<std::vector<Slot>> in_flight_;
};

/// A producer, or one group of consumers.
struct Actor {
  const std::vector<const Op*>* events;
  size_t next = 0;
  std::map<std::pair<Opcode, const Value*>, int64_t> done;

  int64_t count(Opcode opcode, const Value* channel = nullptr) const {
    const auto found = done.find({opcode, channel});
    return found == done.end() ? 0 : found->second;
  }
};

struct Actors {
  std::vector<Actor> producers;
  std::vector<Actor> groups;

  /// Only one producer fills each channel.
  int64_t puts(const Value* channel) const {
    int64_t count = 0;
    for (const Actor& producer : producers) count += producer.count(Opcode::Put, channel);
    return count;
  }

  bool may_run(const Actor& actor, const Op& op, const Value* channel) const {
    const int64_t earlier = actor.count(op.opcode, channel);
    const int is_first = &actor == groups.data() ? 1 : 0;
    switch (op.opcode) {
      case Opcode::Acquire:
        return std::ranges::all_of(groups, [&](const Actor& group) {
          return earlier - group.count(Opcode::Release, channel) < channel->op->integer("depth");
        });
      case Opcode::Get: return earlier < puts(channel);
      case Opcode::TakeTurn:
        return groups.size() == 2 && earlier < groups[is_first].count(Opcode::PassTurn) + is_first;
      case Opcode::NextProgram: {
        const auto has_room = [&](const Actor& other) {
          return earlier - other.count(op.opcode) < kProgramSlots;
        };
        return op.flag("draws")
                   ? std::ranges::all_of(producers, has_room) && std::ranges::all_of(groups, has_room)
                   : earlier < producers[0].count(op.opcode);
      }
      default: return true;
    }
  }
};

void run_together(Actors actors) {
  std::vector<Actor*> all;
  for (auto* kind : {&actors.producers, &actors.groups})
    for (Actor& actor : *kind) all.push_back(&actor);
  for (bool progress = true; std::exchange(progress, false);) {
    for (Actor* actor : all) {
      for (; actor->next < actor->events->size(); ++actor->next, progress = true) {
        const Op& op = *(*actor->events)[actor->next];
        const Value* channel =
            op.operands.empty() || op.opcode == Opcode::NextProgram ? nullptr : op.operands[0];
        if (!actors.may_run(*actor, op, channel)) break;
        ++actor->done[{op.opcode, channel}];
      }
    }
  }
  for (const Actor* actor : all)
    if (actor->next < actor->events->size()) fail(*(*actor->events)[actor->next], "would wait for ever");
  const Actor& group = actors.groups[0];
  for (const Actor& producer : actors.producers)
    for (const auto& [event, count] : producer.done)
      if (event.second != nullptr && group.count(Opcode::Get, event.second) != count)
        fail(*event.second->op, "is filled more often than it is read");
  if (group.count(Opcode::TakeTurn) != group.count(Opcode::PassTurn))
    throw ChannelFault{"turns are not taken and passed equally often"};
}

}  // namespace

std::optional<std::string> check_channels(const Kernel& kernel) {
  std::vector<const Op*> roles;
  std::unordered_set<const Op*> relevant;
  walk(*kernel.body, [&](const Op& op) {
    if (op.opcode == Opcode::Role) roles.push_back(&op);
    const auto is_slot = [](Value* value) {
      return untransposed(value)->is(Opcode::Get) || value->is(Opcode::Acquire);
    };
    if (!is_event(op) && op.opcode != Opcode::DotWait && !op.flag("async") &&
        std::ranges::none_of(op.operands, is_slot))
      return;
    for (const Op* outer = &op; outer != nullptr; outer = outer->enclosing()) relevant.insert(outer);
  });
  if (roles.size() < 2) return std::nullopt;
  try {
    for (int scenario = 0; scenario < kScenarios; ++scenario) {
      std::deque<Trace> traces;
      Actors actors;
      for (const Op* role : roles) {
        const Actor actor{&traces.emplace_back(*role, relevant, scenario).events};
        if (role == roles.back())
          actors.groups.assign(std::max<int64_t>(1, role->integer("warps") / kWarpsInGroup), actor);
        else
          actors.producers.push_back(actor);
      }
      run_together(std::move(actors));
    }
  } catch (const ChannelFault& fault) {
    return fault.message;
  }
  return std::nullopt;
}

}  // namespace tilewright
