// hand_offs.h: the places where a program can be cut, so that one role computes a value and others use it.
#pragma once

#include "analysis/slice.h"
#include "schedule/find_streams.h"
#include "schedule/schedule.h"

namespace tilewright {

struct HandOffs {
  std::vector<Channel> channels;
  std::vector<OpId> effects;  ///< The ops that leave the computing role.
  std::vector<Guard> guards;  ///< Roles run at different times, so one may not read what another writes.
};

/// Why another role cannot compute all that is in `slice`, if it cannot.
std::optional<Declined> why_not_movable(const Slice& slice);
/// Adds the guards under which the loads in `early` may run at any time.
OrDeclined<HandOffs> guarded(HandOffs hand_offs, const Kernel& kernel, const Slice& early,
                             const Assumptions& host);
/// `value` as a payload for those of its users that `reads`.
Payload payload_of(const Value& value, const Uses& uses, const std::function<bool(const Op&)>& reads);

/// From a role that transforms: each tile that a loop stages for wgmma, and that no dot feeds.
OrDeclined<HandOffs> operand_hand_offs(const Kernel& kernel, const std::vector<Stream>& streams,
                                       const Assumptions& host);

/// To a role that runs all stores: what they need of the dots' results.
OrDeclined<HandOffs> result_hand_offs(const Kernel& kernel, const std::vector<Stream>& streams,
                                      const Assumptions& host);

/// To all roles: the numbers that the kernel draws from a counter. The producer draws them if that orders no
/// memory, and can then fetch across tiles.
HandOffs ticket_hand_offs(const Kernel& kernel, const Team& team, const Assumptions& host);

/// Around each awaited store: the producer signals that it has read all that precedes it, and the consumers
/// that they have stored, if a stream can follow.
std::vector<Channel> store_signals(const Kernel& kernel, const Team& team,
                                   const std::vector<Stream>& streams);

}  // namespace tilewright
