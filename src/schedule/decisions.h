// decisions.h: what the stages of one compilation share.
#pragma once

#include "analysis/assumptions.h"
#include "schedule/options.h"
#include "schedule/sum_order.h"
#include "support/remark.h"

namespace tilewright {

enum class Prefetch : uint8_t { All, DotOperands, None };

/// What earlier attempts at the same variant have ruled out.
struct Limits {
  Prefetch prefetch = Prefetch::All;  ///< Lowered when shared memory runs out. Only All doubles buffers.
  std::optional<Declined> no_roles;
  std::optional<Declined> no_resident;
};

/// A pass throws this to have the compilation start again, with one more thing ruled out.
struct Replan {
  std::optional<Declined> Limits::*limit;
  Declined why;
};

/// A technique that the option `tw_NAME` forces or forbids.
struct Technique {
  const char* name;
  std::optional<bool> NativeOptions::*option;
  const char* topic;
  const char* what;
};

struct Decisions {
  const NativeOptions& options;
  Assumptions assumptions;
  Limits limits;
  /// The first variant fills this in. Any other starts with that one's, and keeps to it.
  SumOrder sums;
  std::vector<Remark> remarks;
  /// Whether the plan holds something that a frugal one would not.
  bool spends_registers = false;

  void note(const Location& where, std::string topic, std::string text) {
    remarks.push_back({where, std::move(topic), std::move(text), false});
  }
  void decline(const Location& where, std::string topic, std::string text) {
    remarks.push_back({where, std::move(topic), std::move(text), true});
  }

  bool forces(const Technique& technique) const { return options.*technique.option == true; }
  /// Whether to use `technique` at `where`. `impossible` always rules it out, and `unwise` unless it is
  /// forced. Records why not.
  bool adopt(const Technique& technique, const Location& where, std::optional<Declined> impossible,
             const std::optional<Declined>& unwise = std::nullopt);
  /// Throws if a technique is forced but was adopted nowhere.
  void check_forced(const Location& where) const;

  /// By technique: nothing if it was adopted somewhere, else the first reason against it.
  std::map<std::string, std::optional<Declined>> outcomes;
};

// clang-format off
inline constexpr Technique kWgmma{"wgmma", &NativeOptions::wgmma, "dot", "wgmma"};
inline constexpr Technique kSpecialize{"specialize", &NativeOptions::specialize, "roles", "a producer role"};
inline constexpr Technique kPersistent{"persistent", &NativeOptions::persistent, "grid", "a persistent grid"};
inline constexpr Technique kMulticast{"multicast", &NativeOptions::multicast, "grid", "multicast between pairs of blocks"};
inline constexpr Technique kDeferStore{"defer_store", &NativeOptions::defer_store, "store", "a deferred store"};
inline constexpr Technique kRotate{"rotate", &NativeOptions::rotate, "loop", "moving its last dot into the next iteration"};
inline constexpr Technique kOverlap{"overlap", &NativeOptions::overlap, "loop", "overlapping dots with arithmetic"};
inline constexpr Technique kPingPong{"ping_pong", &NativeOptions::ping_pong, "loop", "ping-pong"};
inline constexpr Technique kResident{"resident", &NativeOptions::resident, "dot", "keeping its first factor in registers"};
inline constexpr Technique kSkipMasks{"skip_masks", &NativeOptions::skip_masks, "loop", "a test for tiles that lie inside its mask"};
inline constexpr Technique kReorder{"reorder", &NativeOptions::reorder, "grid", "another order of programs"};
inline constexpr Technique kChunk{"chunk", &NativeOptions::chunk, "tile", "taking its rows in chunks"};
inline constexpr Technique kCopiers{"copiers", &NativeOptions::copiers, "roles", "warps of their own for what TMA cannot copy"};
inline constexpr Technique kEvenRounds{"even_rounds", &NativeOptions::even_rounds, "grid", "rounds of even size"};
inline constexpr Technique kLookAhead{"look_ahead", &NativeOptions::look_ahead, "grid", "prefetching for a later program"};
// clang-format on
inline constexpr std::array kTechniques{kWgmma,   kSpecialize, kPersistent, kMulticast,  kDeferStore,
                                        kRotate,  kOverlap,    kPingPong,   kResident,   kSkipMasks,
                                        kReorder, kChunk,      kCopiers,    kEvenRounds, kLookAhead};

}  // namespace tilewright
