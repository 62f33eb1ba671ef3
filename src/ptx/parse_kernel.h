// parse_kernel.h: reads a PTX module that holds one kernel, as NVRTC and Triton write them.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "ptx/program.h"

namespace tilewright::ptx {

/// A register whose value only a launch knows.
struct Symbol {
  enum class Kind : uint8_t { SharedMemory, Globals, Cluster, Clusters, RankInCluster, BlocksInCluster };

  int index;
  Kind kind;
  size_t offset = 0;  ///< Added to it.
};

struct SourceLine {
  int file = 0;  ///< A key of Kernel::files.
  int line = 0;
};

struct Kernel {
  Program program;
  std::vector<Variable> parameters;
  std::vector<Symbol> symbols;
  std::vector<std::byte> globals;  ///< The first values of the module's global and constant variables.

  /// For each instruction, the outermost call that it was inlined in. Without `.loc`, its line in the PTX.
  std::vector<SourceLine> lines;
  std::map<int, std::string> files;

  // What its directives say. The first three are 0 if none does.
  int max_threads = 0;
  int blocks_per_sm = 0;
  int max_registers = 0;
  int cluster = 1;
};

/// An instruction that the interpreter does not run becomes Mnemonic::Machine, and so does a call of a
/// function that the module only declares, with the name `call.NAME`.
Kernel parse_kernel(const std::string& text, const std::string& file);

}  // namespace tilewright::ptx
