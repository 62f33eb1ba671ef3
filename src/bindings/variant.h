// variant.h: one compiled variant of a kernel, loaded and ready to launch.
#pragma once

#include <memory>
#include <variant>

#include "bindings/bindings.h"
#include "bindings/signature.h"
#include "cpu/execute.h"
#include "launch/select_variant.h"
#include "sim/simulate.h"

namespace tilewright::python {

class Variant {
 public:
  static Variant on_cpu(const std::string& ir);
  static Variant on_cpu_with_guards(const std::string& ir, nb::handle plan);
  /// `ir` is the kernel as the user wrote it, or empty. Races and views are checked on it.
  static Variant in_simulator(const nb::bytes& library, nb::handle plan, const std::string& ir);
  static Variant on_gpu(uintptr_t function, int ordinal, nb::handle plan, bool cooperative, bool dependent);

  /// On the CPU executor it has no tensor maps.
  const LaunchPlan& plan() const { return plan_; }
  size_t parameter_count() const;
  const std::vector<size_t>& storages_needed() const { return storages_needed_; }
  const PointerDependents& pointer_dependents() const { return pointer_dependents_; }

  /// Fills in the rest of `ready` from its launch and its values.
  void prepare(ReadyLaunch& ready) const;
  /// Other Python threads run meanwhile. Only a GPU reads `stream`.
  void launch(const ReadyLaunch& ready, nb::handle stream, const Pointers& pointers) const;

 private:
  using CpuCode = std::shared_ptr<const Kernel>;
  using SimCode = std::shared_ptr<const sim::Module>;
  using Code = std::variant<CpuCode, SimCode, GpuFunction>;

  Variant(LaunchPlan plan, Code code);

  LaunchPlan plan_;
  Code code_;
  std::optional<Executor> checker_;  ///< Beside the simulator.
  std::vector<size_t> storages_needed_;
  PointerDependents pointer_dependents_;
};

}  // namespace tilewright::python
