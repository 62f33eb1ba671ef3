// program.h: a piece of inline PTX or a whole kernel, parsed for interpreter.h.
//
// Everything that an instruction names is a register of 64 bits: `$0` is register 0, and declared names,
// immediates and special registers follow the operands.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/minifloat.h"

namespace tilewright::ptx {

// clang-format off
enum class Mnemonic : uint8_t {
  Mov, Add, Sub, Mul, Mad, Fma, Div, Rem, Abs, Neg, Min, Max, Copysign, Rcp, Sqrt, Rsqrt, Ex2, Lg2, Sin, Cos, Tanh,
  And, Or, Xor, Not, Shl, Shr, Shf, Lop3, Prmt, Bfe, Bfi, Popc, Clz, Brev, Selp, Setp, Cvt,
  Mul24, Mad24, Sad, Cnot, Bfind, Fns, Bmsk, Szext, Slct, Set,
  Dp, Pack, Vadd, Vsub, Vavrg, Vabsdiff, Vmin, Vmax, Vset,
  Ld, St, Atom, Red, Fence, Nop,
  Machine,  ///< In a whole kernel: whatever reaches beyond the thread's registers. The host runs it.
  Bra, Brx, Call, Ret, Exit,
};
// clang-format on

inline constexpr Minifloat kTF32{8, 10, true, false};

/// A suffix such as `.s32` or `.bf16x2`.
struct Type {
  enum class Kind : uint8_t { Unsigned, Signed, Float };

  Kind kind = Kind::Unsigned;
  int bits = 32;  ///< Of one lane. A predicate has 1.
  int lanes = 1;
  const Minifloat* format = nullptr;  ///< For a float narrower than f32, or tf32.

  int width() const { return bits * lanes; }
  bool is_float() const { return kind == Kind::Float; }
  bool is_signed() const { return kind == Kind::Signed; }
};

/// The other suffixes that change a result.
enum Modifier : uint32_t {
  kTowardZero = 1 << 0,
  kDown = 1 << 1,
  kUp = 1 << 2,
  kTiesAway = 1 << 3,
  kToWhole = 1 << 4,
  kFlush = 1 << 5,
  kSaturate = 1 << 6,
  kFinite = 1 << 7,
  kRelu = 1 << 8,
  kKeepNaN = 1 << 9,
  kHigh = 1 << 10,
  kLeft = 1 << 11,
  kClamp = 1 << 12,
  kShiftAmount = 1 << 13,
  kCarryIn = 1 << 14,
  kCarryOut = 1 << 15,
  kFullRange = 1 << 16,
};

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

struct Operand {
  std::vector<int> registers;  ///< Several for `{a, b}`, `p|q` and `[map, {x, y}]`.
  int64_t offset = 0;          ///< Of an address, `[a + 4]`.
  bool is_address = false;
  bool negated = false;
};

struct Instruction {
  Mnemonic mnemonic{};
  Type type;
  Type source;    ///< The last of its types, if it has several as a cvt does. Otherwise the same as `type`.
  Type middle;    ///< The one before the last.
  int parts = 1;  ///< The number in a name such as dp4a or vadd2.
  uint32_t modifiers = 0;
  unsigned outcomes = 0;
  std::string
      operation;  ///< What an atom or a red does, the mode of a prmt, or how a third operand is combined.
  Operand guard;  ///< It has no registers if the instruction always runs.
  std::vector<Operand> operands;
  size_t target = 0;  ///< The instruction to which a branch goes, or the function of a call.
  std::string name;   ///< With its suffixes, as written.

  bool has(uint32_t modifier) const { return (modifiers & modifier) != 0; }
};

enum class Special : uint8_t { Thread, Threads, Block, Blocks, Lane, Warp, Sm, Sms, Nanoseconds };

struct SpecialRegister {
  int index;
  Special special;
  int axis;
};

/// The address of the first of a thread's parameters and local variables. No host address is as high.
inline constexpr uint64_t kPrivateWindow = 0xFFFF'0001'0000'0000;

struct Variable {
  uint64_t address = 0;
  size_t bytes = 0;
};

struct Function {
  std::vector<Variable> parameters;
  std::vector<Variable> results;  ///< At most one.
  size_t start = 0;
};

struct Program {
  std::vector<Instruction> instructions;
  std::vector<uint64_t> registers;  ///< Their first values: zero, but for immediates.
  std::vector<SpecialRegister> specials;
  bool reads_time = false;

  // ---- Only in a whole kernel ----
  std::vector<Function> functions;
  size_t start = 0;
  size_t private_bytes = 0;
};

}  // namespace tilewright::ptx
