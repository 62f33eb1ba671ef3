// generic.h: the syntax tree of MLIR's generic form, in which one grammar covers every op:
//
//   %r:2 = "name"(operands)[successors] <{properties}> ({regions}) {attributes} : (types) -> types loc(...)
#pragma once

#include "ir/type.h"
#include "support/error.h"

namespace tilewright::generic {

struct Type {
  enum class Kind : uint8_t { Tile, BlockPointer, Descriptor, Unknown };

  Kind kind = Kind::Tile;
  /// For a block pointer or a descriptor, its block. A pointer to a pointer points to an i64.
  tilewright::Type tile;
  bool is_unsigned = false;  ///< Only a descriptor's elements have a sign.
  std::string_view spelling;

  bool operator==(const Type& other) const { return kind == other.kind && tile == other.tile; }
};

struct Attribute {
  enum class Kind : uint8_t { Unit, Number, String, List, Dictionary, Other };

  Kind kind = Kind::Unit;
  std::string key;               ///< Its name in a dictionary.
  std::string text;              ///< A string, symbol or word, or a number as it is written; `true` is "1".
  std::vector<Attribute> items;  ///< Of a list, an array or a dictionary. `dense<x>` is just x.

  const Attribute* find(std::string_view name) const;
};

/// What a `loc(...)` says about the user's own code.
struct Origin {
  Location location;
  std::string name;  ///< The variable that is being assigned.
};

/// An index into Module::origins.
using OriginId = size_t;

struct Argument {
  std::string_view name;
  Type type;
  OriginId origin = 0;
};

struct Op;

struct Block {
  std::string_view label;
  std::vector<Argument> arguments;
  std::vector<Op> ops;
};

using Region = std::vector<Block>;

struct Op {
  std::string name;
  std::vector<std::string> results;  ///< "x", or "x" and "x#1" for `%x:2`.
  std::vector<std::string> operands;
  std::vector<std::string_view> successors;
  Attribute attributes;  ///< A dictionary, which holds the properties too.
  std::vector<Region> regions;
  std::vector<Type> operand_types;
  std::vector<Type> result_types;
  int line = 0;  ///< In the text.
  OriginId origin = 0;
};

/// It refers to the text that it was parsed from.
struct Module {
  std::vector<Op> ops;
  std::vector<Origin> origins;  ///< The first is empty.
};

/// Checks the syntax, and that there is a type for each operand and result. Throws UserError.
Module parse(std::string_view text, const std::string& file);

}  // namespace tilewright::generic
