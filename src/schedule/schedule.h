// schedule.h: how one variant of a kernel runs, as a value. src/schedule makes one without changing the IR,
// and src/lower carries it out without deciding anything.
//
// A block's warps may be divided into roles. Each keeps its own copy of the control flow and index arithmetic
// that it needs, and any other value that passes between two of them goes through a channel:
//
//     sender                            each receiver
//     slot = acquire channel            slot = get channel
//     copy_view slot, ...               acc = dot slot, ..., acc
//     put channel                       release channel
//
// All roles make their visits in the program's order, so none waits for ever. A loop's schedule then moves
// some, and check_channels shows that this still holds. Without roles, each loop with streams has one
// channel, which the same threads fill some iterations before they read it.
#pragma once

#include <algorithm>

#include "schedule/choose_team.h"

namespace tilewright {

constexpr int kProducerWarps = 4;

enum class Job : uint8_t {
  Load,       ///< Fills rings from global memory.
  Copy,       ///< Likewise, but only those that TMA cannot fill.
  Issue,      ///< Starts dots on tcgen05, and leaves their sums in tensor memory.
  Compute,    ///< Runs the dots, and whatever no other role does.
  Transform,  ///< Computes operands that the dots read from shared memory, such as dequantized weights.
  Epilogue,   ///< Finishes the dots' results and stores them.
  Correct,    ///< Changes sums between the issuer's dots, as attention rescales its output, and runs all
              ///< stores.
};
const char* name_of(Job job);
inline bool has_job(const Op& role, Job job) { return role.text("job") == name_of(job); }

struct Role {
  Job job = Job::Compute;
  int warps = 0;
  int registers = 0;  ///< For each thread; 0 unless the roles trade registers.
};

/// One tile of a channel's slots.
struct Payload {
  /// A signal carries no value. The producer sends it before `source`, and the consumers after.
  /// The last three are in tensor memory: the total of an accumulation, the first factor of the dot `source`,
  /// and its addend, which comes back in the same columns as its result.
  enum class Transport : uint8_t { Tma, CpAsync, Loads, Computed, Signal, Accumulated, Factor, Addend };

  /// A to_shared, whose tile the slot replaces. Or any other op, whose `result` is sent to `readers`; or to
  /// all, if it is the total of an accumulation.
  OpId source{};
  Type tile;
  Transport transport = Transport::Computed;
  int copy_bytes = 0;  ///< How much a thread copies at once, unless TMA does.
  int result = 0;
  std::vector<OpId> readers;
};

struct Channel {
  std::vector<Payload> payloads;  ///< In program order, all in one block.
  OpId first_use{};               ///< Of a to_shared's tile. These two are in that block too.
  OpId last_use{};
  Job sender = Job::Load;
  int depth = 0;            ///< At most: allocate_shared gives fewer slots if memory is short.
  int ring = 0;             ///< Channels that are never open at once share one, named by the first of them.
  bool orders_all = false;  ///< Every role waits for it. Otherwise just those that need what it carries.

  bool is_all_tma() const {
    return std::ranges::all_of(payloads,
                               [](const Payload& each) { return each.transport == Payload::Transport::Tma; });
  }
};

/// How programs are laid on blocks.
struct GridSchedule {
  bool persistent = false;          ///< A block runs many programs, and the producer fetches across them.
  bool lengths_are_loaded = false;  ///< Those of the loops that fetch.
  bool even_rounds = false;         ///< See LaunchPlan.
  bool takes_over = false;          ///< Likewise.
  bool multicasts = false;          ///< Two blocks run in step, and share the tiles that both load.
  bool shares_dots = false;         ///< Two blocks run in step, and one issues the dots of both.

  bool is_paired() const { return multicasts || shares_dots; }
};

/// An op of a loop's body. In each step of the loop, it runs for the iteration `stage` before the newest.
struct Slot {
  OpId op{};
  int stage = 0;
};

/// How long a loop's wgmmas run beside other work.
enum class Overlap : uint8_t { None, WithinStep, AcrossSteps };

struct LoopSchedule {
  OpId loop{};
  std::vector<Slot> slots;  ///< In the order in which a step runs them.
  int stages = 1;
  Overlap overlap = Overlap::None;
  /// Ping-pong: for each dot of a step, whether the other group then gets the tensor cores. Or empty.
  std::vector<bool> passes_turn;
};

struct Schedule {
  Team team;
  std::vector<Role> roles;     ///< In the order of their warps. Empty if all warps run all code.
  std::map<OpId, Job> owners;  ///< Of the ops with effects that are not the computing role's.
  std::vector<Channel> channels;
  GridSchedule grid;
  /// A finished tile leaves during the next one's dots.
  bool defers_store = false;
  int entry_registers = 0;  ///< 0 unless the roles trade registers.
  int blocks_per_sm = 0;    ///< What registers and rings must leave room for; 0 leaves it to ptxas.
  /// A ring whose dots stay in flight keeps this many slots, even at the cost of a second block.
  int least_depth = 3;
  /// Chosen last, once the channels' visits are among the ops.
  std::vector<LoopSchedule> loops;

  /// Null if there is none.
  const Role* role(Job job) const;
  int warps() const;
  /// The registers that a computing thread may use.
  int budget() const;
  std::string str() const;
};

}  // namespace tilewright
