#include "schedule/group_channels.h"

#include <algorithm>
#include <span>

#include "schedule/find_streams.h"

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

bool same_slots(const ChannelPlan& a, const ChannelPlan& b) {
  return std::ranges::equal(a.streams, b.streams, [](const Stream& x, const Stream& y) {
    return x.staged->result()->type == y.staged->result()->type && x.copy_bytes == y.copy_bytes &&
           x.asynchronous == y.asynchronous;
  });
}

// A ring is a queue, so its channels must take turns whole. Those of one loop body keep their own, because
// the body may be rotated.
void share_rings(std::vector<ChannelPlan>& channels, const Kernel& kernel) {
  std::unordered_map<const Op*, int> position;
  walk(*kernel.body, [&](const Op& op) { position.emplace(&op, static_cast<int>(position.size())); });
  const auto may_follow = [&](const ChannelPlan& earlier, const ChannelPlan& later) {
    const Op& start = later.streams[0].load();
    const bool one_body = in_loop(start) && earlier.last_use->parent == start.parent;
    return same_slots(earlier, later) && position[earlier.last_use] < position[&start] &&
           !start.is_inside(*earlier.last_use) && in_loop(start) == in_loop(*earlier.last_use) && !one_body;
  };
  for (size_t next = 0; next < channels.size(); ++next) {
    ChannelPlan& channel = channels[next];
    const std::span<ChannelPlan> earlier(channels.data(), next);
    channel.ring = static_cast<int>(next);
    for (const ChannelPlan& first : earlier) {
      const auto allows = [&](const ChannelPlan& other) {
        return other.ring != first.ring || may_follow(other, channel);
      };
      if (!std::ranges::all_of(earlier, allows)) continue;
      channel.ring = first.ring;
      channel.depth = channels[first.ring].depth = std::max(channel.depth, channels[first.ring].depth);
      break;
    }
  }
}

}  // namespace

std::vector<ChannelPlan> group_channels(const Kernel& kernel, const Team& team,
                                        const std::vector<Stream>& streams, const NativeOptions& options) {
  const Uses uses(*kernel.body);
  std::vector<ChannelPlan> channels;
  for (const Stream& stream : streams) {
    const Block& block = *stream.staged->parent;
    const auto span = team.roles ? span_of(readers_of(*stream.staged->result(), uses), block)
                                 : std::pair(block.ops.front().get(), &block.terminator());
    auto channel = std::ranges::find_if(
        channels, [&](const ChannelPlan& each) { return std::pair(each.first_use, each.last_use) == span; });
    // Outside loops a barrier costs nothing, and rings of single tiles are easier to share.
    if (!in_loop(stream.load())) channel = channels.end();
    if (channel == channels.end()) channel = channels.insert(channel, {{}, span.first, span.second});
    channel->depth = std::max(channel->depth, wanted_depth(stream, team, uses, options));
    channel->streams.push_back(stream);
  }
  if (team.roles) share_rings(channels, kernel);
  return channels;
}

}  // namespace tilewright
