// launcher.h: everything that happens at each launch, from Python's arguments to the running kernel.
//
// What is rare is left to methods of a Python subclass: `load_variant` compiles, and `log_head`, if it has
// one, words the log's line. _C.pyi lists the others.
#pragma once

#include <map>
#include <set>

#include "bindings/signature.h"
#include "bindings/variant.h"
#include "runtime/stand_ins.h"

namespace tilewright::python {

int64_t grid_size(nb::handle number);

/// When a variant is compiled.
enum class Compiling : uint8_t {
  WhenReached,   ///< As soon as a launch must try its guards.
  Eagerly,       ///< In advance. See select_variant.h.
  WhenRun,       ///< One that a launch only passes through is planned, which gives its guards.
  InBackground,  ///< Likewise, and another stands in meanwhile once the kernel has run.
};

class Launcher {
 public:
  /// `ordinal` is the GPU, or -1 for a backend that runs on the host.
  /// If `checked`, the subclass's `check_variant` sees each variant's launches first, until it gives True.
  Launcher(nb::handle signature, int ordinal, Compiling compiling, bool checked)
      : signature_(signature), ordinal_(ordinal), compiling_(compiling), checked_(checked) {}

  /// `self` is the Python object, and `function` what Triton loaded for the most special variant.
  void launch(nb::handle self, const Grid& grid, nb::handle stream, nb::handle function, Objects arguments,
              Addresses known = {}, bool only_check = false);

 private:
  /// One launch, and the variant whose guards hold for it.
  struct Prepared : ReadyLaunch {
    const Variant* variant = nullptr;
    bool is_stand_in = false;
  };

  /// All that belongs to one CUDA context. The host counts as one.
  struct Loaded {
    std::map<std::string, Variant> variants;
    std::map<std::string, LaunchPlan> plans;  ///< Of variants that launches have passed through.
    std::set<const Variant*> checked;
    SeenShapes seen;
    /// By variant, failed guards and marks. A head is empty if this launcher is not logged.
    std::map<std::tuple<const Variant*, std::vector<const Guard*>, std::string>, std::string> log_heads;
    /// The latest launch. It is shared because another thread may launch while this one is in the driver.
    std::shared_ptr<const Prepared> latest;
  };

  /// The Python side of one launch.
  struct Caller {
    nb::handle self, function, stream;
    Loaded& loaded;
  };

  static bool select_as_before(const Prepared& earlier, const Pointers& pointers, Prepared& prepared);
  void select(const Caller& caller, const Pointers& pointers, bool is_repeat, Prepared& prepared) const;
  bool select_own(const Caller& caller, const Pointers& pointers, bool waits, Prepared& prepared) const;
  bool select_stand_in(const Caller& caller, Prepared& prepared) const;
  const LaunchPlan* plan_for(const Caller& caller, const std::string& key, bool waits,
                             Prepared& prepared) const;
  const Variant& variant_for(const Caller& caller, const std::string& key) const;
  static void check(const Caller& caller, const Prepared& prepared, Objects arguments);
  void log(const Caller& caller, const Prepared& prepared) const;

  Signature signature_;
  int ordinal_;
  Compiling compiling_;
  bool checked_;
  std::map<uint64_t, Loaded> contexts_;
};

}  // namespace tilewright::python
