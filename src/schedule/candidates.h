// candidates.h: the plans that are worth lowering for a kernel, and which of them is best.
#pragma once

#include "price/price.h"

namespace tilewright {

/// The first candidate takes every technique that it can. Each other one does without some.
struct Candidate {
  const char* name;  ///< For remarks.
  std::vector<const Technique*> without;
};

/// The candidates that would differ from `first`, in order of preference.
std::vector<Candidate> rivals_of(const Kernel& first, const Plan& plan, const NativeOptions& options);

const char* name_of(const Plan& first);

/// The geometric mean of a plan's price over small and large launches. No launch's own shape enters, so a
/// row's bits do not depend on the size of its batch.
double typical_price(const Lowered& lowered);

/// Whether a later candidate is cheaper by more than the model can tell.
bool displaces(const Plan& plan, double price, const Plan& best, double best_price);

/// Records on each loop how often it runs, if that is constant. Later passes make it hard to see.
void count_trips(Kernel& kernel);

}  // namespace tilewright
