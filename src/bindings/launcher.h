// launcher.h: everything that happens at each launch, from Python's arguments to the running kernel.
//
// What is rare is left to methods of a Python subclass: `load_variant` compiles, and `log_head`, if it has
// one, words the log's line.
#pragma once

#include <map>
#include <set>

#include "bindings/signature.h"
#include "bindings/variant.h"

namespace tilewright::python {

int64_t grid_size(nb::handle number);

class Launcher {
 public:
  /// `ordinal` is the GPU, or -1 for a backend that runs on the host. See select_variant.h for `eager`.
  /// If `checked`, the subclass's `check_variant` sees each variant's launches first, until it gives True.
  Launcher(nb::handle signature, int ordinal, bool eager, bool checked)
      : signature_(signature), ordinal_(ordinal), eager_(eager), checked_(checked) {}

  /// `self` is the Python object, and `function` what Triton loaded for the most special variant.
  void launch(nb::handle self, const Grid& grid, nb::handle stream, nb::handle function, Objects arguments,
              Addresses known = {}, bool only_check = false);

 private:
  /// One launch, and the variant whose guards hold for it.
  struct Prepared : ReadyLaunch {
    const Variant* variant = nullptr;
  };

  /// All that belongs to one CUDA context. The host counts as one.
  struct Loaded {
    std::map<std::string, Variant> variants;
    std::set<const Variant*> checked;
    /// By failed guards and marks. A head is empty if this launcher is not logged.
    std::map<std::pair<std::vector<const Guard*>, std::string>, std::string> log_heads;
    /// The latest launch. It is shared because another thread may launch while this one is in the driver.
    std::shared_ptr<const Prepared> latest;
  };

  /// The Python side of one launch.
  struct Caller {
    nb::handle self, function;
    Loaded& loaded;
  };

  static bool select_as_before(const Prepared& earlier, const Pointers& pointers, Prepared& prepared);
  void select(const Caller& caller, const Pointers& pointers, Prepared& prepared) const;
  const Variant& variant_for(const Caller& caller, const std::string& key) const;
  static void check(const Caller& caller, const Prepared& prepared, nb::handle stream, Objects arguments);
  void log(const Caller& caller, const Prepared& prepared, nb::handle stream) const;

  Signature signature_;
  int ordinal_;
  bool eager_, checked_;
  std::map<uint64_t, Loaded> contexts_;
};

}  // namespace tilewright::python
