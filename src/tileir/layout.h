// layout.h: what the bytecode's reader and writer both know of the format.
#pragma once

#include "tileir/function.h"

namespace tilewright::tileir {

constexpr std::string_view kMagic{"\x7fTileIR\0", 8};
constexpr int kMajorVersion = 13;
constexpr char kFiller = '\xcb';
constexpr uint8_t kAlignedSection = 0x80;
constexpr uint8_t kEntryFlag = 2;
constexpr uint8_t kHintsFlag = 4;

enum class Section : uint8_t { End, Strings, Functions, Debug, Constants, Types, Globals };
enum TypeTag : uint8_t { kPointerTag = 12, kFunctionTag = 16 };
enum class AttributeTag : uint8_t {
  Integer = 1,
  Float,
  Bool,
  DivBy = 8,
  SameElements,
  Dictionary,
  Hints,
  Bounded
};
enum class DebugTag : uint8_t { Unit = 1, File, Block, Place, Subprogram, Call };

/// One word of a layout in ops.def.
struct Field {
  // clang-format off
  enum class Kind : uint8_t {
    Type, Types, Flags, Byte, Axis, Text, Constant, Permutation, Identities, Claim, Hints, Inbounds, Value,
    Values, Indices, Strides, Extra, Regions
  };
  // clang-format on

  std::string_view name;
  Kind kind{};
  uint8_t Instruction::*byte = nullptr;
  int greatest = 0;  ///< Of the byte.
  Id Instruction::*extra = nullptr;
  int since = 1;  ///< The minor version.
  int flag = -1;
};

/// Null for a number that is no opcode.
const std::vector<Field>* layout_of(uint64_t opcode);

/// Whether an optional field has something to say.
bool is_present(const Field& field, const Instruction& instruction);

}  // namespace tilewright::tileir
