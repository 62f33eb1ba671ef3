// harness.h: runs a hand-written kernel in the simulator.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <vector>

#include "cuda/prelude.h"
#include "sim/simulate.h"
#include "support/error.h"

namespace tilewright::sim {

template <class T>
Argument pointer(std::vector<T>& values) {
  const auto address = reinterpret_cast<uint64_t>(values.data());
  return {address, {address, address + values.size() * sizeof(T)}};
}

inline Argument number(int64_t value) { return {static_cast<uint64_t>(value)}; }

/// A row-major matrix.
template <class T>
TensorMapFields matrix_map(std::vector<T>& values, uint64_t rows, uint64_t columns, uint32_t box_rows,
                           uint32_t box_columns, int swizzle) {
  return {pointer(values).bits,    sizeof(T), 2, {columns, rows}, {columns * sizeof(T)},
          {box_columns, box_rows}, swizzle};
}

/// A kernel named `kernel`, whose text starts at line 1 of "test.py".
struct TestKernel {
  TestKernel(const std::string& text, int threads, int shared_bytes = 0)
      : module(build_library(cat(device_prelude(), "using namespace tw;\n#line 1 \"test.py\"\n", text),
                             "kernel")),
        plan{"kernel", {}, threads, shared_bytes} {}

  void run(const std::vector<Argument>& arguments, uint64_t seed = 0) {
    plan.parameters.clear();
    for (const Argument& argument : arguments)
      plan.parameters.emplace_back(argument.storage.end != 0 ? "ptr" : "i64");
    module.run(plan, {grid, arguments, poll}, maps, {sms, seed});
  }

  /// Whether every seed gives a fault whose message holds all of `parts`.
  testing::AssertionResult faults(const std::vector<Argument>& arguments,
                                  std::initializer_list<std::string> parts) {
    for (uint64_t seed = 0; seed < seeds; ++seed) {
      try {
        run(arguments, seed);
        return testing::AssertionFailure() << "seed " << seed << " gives no fault";
      } catch (const KernelFault& fault) {
        for (const std::string& part : parts)
          if (std::string(fault.what()).find(part) == std::string::npos)
            return testing::AssertionFailure()
                   << "seed " << seed << " lacks '" << part << "' in: " << fault.what();
      }
    }
    return testing::AssertionSuccess();
  }

  Module module;
  LaunchPlan plan;
  Grid grid{1, 1, 1};
  std::vector<TensorMapFields> maps;
  std::function<void()> poll;
  int sms = 2;
  uint64_t seeds = 8;
};

}  // namespace tilewright::sim
