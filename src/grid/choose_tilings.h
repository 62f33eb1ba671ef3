// choose_tilings.h: the few tilings that are worth a variant, and the guards by which a launch selects one.
//
// Every tiling is priced for some typical launches: few programs, and many. The cheapest for each is a
// candidate if it clearly beats the user's. A real launch then prices just the candidates, for its own shape.
#pragma once

#include "grid/tiling.h"
#include "schedule/options.h"

namespace tilewright {

/// The option that forces or forbids a kind of step.
struct TilingOption {
  const char* name;
  std::optional<bool> NativeOptions::*value;
  const char* what;
};

inline constexpr std::array kTilingOptions{
    TilingOption{"split", &NativeOptions::split, "splitting its programs"},
    TilingOption{"merge", &NativeOptions::merge, "merging its programs"},
    TilingOption{"jam", &NativeOptions::jam, "jamming its iterations"},
    TilingOption{"transpose", &NativeOptions::transpose, "transposing its dots"},
};

struct TilingChoice {
  std::vector<Tiling> candidates;
  bool is_forced = false;                          ///< Then there is one, and every launch gets it.
  std::vector<Remark> remarks;                     ///< Why a tiling that would have paid is not among them.
  Assumptions selection{std::set<std::string>{}};  ///< Unless it is forced, a guard for each.
};

/// Depends on nothing that is denied. Throws a UserError if a forced step is impossible.
TilingChoice choose_tilings(const Kernel& kernel, const NativeOptions& options);

}  // namespace tilewright
