// function.h: a kernel in CUDA Tile IR, as its bytecode holds it.
//
//   bytecode --decode--> Function --lift--> Kernel          Kernel --lower--> Function --encode--> bytecode
//
// Enumerators have the numbers that they have in bytecode.
#pragma once

#include <functional>
#include <limits>
#include <map>

#include "ir/type.h"
#include "support/error.h"

namespace tilewright::tileir {

enum class Code : uint8_t {
#define TW_TILE_OP(id, number, ...) id = (number),
#include "tileir/ops.def"
#undef TW_TILE_OP
};

// clang-format off
enum class Element : uint8_t {
  I1, I8, I16, I32, I64, F16, BF16, F32, TF32, F64, F8E4M3, F8E5M2, E8M0 = 18, E2M1 = 19, I4 = 22, E5M3 = 130
};
// clang-format on
enum class Padding : uint8_t { Zero, NegativeZero, NaN, Infinity, NegativeInfinity };
enum Rounding : uint8_t {
  kNearestEven,
  kTowardZero,
  kDown,
  kUp,
  kApproximate,
  kFull,
  kToWhole,
  kNearestAway
};
enum Order : uint8_t { kWeak, kRelaxed, kAcquire, kRelease, kAcquireRelease };
enum Scope : uint8_t { kBlock, kDevice, kSystem };

/// An extent or a stride of a view that an operand gives.
constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();

struct TileType {
  enum class Kind : uint8_t { Tile = 13, Tensor = 14, Partition = 15, Token = 17, Sparse = 20, Strided = 21 };

  Kind kind = Kind::Tile;
  Element element = Element::I32;  ///< Or what it points to.
  bool pointer = false;
  Shape shape;  ///< Of a tile, or of a view's tiles.
  // Only views have the rest. `extents` and `strides` are those of the tensor, outermost first.
  Shape extents;
  Shape strides;
  Shape axes;   ///< The tensor's axis for each axis of the tile.
  Shape steps;  ///< How many elements lie between the starts of neighbouring tiles.
  int64_t sparse_axis = -1;
  std::optional<Padding> padding;

  static TileType token() { return {Kind::Token}; }
  static TileType of(const Type& type);
};

int bits_of(Element element);
/// What holds an element in our IR: an f32 for tf32, and an i8 for the other formats that it lacks.
Scalar holder_of(Element element);

/// A value: an index into Function::types.
using Id = int;
constexpr Id kNone = -1;

struct Number {
  Element element = Element::I32;
  uint64_t bits = 0;
};

/// What `assume` says of every element.
struct Claim {
  int64_t divisor = 1;  ///< Of a pointer's address in bytes.
  std::optional<int64_t> least;
  std::optional<int64_t> greatest;
};

/// Advice to the assembler. `allow_tma` is 0 or 1.
using Hints = std::map<std::string, int64_t>;

struct Instruction;

struct Region {
  std::vector<Id> arguments;
  std::vector<Instruction> instructions;
};

/// ops.def says which members each op has.
struct Instruction {
  Code code{};
  std::vector<Id> operands;
  std::vector<Id> results;
  std::vector<Id> indices;  ///< Of a tile in a view; or the dynamic extents of a tensor.
  std::vector<Id> strides;
  Id mask = kNone;
  Id fill = kNone;
  Id token = kNone;
  std::vector<Region> regions;

  uint64_t flags = 0;
  uint8_t rounding = kNearestEven;
  uint8_t is_signed = 0;
  uint8_t rhs_signed = 0;
  uint8_t overflow = 0;
  uint8_t predicate = 0;  ///< eq ne lt le gt ge
  uint8_t ordered = 0;
  uint8_t order = kWeak;
  uint8_t scope = kBlock;
  uint8_t mode = 0;  ///< and or xor add fadd max min umax umin xchg
  uint8_t reverse = 0;
  uint64_t axis = 0;
  std::string text;  ///< Also the bytes of a constant: one element for a splat.
  Shape permutation;
  std::vector<Number> identities;
  Claim claim;
  Hints hints;

  Location location;
  size_t offset = 0;  ///< In the file that it was read from.

  /// Every value that it reads, leaving aside its regions.
  std::vector<Id> inputs() const;
  bool jumps() const { return code == Code::Break || code == Code::Continue || code == Code::Return; }
  bool ends_region() const { return jumps() || code == Code::Yield; }
};

struct Function {
  std::string name;
  Location location;
  Hints hints;
  Region body;
  std::vector<TileType> types;

  Id add_value(TileType type) {
    types.push_back(std::move(type));
    return static_cast<Id>(types.size()) - 1;
  }
};

std::string_view name_of(Code code);
/// Visits the instructions in `region` at any depth, each before those that it holds.
void walk(const Region& region, const std::function<void(const Instruction&)>& visit);
/// Whether control may leave `instruction` by a break, continue or return.
bool may_jump(const Instruction& instruction);

/// A listing for people. Nothing reads it back.
std::string describe(const Function& function);

}  // namespace tilewright::tileir
