#include "julia/objects.h"

#include <algorithm>

#include "ir/builder.h"

namespace tilewright::julia {
namespace {

using Family = NumberType::Family;

/// The IR lacks the last two, so they are held as bytes.
constexpr NumberType kNumberTypes[] = {
    {"Int64", Family::Signed, Scalar::I64, 64},
    {"Int32", Family::Signed, Scalar::I32, 32},
    {"Float32", Family::Float, Scalar::F32, 32},
    {"Bool", Family::Bool, Scalar::I1, 1},
    {"Int8", Family::Signed, Scalar::I8, 8},
    {"Int16", Family::Signed, Scalar::I16, 16},
    {"UInt8", Family::Unsigned, Scalar::I8, 8},
    {"UInt16", Family::Unsigned, Scalar::I16, 16},
    {"UInt32", Family::Unsigned, Scalar::I32, 32},
    {"UInt64", Family::Unsigned, Scalar::I64, 64},
    {"Float16", Family::Float, Scalar::F16, 16},
    {"BFloat16", Family::Float, Scalar::BF16, 16},
    {"Float64", Family::Float, Scalar::F64, 64},
    {"TFloat32", Family::Storage, Scalar::F32, 32},
    {"Float8_E4M3FN", Family::Storage, Scalar::F8E4M3, 8},
    {"Float8_E5M2", Family::Storage, Scalar::F8E5M2, 8},
    {"Float8_E8M0FNU", Family::Storage, Scalar::I8, 8},
    {"Float4_E2M1FN", Family::Storage, Scalar::I8, 4},
};

}  // namespace

const NumberType* number_type(std::string_view name) {
  if (name == "Int" || name == "UInt") name = name == "Int" ? "Int64" : "UInt64";
  for (const NumberType& type : kNumberTypes)
    if (type.name == name) return &type;
  return nullptr;
}

const NumberType* promote_type(const NumberType* a, const NumberType* b) {
  if (a == b) return a;
  if (a->is_float() != b->is_float()) return a->is_float() ? a : b;
  if (a->bits != b->bits) return a->bits > b->bits ? a : b;
  if (a->is_float()) return number_type("Float32");
  return a->is_signed() ? b : a;
}

Object integer_object(int64_t number, std::string_view type) {
  Object object{Kind::Number, number_type(type)};
  const int bits = object.type->bits;
  object.integer = object.type->is_signed() || bits == 64 ? wrap_to(object.type->scalar, number)
                                                          : number & ((int64_t{1} << bits) - 1);
  return object;
}

Object bool_object(bool truth) { return integer_object(truth ? 1 : 0, "Bool"); }

Object real_object(double number, std::string_view type) {
  return {.kind = Kind::Number,
          .type = number_type(type),
          .real = type == "Float32" ? static_cast<float>(number) : number};
}

Object number_object(const NumberType* type, Value* value) { return {Kind::Number, type, value}; }

Object tile_object(const NumberType* type, Value* value) {
  return {.kind = Kind::Tile, .type = type, .value = value, .shape = reversed(value->type.shape)};
}

Object tuple_object(Objects items) { return {.kind = Kind::Tuple, .items = std::move(items)}; }
Object type_object(const NumberType* type) { return {Kind::Type, type}; }
Object name_object(std::string text) { return {.kind = Kind::Name, .text = std::move(text)}; }

Object shape_object(const Shape& shape) {
  Objects items;
  for (const int64_t extent : shape) items.push_back(integer_object(extent));
  return tuple_object(std::move(items));
}

bool same_type(const Object& a, const Object& b) {
  return a.kind == b.kind && a.type == b.type && a.shape == b.shape && a.text == b.text && a.node == b.node &&
         std::equal(a.items.begin(), a.items.end(), b.items.begin(), b.items.end(), same_type);
}

void add_leaves(Object& object, std::vector<Object*>& leaves) {
  if (object.is_numeric() || object.is(Kind::Pointer)) leaves.push_back(&object);
  for (Object& item : object.items) add_leaves(item, leaves);
}

std::string describe(const Object& object) {
  switch (object.kind) {
    case Kind::Nothing: return "`nothing`";
    case Kind::Number: return cat(object.type->name[0] == 'I' ? "an " : "a ", object.type->name);
    case Kind::Tile: return cat("a ", shape_text(object.shape), " tile of ", object.type->name);
    case Kind::Array: return cat("a ", object.rank(), "-dimensional array of ", object.type->name);
    case Kind::Tuple: return cat("a tuple of ", object.items.size());
    case Kind::Type: return cat("the type ", object.type->name);
    case Kind::Name: return "`" + object.text + "`";
    case Kind::Pointer: return "a pointer";
    case Kind::Range: return "a range";
    case Kind::Function: return "a function";
    case Kind::Broken: return "a value of no single type";
    default: return "a view";
  }
}

std::string shape_text(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) text += cat(text.empty() ? "" : ", ", extent);
  return cat("(", text, shape.size() == 1 ? ",)" : ")");
}

Shape reversed(Shape shape) {
  std::reverse(shape.begin(), shape.end());
  return shape;
}

int64_t element_count(const Shape& shape) {
  uint64_t count = 1;
  for (const int64_t extent : shape) count *= static_cast<uint64_t>(extent);
  return static_cast<int64_t>(count);
}

}  // namespace tilewright::julia
