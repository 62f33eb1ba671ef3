#include "schedule/choose_roles.h"

#include "layout/hardware_layouts.h"
#include "schedule/cost_model.h"
#include "schedule/issuer_hand_offs.h"

namespace tilewright {
namespace {

constexpr int64_t kMostCopiesInHalf = 4;

// A thread's registers. setmaxnreg trades them in steps of 8.
constexpr int kRegisterStep = 8;
constexpr int kLeastRegisters = 24;
constexpr int kTmaRegisters = 40;
constexpr int kIssuerRegisters = 40;
constexpr int kRegistersForCopy = 3;  ///< Its pointer and mask.
constexpr int kFewestForCopies = 56;
constexpr int kMostForCopies = 152;
constexpr int kHelperRegisters = 40;  ///< Beside the tiles that a helper holds.
constexpr int kCrowded = 176;         ///< Consumers that hold more get all that a producer can spare.
constexpr int kMostTraded = 240;

int round_down(int registers) { return registers / kRegisterStep * kRegisterStep; }

/// How many copies each of that many warps' threads makes, to fill one slot of every ring.
int64_t copies_in_thread(const Schedule& schedule, int warps) {
  int64_t copies = 0;
  for (size_t i = 0; i < schedule.channels.size(); ++i) {
    if (schedule.channels[i].ring != static_cast<int>(i)) continue;
    for (const Payload& each : schedule.channels[i].payloads)
      if (each.copy_bytes != 0)
        copies += 1 + (each.tile.elements() * each.tile.element_bytes() - 1) / each.copy_bytes /
                          (warps * kWarpSize);
  }
  return copies;
}

// One warp that starts TMA and makes copies too can take longer over a step than the consumers do.
bool splits_producer(const Kernel& kernel, const Schedule& schedule, Decisions& decisions) {
  const std::vector<Channel>& channels = schedule.channels;
  if (std::ranges::all_of(channels, &Channel::is_all_tma) ||
      std::ranges::none_of(channels, &Channel::is_all_tma)) {
    decisions.outcomes.try_emplace(kCopiers.name, Declined{"its rings are all filled alike"});
    return false;
  }
  const OpTable ops(*kernel.body);
  std::optional<Declined> unwise;
  if (copies_in_thread(schedule, kProducerWarps / 2) > kMostCopiesInHalf)
    unwise = {"there is work for all four"};
  if (std::ranges::all_of(
          channels, [&](const Channel& each) { return each.is_all_tma() || !in_loop(ops[each.first_use]); }))
    unwise = {"no loop has such copies"};
  std::optional<Declined> impossible;
  if (!schedule.team.awaited.empty()) impossible = {"the producer awaits a store"};
  if (!decisions.adopt(kCopiers, kernel.location, impossible, unwise)) return false;
  decisions.note(kernel.location, "roles", "two warps of the producer copy what TMA cannot");
  return true;
}

// A producer that only starts TMA needs few registers. One that copies keeps a pointer for each copy.
int producer_needs(const Kernel& kernel, const Schedule& schedule, int pressure) {
  const int64_t copies = copies_in_thread(schedule, schedule.roles[0].warps);
  const std::vector<Op*> ops = all_ops(*kernel.body);
  const auto some_view_is = [&](const char* flag) {
    return std::ranges::any_of(
        ops, [&](const Op* op) { return op->opcode == Opcode::LoadView && op->flag(flag); });
  };
  if (copies == 0 && schedule.team.issuer) return std::max(kTmaRegisters, kIssuerRegisters);
  const bool computes_places =
      some_view_is("floats") || std::ranges::any_of(ops, [](const Op* op) { return op->flag("built"); });
  if (copies == 0) return pressure > kCrowded && !computes_places ? kLeastRegisters : kTmaRegisters;
  const int fixed = some_view_is("tested") ? kTmaRegisters : kLeastRegisters;
  const int64_t pairs_of_steps = (fixed + kRegistersForCopy * copies - 1) / (2 * kRegisterStep) + 1;
  return static_cast<int>(std::min<int64_t>((2 * pairs_of_steps + 1) * kRegisterStep, kMostForCopies));
}

/// Whether it is in the producer's warpgroup, all of whose warps have the same registers.
bool is_in_first_group(const Role& role) {
  return role.job < Job::Issue || (role.job == Job::Issue && role.warps < kWarpsInGroup);
}

/// Gives the consumers what the other roles leave of `blocks` blocks' share, and tells how much that is.
int share_among(int blocks, const Kernel& kernel, int pressure, Schedule& schedule) {
  const int groups = schedule.team.warps / kWarpsInGroup;
  const int even_share = round_down(kRegistersInSm / (blocks * schedule.warps() * kWarpSize));
  int pool = even_share * schedule.warps() / kWarpsInGroup;
  for (const Role& role : schedule.roles)
    if (role.job != Job::Compute && !is_in_first_group(role))
      pool -= role.registers * role.warps / kWarpsInGroup;
  int producer = producer_needs(kernel, schedule, pressure);
  const auto consumer = [&] { return std::min(kMostTraded, round_down((pool - producer) / groups)); };
  while (producer > kFewestForCopies && consumer() < pressure + 2 * kRegisterStep)
    producer -= 2 * kRegisterStep;

  schedule.blocks_per_sm = blocks;
  schedule.entry_registers =
      producer < even_share || schedule.roles.back().job > Job::Compute || schedule.team.issuer ? even_share
                                                                                                : 0;
  for (Role& role : schedule.roles)
    if (role.job == Job::Compute || is_in_first_group(role))
      role.registers = role.job == Job::Compute ? consumer() : producer;
  // What a helper computes on the way to its tile is not counted, so it gets half of what the consumers can
  // spare.
  if (Role& helper = schedule.roles.back(); helper.job > Job::Compute) {
    const int spare = std::max(0, round_down((consumer() - pressure - 2 * kRegisterStep) / 2));
    const int gain =
        std::min(kMostTraded - helper.registers, round_down(spare * schedule.team.warps / helper.warps));
    helper.registers += gain;
    std::ranges::find(schedule.roles, Job::Compute, &Role::job)->registers -= spare;
  }
  return consumer();
}

// A single group of consumers leaves half the SM to a second block, whose dots hide its epilogue. An
// issuer hides it without one.
void share_registers(const Kernel& kernel, Schedule& schedule, Decisions& decisions) {
  int pressure = register_pressure(kernel, schedule.team.warps);
  // Sums that the consumers never hold.
  for (size_t i = 0; i < schedule.channels.size(); ++i)
    if (const Channel& each = schedule.channels[i];
        each.sender == Job::Correct && each.ring == static_cast<int>(i))
      pressure -= registers_of(each.payloads[0].tile, schedule.team.warps);
  const bool may_pair =
      schedule.team.warps == kWarpsInGroup && !decisions.options.frugal && !schedule.team.issuer;
  if (may_pair && share_among(2, kernel, pressure, schedule) >= pressure) {
    decisions.spends_registers = true;
  } else if (schedule.warps() == kProducerWarps + kWarpsInGroup) {
    schedule.blocks_per_sm = 1;  // Every thread can have all that it can address.
    schedule.entry_registers = 0;
  } else if (share_among(1, kernel, pressure, schedule) < pressure &&
             schedule.roles.back().job > Job::Compute) {
    const Job last = schedule.roles.back().job;
    throw Unfit{last == Job::Correct    ? kCorrection
                : last == Job::Epilogue ? kEpilogue
                                        : kTransform,
                {"the consumers need its registers"}};
  }
  if (schedule.entry_registers == 0)
    for (Role& role : schedule.roles) role.registers = 0;
}

void add_channels(std::vector<Channel> channels, Schedule& schedule) {
  for (Channel& channel : channels) {
    channel.ring = static_cast<int>(schedule.channels.size());
    schedule.channels.push_back(std::move(channel));
  }
}

/// For channels that are numbered from 0.
void add_numbered_channels(std::vector<Channel> channels, Schedule& schedule) {
  const auto first = static_cast<int>(schedule.channels.size());
  for (Channel& channel : channels) {
    channel.ring += first;
    schedule.channels.push_back(std::move(channel));
  }
}

/// `technique` is the role's, and `remark` says what it does.
void add_helper(const Kernel& kernel, Role role, const Technique& technique, const char* remark,
                OrDeclined<HandOffs> found, Schedule& schedule, Decisions& decisions) {
  if (const auto* why = std::get_if<Declined>(&found)) throw Unfit{technique, *why};
  auto& hand_offs = std::get<HandOffs>(found);
  decisions.note(kernel.location, "roles", remark);
  decisions.spends_registers = true;
  for (Guard& guard : hand_offs.guards) decisions.assumptions.add(std::move(guard));
  for (const OpId op : hand_offs.effects) schedule.owners[op] = role.job;
  int held = 0;
  for (const Channel& channel : hand_offs.channels) {
    int registers = 0;
    for (const Payload& payload : channel.payloads)
      registers += registers_of(
          role.job == Job::Transform ? payload.tile.with_scalar(Scalar::F32) : payload.tile, role.warps);
    held = std::max(held, registers);
  }
  role.registers = round_down(held + kHelperRegisters);
  if (role.registers > kMostTraded) throw Unfit{technique, {"its tiles do not fit in registers"}};
  schedule.roles.push_back(role);
  add_channels(std::move(hand_offs.channels), schedule);
}

// It is one thread, so it takes half of a producer that only starts TMA. Otherwise it needs a warpgroup.
void add_issuer(const Kernel& kernel, OrDeclined<HandOffs> found, Schedule& schedule, Decisions& decisions) {
  if (const auto* why = std::get_if<Declined>(&found))
    throw Unfit{schedule.team.issues_all ? kIssueAll : kIssuer, *why};
  auto& hand_offs = std::get<HandOffs>(found);
  const OpTable ops(*kernel.body);
  for (Guard& guard : hand_offs.guards) decisions.assumptions.add(std::move(guard));
  for (const OpId dot : hand_offs.effects) {
    schedule.owners[dot] = Job::Issue;
    decisions.note(ops[dot].location, "roles", "a thread of its own issues this dot, ahead of the consumers");
  }
  Role issuer{Job::Issue, kWarpsInGroup, kIssuerRegisters};
  if (copies_in_thread(schedule, kProducerWarps) == 0)
    issuer.warps = schedule.roles[0].warps = kProducerWarps / 2;
  schedule.roles.insert(std::ranges::find(schedule.roles, Job::Compute, &Role::job), issuer);
  add_numbered_channels(std::move(hand_offs.channels), schedule);
}

void add_correction(const Kernel& kernel, Schedule& schedule, Decisions& decisions) {
  const auto has_addend = [](const Channel& each) {
    return each.payloads[0].transport == Payload::Transport::Addend;
  };
  Role role{Job::Correct, kWarpsInGroup};
  for (const Channel& each : schedule.channels)
    if (has_addend(each))
      role.registers = std::max(
          role.registers, round_down(registers_of(each.payloads[0].tile, role.warps) + kHelperRegisters));
  if (role.registers == 0) {
    decisions.outcomes.try_emplace(kCorrection.name, Declined{"no sum changes between its dots"});
    return;
  }
  OrDeclined<HandOffs> found = correction_hand_offs(kernel, schedule, decisions.assumptions);
  if (role.registers > kMostTraded) found = Declined{"its sums do not fit in the registers of four warps"};
  const auto* why = std::get_if<Declined>(&found);
  std::optional<Declined> unwise;
  if (decisions.options.frugal) unwise = {"ptxas ran out of registers"};
  if (!decisions.adopt(kCorrection, kernel.location, why != nullptr ? std::optional(*why) : std::nullopt,
                       unwise))
    return;
  auto& hand_offs = std::get<HandOffs>(found);
  decisions.note(kernel.location, "roles",
                 "warps of their own change the sums between their dots, and store the results");
  decisions.spends_registers = true;
  for (Guard& guard : hand_offs.guards) decisions.assumptions.add(std::move(guard));
  for (const OpId store : hand_offs.effects) schedule.owners[store] = role.job;
  for (Channel& channel : schedule.channels)
    if (has_addend(channel)) channel.sender = role.job;
  schedule.roles.push_back(role);
  add_numbered_channels(std::move(hand_offs.channels), schedule);
}

}  // namespace

void choose_roles(const Kernel& kernel, const std::vector<Stream>& streams, Schedule& schedule,
                  Decisions& decisions) {
  const Team& team = schedule.team;
  if (splits_producer(kernel, schedule, decisions)) {
    schedule.roles = {{Job::Load, kProducerWarps / 2}, {Job::Copy, kProducerWarps / 2}};
    for (Channel& channel : schedule.channels)
      if (!channel.is_all_tma()) channel.sender = Job::Copy;
  } else {
    schedule.roles = {{Job::Load, kProducerWarps}};
  }
  schedule.roles.push_back({Job::Compute, team.warps});

  const Assumptions& host = decisions.assumptions;
  if (team.transforms)
    add_helper(kernel, {Job::Transform, team.warps}, kTransform,
               "warps of their own compute the dots' operands", operand_hand_offs(kernel, streams, host),
               schedule, decisions);
  if (team.epilogue)
    add_helper(kernel, {Job::Epilogue, kWarpsInGroup}, kEpilogue, "warps of their own store the results",
               result_hand_offs(kernel, streams, host), schedule, decisions);
  if (team.issuer) add_issuer(kernel, issuer_hand_offs(kernel, streams, schedule, host), schedule, decisions);
  if (team.issues_all) add_correction(kernel, schedule, decisions);
  HandOffs tickets = ticket_hand_offs(kernel, team, host);
  for (Guard& guard : tickets.guards) decisions.assumptions.add(std::move(guard));
  for (const OpId op : tickets.effects) schedule.owners[op] = Job::Load;
  add_channels(std::move(tickets.channels), schedule);
  add_channels(store_signals(kernel, team, streams), schedule);
  share_registers(kernel, schedule, decisions);
}

}  // namespace tilewright
