// objects.h: the values of a Julia kernel while it is being lowered.
#pragma once

#include "ir/ir.h"
#include "julia/syntax.h"

namespace tilewright::julia {

struct NumberType {
  enum class Family : uint8_t { Bool, Signed, Unsigned, Float, Storage };

  std::string_view name;
  Family family;  ///< Storage floats can be converted and multiplied as matrices, and nothing else.
  Scalar scalar;
  int bits;

  bool is_float() const { return family >= Family::Float; }
  bool is_small_float() const { return is_float() && bits <= 8; }
  bool is_integer() const { return family == Family::Signed || family == Family::Unsigned; }
  bool is_bool() const { return family == Family::Bool; }
  bool is_signed() const { return family == Family::Signed; }
};

/// Null if there is none of that name.
const NumberType* number_type(std::string_view name);
const NumberType* promote_type(const NumberType* a, const NumberType* b);

enum class Kind : uint8_t {
  Nothing,
  Number,  ///< A scalar. Inside a broadcast, its IR value holds one for each element of the tile.
  Tile,
  Pointer,   ///< text: "tile" in a ct.Tile, or "chosen" if a branch gave it without one
  Array,     ///< items: pointer, sizes, strides. text: "strided" or "no spec", if made without density
  Gathered,  ///< A view with a tile for one index. items: array, indices...
  Tiled,     ///< What `eachtile` gives. items: array, shape, step, order, padding
  Tuple,
  Range,  ///< items: first, step, last
  Type,   ///< A number type.
  Name,   ///< text: a library's module, function or type, an enum member, or a string. items: `{parameters}`
  Function,  ///< text: its name; or node: a closure
  Broken,    ///< text: why it may not be read. Empty once that has been reported.
};

struct Object;
using Objects = std::vector<Object>;
using Variables = std::map<std::string, Object>;

struct Object {
  Kind kind = Kind::Nothing;
  const NumberType* type = nullptr;
  Value* value = nullptr;  ///< Null for a constant.
  int64_t integer = 0;
  double real = 0;
  Shape shape;  ///< A tile's, in Julia's order. The IR has it reversed.
  Objects items;
  std::string text;
  const Node* node = nullptr;
  std::shared_ptr<const Variables> captured;

  int parameter = -1;             ///< The kernel parameter that it comes from.
  std::optional<int64_t> lowest;  ///< A value that an index is sure to take, and never go below.
  bool is_derived = false;        ///< A constant that depends on several guessed ones.
  bool is_guess = false;          ///< A constant that depends on one whose real value is unknown.

  bool is(Kind other) const { return kind == other; }
  bool is_constant() const { return is(Kind::Number) && value == nullptr; }
  bool is_numeric() const { return is(Kind::Number) || is(Kind::Tile); }
  bool is_name(std::string_view name) const { return is(Kind::Name) && text == name; }
  int rank() const { return static_cast<int>(is(Kind::Array) ? items[1].items.size() : shape.size()); }
};

Object integer_object(int64_t number, std::string_view type = "Int64");
Object bool_object(bool truth);
Object real_object(double number, std::string_view type = "Float64");
Object number_object(const NumberType* type, Value* value);
Object tile_object(const NumberType* type, Value* value);
Object tuple_object(Objects items);
Object type_object(const NumberType* type);
Object name_object(std::string text);
Object shape_object(const Shape& shape);

/// Whether one variable could hold either without becoming a union of types.
bool same_type(const Object& a, const Object& b);
/// The numbers, tiles and pointers in it, which are what control flow carries.
void add_leaves(Object& object, std::vector<Object*>& leaves);

std::string describe(const Object& object);
std::string shape_text(const Shape& shape);
Shape reversed(Shape shape);
int64_t element_count(const Shape& shape);

}  // namespace tilewright::julia
