#include "ptx/packed.h"

#include <algorithm>

namespace tilewright::ptx {
namespace {

/// Part `index` of a word whose parts have `bits` bits, with the signedness of `type`.
int64_t part_of(const Type& type, uint64_t word, int bits, int index) {
  return static_cast<int64_t>(integer_of({type.kind, bits}, word >> bits * index));
}

int64_t video_part(const Instruction& instruction, int64_t a, int64_t b) {
  switch (instruction.mnemonic) {
    case Mnemonic::Vadd: return a + b;
    case Mnemonic::Vsub: return a - b;
    case Mnemonic::Vavrg: return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
    case Mnemonic::Vabsdiff: return std::abs(a - b);
    case Mnemonic::Vmin: return std::min(a, b);
    case Mnemonic::Vmax: return std::max(a, b);
    default: return holds_for(instruction, a <=> b) ? 1 : 0;
  }
}

}  // namespace

uint64_t dot_product(const Instruction& instruction, const Inputs& in) {
  const int first = instruction.parts == 2 && instruction.has(kHigh) ? 2 : 0;
  uint64_t sum = in[2];
  for (int i = 0; i < instruction.parts; ++i)
    sum += part_of(instruction.type, in[0], 32 / instruction.parts, i) *
           part_of(instruction.source, in[1], 8, first + i);
  return sum;
}

uint64_t saturated_pair(const Instruction& instruction, const Inputs& in) {
  const int bits = instruction.type.bits;
  const auto narrowed = [&](uint64_t word) {
    return low_bits(saturated(instruction.type, static_cast<int32_t>(word)), bits);
  };
  return (in[2] << bits | narrowed(in[0])) << bits | narrowed(in[1]);
}

uint64_t video_operation(const Instruction& instruction, const Inputs& in) {
  const int bits = 32 / instruction.parts;
  const bool sums = !instruction.operation.empty();
  uint64_t result = sums ? in[2] : 0;
  for (int i = 0; i < instruction.parts; ++i) {
    const int64_t exact = video_part(instruction, part_of(instruction.middle, in[0], bits, i),
                                     part_of(instruction.source, in[1], bits, i));
    const uint64_t part =
        instruction.has(kSaturate) ? saturated({instruction.type.kind, bits}, exact) : exact;
    result += sums ? part : low_bits(part, bits) << bits * i;
  }
  return result;
}

}  // namespace tilewright::ptx
