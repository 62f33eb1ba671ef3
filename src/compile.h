// compile.h: the compiler's pipelines.
#pragma once

#include <functional>
#include <set>

#include "ir/ir.h"
#include "launch/launch_plan.h"
#include "report/report.h"
#include "schedule/options.h"
#include "support/remark.h"

namespace tilewright {

struct NativeProgram {
  std::string ir;        ///< The scheduled IR that was emitted.
  std::string cuda;      ///< Self-contained CUDA C++, for NVRTC and for the simulator alike.
  std::string schedule;  ///< The plan, in a few lines for people.
  LaunchPlan launch;
  std::vector<Remark> remarks;
  /// If not 0, the roles trade registers, and would hang unless ptxas gave each thread this many.
  int entry_registers = 0;
  /// Whether NativeOptions::frugal would give code that needs fewer registers.
  bool has_frugal_plan = false;
  /// A function, because only `tilewright explain` wants it.
  std::function<Report()> report;
};

/// The target-neutral clean-up that every backend starts with. With `fuse`, products may be added unrounded.
Kernel prepare(Kernel kernel, bool fuse = true);

/// Compiles one variant of a prepared kernel.
NativeProgram compile_native(const Kernel& kernel, const NativeOptions& options);

/// Stops after re-tiling. The CPU executor can run the result's `ir` under its plan, and its `schedule` is an
/// outline.
NativeProgram retile_only(const Kernel& kernel, const NativeOptions& options);

/// The first candidate that meets some options, for calibrating the rates.
struct PricedPlan {
  std::string schedule;
  /// Takes the launch's programs, trips, and bytes in HBM if they are known.
  std::function<double(const Rates&, double, double, std::optional<double>)> cycles;
};
PricedPlan price_first_plan(const Kernel& kernel, const NativeOptions& options);

/// The native pipeline's passes, in order.
std::vector<std::string> pass_names();

/// Runs one pass, for tests. A pass that carries out the plan runs after those that lead up to it.
Kernel run_pass(Kernel kernel, std::string_view name, const NativeOptions& options);

}  // namespace tilewright
