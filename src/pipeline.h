// pipeline.h: the native passes in order, for one candidate.
#pragma once

#include "assign/allocate_shared.h"
#include "schedule/choose_schedule.h"

namespace tilewright {

/// A kernel on its way down, and what the passes so far have found and decided.
struct Compilation {
  Compilation(Kernel kernel, const NativeOptions& options, Candidate candidate = {}, SumOrder sums = {})
      : kernel(std::move(kernel)),
        decisions{options, Assumptions(options.denied), std::move(candidate), std::move(sums)} {}

  Kernel kernel;
  Decisions decisions;
  Team team;
  std::vector<Op*> loads;
  DeclinedAccesses not_raised;
  std::vector<Stream> streams;
  Schedule schedule;
  Layouts layouts;
  SharedMemory memory;
};

constexpr size_t kAllPasses = SIZE_MAX;

/// Runs the first `passes`, and starts again with a plainer candidate if one does not fit.
Compilation lower(const Kernel& kernel, const NativeOptions& options, Candidate candidate,
                  const SumOrder& sums = {}, size_t passes = kAllPasses);

/// Those that `prepare` runs, and those that `lower` does.
std::vector<std::string> preparing_passes();
std::vector<std::string> native_passes();

/// Runs the preparing passes from `first` to just before `end`.
Kernel run_preparing_passes(Kernel kernel, const NativeOptions& options, size_t first = 0,
                            size_t end = kAllPasses);

}  // namespace tilewright
