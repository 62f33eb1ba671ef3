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
/// The first scenarios run every loop the same number of times, and take every branch.
constexpr int kRegularScenarios = 4;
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

/// A loop or branch without a site has no copy in another role.
uint64_t site_of(const Op& op) { return op.attributes.contains("site") ? op.integer("site") : 0; }

bool is_local_visit(const Op& op) {
  return is_event(op) && !op.operands.empty() && op.operands[0]->is(Opcode::MakeChannel) &&
         is_local(*op.operands[0]);
}

/// One role's events in one scenario. It checks what needs no other role.
class Trace {
 public:
  Trace(const Block& code, const std::unordered_set<const Op*>& relevant, int scenario)
      : relevant_(relevant), scenario_(scenario) {
    visit(code, {static_cast<uint64_t>(scenario)});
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
  struct LocalRing {
    int64_t filled = 0;
    int64_t taken = 0;
    int64_t freed = 0;
  };
  using Slot = std::pair<const Value*, int64_t>;

  int64_t trips(const Op& op, const Place& place) const {
    if (op.opcode == Opcode::For && op.operands[1]->is(Opcode::Lead))
      return op.operands[1]->op->operands[0]->op->integer("lead");
    constexpr std::array<int64_t, 6> counts{0, 1, 2, 3, 1, 10};
    const uint64_t choice = scenario_ < kRegularScenarios ? scenario_ : mixed(place.path, site_of(op));
    return std::min<int64_t>(counts[choice % counts.size()], place.depth < 2                  ? 10
                                                             : place.depth < kDeepestBusyLoop ? 2
                                                                                              : 1);
  }

  static int64_t peeled(const Op& op) { return op.flag("peeled") ? op.integer("peeled") : 0; }

  bool is_taken(const Op& branch, const Place& place) const {
    if (!branch.attributes.contains("test"))
      return scenario_ < kRegularScenarios || mixed(place.path, site_of(branch)) % 3 != 0;
    return branch.text("test") == "runs" ? trips(branch, place) >= std::max<int64_t>(1, peeled(branch))
                                         : place.iteration > 0;
  }

  void visit(const Block& block, const Place& place) {
    for (const auto& op : block.ops) {
      if (!relevant_.contains(op.get())) continue;
      if (op->opcode == Opcode::If) {
        visit(op->region(is_taken(*op, place) ? 0 : 1), place);
      } else if (is_loop(*op)) {
        const int64_t count = trips(*op, place);
        for (int64_t trip = peeled(*op); trip <= count; ++trip) {
          const Place inside{mixed(mixed(place.path, site_of(*op)), trip), place.depth + 1, trip};
          if (op->opcode == Opcode::While) visit(op->region(0), inside);
          if (trip < count) visit(*op->regions.back(), inside);
        }
      } else {
        step(*op);
      }
    }
  }

  void step(const Op& op) {
    if (is_local_visit(op) || op.opcode == Opcode::Barrier) return step_local(op);
    if (is_event(op)) events.push_back(&op);
    std::vector<Slot> read;
    for (Value* operand : op.operands) {
      const auto slot = slots_.find(untransposed(operand)->op);
      if (slot == slots_.end()) continue;
      const auto local = local_rings_.find(slot->second.first);
      if (slot->second.second <
          (local == local_rings_.end() ? counts_[slot->second.first].closed : local->second.freed))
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

  /// A barrier, which each get holds too, frees the slots that no dot in flight reads.
  void step_local(const Op& op) {
    if (op.opcode == Opcode::Barrier) {
      for (auto& [channel, ring] : local_rings_)
        ring.freed = std::max(ring.freed, first_held(channel, ring.taken - 1));
      return;
    }
    const Value* channel = op.operands[0];
    LocalRing& ring = local_rings_[channel];
    const int64_t depth = channel->op->integer("depth");
    const int64_t lead = channel->op->integer("lead");
    // A ring that is filled whole before its loop has a slot for every iteration.
    if (op.opcode == Opcode::Acquire && lead < depth && ring.filled - ring.freed >= depth)
      fail(op, "overwrites a slot that may still be read");
    if (op.opcode == Opcode::Put) ++ring.filled;
    if (op.opcode == Opcode::Get) {
      if (ring.filled - ring.taken < lead) fail(op, "does not wait for the copies into its slot");
      ring.freed = first_held(channel, ring.taken);
      slots_[&op] = {channel, ring.taken++};
    }
    if (op.opcode != Opcode::Release) return;
    if (first_held(channel, ring.taken) < ring.taken)
      fail(op, "frees a slot that a dot in flight still reads");
    local_rings_.erase(channel);
  }

  int64_t first_held(const Value* channel, int64_t first) const {
    for (const std::vector<Slot>& read : in_flight_)
      for (const Slot& slot : read)
        if (slot.first == channel) first = std::min(first, slot.second);
    return first;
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
  std::map<const Value*, LocalRing> local_rings_;
  std::unordered_map<const Op*, Slot> slots_;
  std::deque<std::vector<Slot>> in_flight_;
};

using Event = std::pair<Opcode, const Value*>;

Event event_of(const Op& op) {
  return {op.opcode, op.operands.empty() || op.opcode == Opcode::NextProgram ? nullptr : op.operands[0]};
}

/// A role, or one of the two groups of a role that takes turns.
struct Actor {
  const std::vector<const Op*>* events;
  const std::set<Event>* kinds;  ///< All that its code holds, whether or not this scenario reaches them.
  int group = 0;
  size_t next = 0;
  std::map<Event, int64_t> done;

  int64_t count(const Event& event) const {
    const auto found = done.find(event);
    return found == done.end() ? 0 : found->second;
  }
};

class Cast {
 public:
  explicit Cast(std::vector<Actor> actors) : actors_(std::move(actors)) {}

  void run() {
    for (bool progress = true; std::exchange(progress, false);)
      for (Actor& actor : actors_)
        for (; actor.next < actor.events->size() && may_run(actor, *(*actor.events)[actor.next]);
             progress = true)
          ++actor.done[event_of(*(*actor.events)[actor.next++])];
    for (const Actor& actor : actors_)
      if (actor.next < actor.events->size()) fail(*(*actor.events)[actor.next], "would wait for ever");
    for (const Actor& actor : actors_) {
      for (const auto& [event, count] : actor.done)
        if (event.first == Opcode::Put && least({Opcode::Get, event.second}) != count)
          fail(*event.second->op, "is filled more often than it is read");
      if (actor.count({Opcode::TakeTurn, nullptr}) != actor.count({Opcode::PassTurn, nullptr}))
        throw ChannelFault{"turns are not taken and passed equally often"};
    }
  }

 private:
  /// Among the actors that have such events; 0 if none has.
  int64_t least(const Event& event) const {
    std::optional<int64_t> count;
    for (const Actor& actor : actors_)
      if (actor.kinds->contains(event)) count = std::min(actor.count(event), count.value_or(INT64_MAX));
    return count.value_or(0);
  }

  bool may_run(const Actor& actor, const Op& op) const {
    const Event event = event_of(op);
    const int64_t earlier = actor.count(event);
    switch (op.opcode) {
      case Opcode::Acquire:
        return earlier - least({Opcode::Release, event.second}) < event.second->op->integer("depth");
      case Opcode::Get: return earlier < least({Opcode::Put, event.second});
      case Opcode::TakeTurn:
        return std::ranges::any_of(actors_, [&](const Actor& other) {
          return other.events == actor.events && other.group != actor.group &&
                 earlier < other.count({Opcode::PassTurn, nullptr}) + other.group;
        });
      case Opcode::NextProgram:
        return op.flag("draws") ? earlier - least(event) < kProgramSlots : earlier < actors_[0].count(event);
      default: return true;
    }
  }

  std::vector<Actor> actors_;
};

}  // namespace

std::optional<std::string> check_channels(const Kernel& kernel) {
  std::vector<const Op*> roles;
  std::deque<std::set<Event>> kinds;
  std::unordered_set<const Op*> relevant;
  walk(*kernel.body, [&](const Op& op) {
    if (op.opcode == Opcode::Role) roles.push_back(&op), kinds.emplace_back();
    if (is_event(op) && !roles.empty()) kinds.back().insert(event_of(op));
    const auto is_slot = [](Value* value) {
      return untransposed(value)->is(Opcode::Get) || value->is(Opcode::Acquire);
    };
    const bool frees_slots = op.opcode == Opcode::DotWait || (op.opcode == Opcode::Barrier && roles.empty());
    if (!is_event(op) && !frees_slots && !op.flag("async") && std::ranges::none_of(op.operands, is_slot))
      return;
    for (const Op* outer = &op; outer != nullptr; outer = outer->enclosing()) relevant.insert(outer);
  });
  try {
    for (int scenario = 0; scenario < (roles.empty() ? kRegularScenarios : kScenarios); ++scenario) {
      std::deque<Trace> traces;
      if (roles.empty()) traces.emplace_back(*kernel.body, relevant, scenario);
      std::vector<Actor> actors;
      for (size_t i = 0; i < roles.size(); ++i) {
        actors.push_back({&traces.emplace_back(roles[i]->region(), relevant, scenario).events, &kinds[i]});
        if (kinds[i].contains({Opcode::TakeTurn, nullptr}) && roles[i]->integer("warps") == 2 * kWarpsInGroup)
          actors.push_back({actors.back().events, &kinds[i], 1});
      }
      Cast(std::move(actors)).run();
    }
  } catch (const ChannelFault& fault) {
    return fault.message;
  }
  return std::nullopt;
}

}  // namespace tilewright
