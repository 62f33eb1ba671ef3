#include "schedule/group_channels.h"

#include <algorithm>
#include <span>

namespace tilewright {
namespace {

constexpr int kMaxDepth = 8;

int wanted_depth(const Stream& stream, const Team& team, const Uses& uses, const NativeOptions& options) {
  const Op& load = stream.load();
  if (!team.roles) return stages_of(*load.enclosing(), options);
  if (in_loop(load)) {
    const Op& loop = *load.enclosing();
    return is_loop(loop) && loop.attributes.contains("num_stages")
               ? std::clamp(stages_of(loop, options), 2, kMaxDepth)
               : kMaxDepth;
  }
  // A tile that leaves for registers at once frees its slot for the next program's.
  const std::vector<Use>& readers = uses.of(stream.staged->result());
  return readers.size() == 1 && readers[0].op->opcode == Opcode::FromShared ? 1 : 2;
}

Payload payload_of(const Stream& stream) {
  using enum Payload::Transport;
  return {stream.staged->id, stream.staged->result()->type,
          stream.copy_bytes == 0 ? Tma
          : stream.asynchronous  ? CpAsync
                                 : Loads,
          stream.copy_bytes};
}

/// Each visit costs a loop's step some twenty instructions. So where a loop has one dot, and computes its
/// operands or scales its result, the tiles that travel alike share one.
void join_channels(std::vector<Channel>& channels, const Kernel& kernel) {
  const OpTable ops(*kernel.body);
  const auto may_join = [&](const Channel& a, const Channel& b) {
    const Block& body = *ops[a.first_use].parent;
    const auto is_busy = [](const Op* op) { return is_loop(*op) || op->has(kWrites); };
    const std::vector<Op*> inside = all_ops(body);
    return ops[b.first_use].parent == &body && body.parent != nullptr && body.parent->opcode == Opcode::For &&
           a.is_all_tma() == b.is_all_tma() &&
           (std::ranges::count(inside, Opcode::Dot, &Op::opcode) == 1 || body.parent->flag("jammed")) &&
           std::ranges::none_of(inside, is_busy);
  };
  std::vector<Channel> joined;
  for (Channel& channel : channels) {
    const auto into =
        std::ranges::find_if(joined, [&](const Channel& each) { return may_join(each, channel); });
    if (into == joined.end()) {
      channel.ring = static_cast<int>(joined.size());
      joined.push_back(std::move(channel));
      continue;
    }
    std::vector<Use> ends;
    for (const OpId end : {into->first_use, into->last_use, channel.first_use, channel.last_use})
      ends.push_back({&ops[end]});
    const auto [first, last] = span_of(ends, *ends[0].op->parent);
    into->first_use = first->id;
    into->last_use = last->id;
    into->payloads.insert(into->payloads.end(), channel.payloads.begin(), channel.payloads.end());
    const auto start = first->parent->ops.begin();
    std::ranges::sort(into->payloads, {},
                      [&](const Payload& each) { return std::distance(start, ops[each.source].position); });
  }
  channels = std::move(joined);
}

bool same_slots(const Channel& a, const Channel& b) {
  return std::ranges::equal(a.payloads, b.payloads, [](const Payload& x, const Payload& y) {
    return x.tile == y.tile && x.transport == y.transport && x.copy_bytes == y.copy_bytes;
  });
}

// A ring is a queue, so its channels must take turns whole. Those of one loop body keep their own, because
// the body may be rotated.
void share_rings(std::vector<Channel>& channels, const Kernel& kernel, const Team& team) {
  const OpTable ops(*kernel.body);
  std::unordered_map<const Op*, int> position;
  walk(*kernel.body, [&](const Op& op) { position.emplace(&op, static_cast<int>(position.size())); });
  const auto may_follow = [&](const Channel& earlier, const Channel& later) {
    const Op& start = *ops[later.payloads[0].source].operands[0]->op;
    const Op& end = ops[earlier.last_use];
    const bool one_body = in_loop(start) && end.parent == start.parent;
    return same_slots(earlier, later) && position[&end] < position[&start] && !start.is_inside(end) &&
           in_loop(start) == in_loop(end) && !one_body;
  };
  for (size_t next = 0; next < channels.size(); ++next) {
    Channel& channel = channels[next];
    const std::span<Channel> earlier(channels.data(), next);
    for (const Channel& first : earlier) {
      const auto allows = [&](const Channel& other) {
        return other.ring != first.ring || may_follow(other, channel);
      };
      if (!std::ranges::all_of(earlier, allows)) continue;
      channel.ring = first.ring;
      // An epilogue needs its tiles in quick succession.
      const bool adds_slots = team.prefetches_epilogue && !in_loop(ops[channel.first_use]);
      int& depth = channels[first.ring].depth;
      channel.depth = depth =
          adds_slots ? std::min(depth + channel.depth, kMaxDepth) : std::max(channel.depth, depth);
      break;
    }
  }
}

}  // namespace

std::vector<Channel> group_channels(const Kernel& kernel, const Team& team,
                                    const std::vector<Stream>& streams, const NativeOptions& options) {
  const Uses uses(*kernel.body);
  std::vector<Channel> channels;
  for (const Stream& stream : streams) {
    const Block& block = *stream.staged->parent;
    const auto span = team.roles ? span_of(readers_of(*stream.staged->result(), uses), block)
                                 : std::pair(block.ops.front().get(), &block.terminator());
    auto channel = std::ranges::find_if(channels, [&](const Channel& each) {
      return each.first_use == span.first->id && each.last_use == span.second->id;
    });
    // Outside loops a barrier costs nothing, and rings of single tiles are easier to share.
    if (!in_loop(stream.load())) channel = channels.end();
    if (channel == channels.end())
      channel = channels.insert(channel, {.first_use = span.first->id,
                                          .last_use = span.second->id,
                                          .ring = static_cast<int>(channels.size())});
    channel->depth = std::max(channel->depth, wanted_depth(stream, team, uses, options));
    channel->payloads.push_back(payload_of(stream));
  }
  // With further roles, two channels may have different readers.
  if (!team.roles || team.transforms || team.epilogue || (team.issuer && !team.issues_all)) return channels;
  if (!team.issuer) join_channels(channels, kernel);
  share_rings(channels, kernel, team);
  return channels;
}

}  // namespace tilewright
