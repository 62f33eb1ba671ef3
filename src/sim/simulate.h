// simulate.h: runs emitted CUDA C++ or PTX on the CPU, thread by thread, and checks how it uses the hardware.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "launch/launch_plan.h"
#include "sim/waivers.h"
#include "support/launch.h"

namespace tilewright::sim {

/// Builds `cuda` with the host's C++ compiler ($CXX, else c++), and gives the bytes of a shared library.
/// A missing compiler is a UserError that names the fix. `poll` is as a Launch's.
std::string build_library(const std::string& cuda, const std::string& entry,
                          const std::function<void()>& poll = {});

struct Settings {
  int sms = 2;        ///< Few, so that small grids reach a persistent block's later tiles.
  uint64_t seed = 0;  ///< Decides the order of threads, and when asynchronous operations complete.
  Waivers waivers;
};

class Module {
 public:
  /// Loads what `build_library` gave, or the text of a PTX module.
  explicit Module(const std::string& code);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  /// Launches as `plan` says. A deadlock, race or other misuse is a KernelFault with its source line.
  void run(const LaunchPlan& plan, const Launch& launch, const std::vector<TensorMapFields>& tensor_maps,
           const Settings& settings) const;

 private:
  struct Library;
  std::unique_ptr<Library> library_;
};

}  // namespace tilewright::sim
