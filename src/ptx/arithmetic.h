// arithmetic.h: what PTX's instructions compute, on the bits of registers. Approximate ones are exact here.
#pragma once

#include <array>
#include <compare>

#include "ptx/program.h"

namespace tilewright::ptx {

/// The source operands of an instruction, in order.
using Inputs = std::array<uint64_t, 4>;

inline uint64_t low_bits(uint64_t bits, uint64_t count) {
  return count >= 64 ? bits : bits & ~(~uint64_t{0} << count);
}

inline __int128_t integer_of(const Type& type, uint64_t bits) {
  if (!type.is_signed()) return low_bits(bits, type.bits);
  return static_cast<int64_t>(bits << (64 - type.bits)) >> (64 - type.bits);
}

uint64_t saturated(const Type& type, __int128_t number);
/// Rounds and clamps a result as the instruction says.
uint64_t float_result(const Instruction& instruction, double x);

/// Any instruction that works on each lane of its type alike.
uint64_t by_lanes(const Instruction& instruction, Inputs in);
/// An add, a sub or a mad that takes or sets the carry flag. For a sub, the flag is a borrow.
uint64_t carrying_operation(const Instruction& instruction, const Inputs& in, bool& carry);
/// A cvt. A pair is made of a pair, or of two operands with the high lane first.
uint64_t convert(const Instruction& instruction, const Inputs& in);
/// What an atom or a red leaves in memory. Only a cas reads `replacement`.
uint64_t updated(const Instruction& instruction, uint64_t old, uint64_t value, uint64_t replacement);

std::partial_ordering comparison(const Instruction& instruction, uint64_t a, uint64_t b);
bool holds_for(const Instruction& instruction, std::partial_ordering order);

}  // namespace tilewright::ptx
