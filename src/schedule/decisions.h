// decisions.h: what the stages of one compilation share.
#pragma once

#include "analysis/assumptions.h"
#include "schedule/options.h"
#include "schedule/sum_order.h"
#include "support/remark.h"

namespace tilewright {

enum class Prefetch : uint8_t { All, DotOperands, None };

/// A technique that the option `tw_NAME` forces or forbids.
struct Technique {
  const char* name;
  std::optional<bool> NativeOptions::*option;
  const char* topic;
  const char* what;
};

/// One way to schedule a kernel. The first takes every technique that suits it.
struct Candidate {
  std::string name;                              ///< For remarks.
  std::map<std::string_view, Declined> without;  ///< By technique.
  const Technique* helper = nullptr;             ///< A further role, or further work for the producer.
  Prefetch prefetch = Prefetch::All;  ///< Lowered when shared memory runs out. Only All doubles buffers.
};

/// Thrown where a candidate turns out not to work. The same one without `technique` is tried next.
struct Unfit {
  Technique technique;
  Declined why;
};

struct Decisions {
  const NativeOptions& options;
  Assumptions assumptions;
  Candidate candidate;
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
  bool does_without(const Technique& technique) const { return candidate.without.contains(technique.name); }
  /// Whether to use `technique` at `where`. `impossible` and the candidate rule it out; `unwise` does
  /// unless it is forced. Records why not.
  bool adopt(const Technique& technique, const Location& where, std::optional<Declined> impossible,
             const std::optional<Declined>& unwise = std::nullopt);
  /// Throws if a technique is forced but was adopted nowhere.
  void check_forced(const Location& where) const;

  /// By technique: nothing if it was adopted somewhere, else the first reason against it.
  std::map<std::string, std::optional<Declined>> outcomes;
};

#define TW_TECHNIQUE(constant, name, topic, what) \
  inline constexpr Technique constant{#name, &NativeOptions::name, topic, what};
#include "schedule/techniques.def"
#undef TW_TECHNIQUE

inline constexpr std::array kTechniques{
#define TW_TECHNIQUE(constant, ...) constant,
#include "schedule/techniques.def"
#undef TW_TECHNIQUE
};

}  // namespace tilewright
