// call.h: who called which primitive where, for the messages of faults.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "support/error.h"

namespace tilewright::sim {

enum class Primitive : uint8_t {
#define PRIMITIVE(Name, text) Name,
#include "sim/primitives.def"
};

inline const char* name_of(Primitive primitive) {
  static constexpr std::array kNames{
#define PRIMITIVE(Name, text) text,
#include "sim/primitives.def"
  };
  return kNames[static_cast<size_t>(primitive)];
}

/// Small, because shared memory keeps one for each access that it remembers.
struct Call {
  const char* file = "";
  int32_t line = 0;
  uint16_t thread = 0;
  uint8_t rank = 0;  ///< Of the thread's block, in its cluster.
  Primitive primitive = Primitive::Start;

  std::string place() const { return cat(file, ":", line); }
  /// For a message that is about block `reader_rank`.
  std::string describe(int reader_rank) const {
    return cat("the ", name_of(primitive), " by thread ", thread,
               rank == reader_rank ? "" : cat(" of the cluster's block ", int{rank}), " at ", place());
  }
};

/// The current call is illegal. The message continues "user.py:7: wgmma by thread 5 of block (0, 0, 0) ".
class Misuse : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void misuse(Parts... parts) {
  throw Misuse(cat(parts...));
}

inline std::string hex(uint64_t number) { return cat("0x", std::hex, number); }

}  // namespace tilewright::sim
