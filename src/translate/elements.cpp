#include "translate/elements.h"

namespace tilewright::translate {
namespace {

constexpr DType kDTypes[] = {
    {"bool", "Bool", Category::Bool, 1},
    {"int8", "Int8", Category::Integer, 8},
    {"int16", "Int16", Category::Integer, 16},
    {"int32", "Int32", Category::Integer, 32},
    {"int64", "Int64", Category::Integer, 64},
    {"uint8", "UInt8", Category::Integer, 8},
    {"uint16", "UInt16", Category::Integer, 16},
    {"uint32", "UInt32", Category::Integer, 32},
    {"uint64", "UInt64", Category::Integer, 64},
    {"float16", "Float16", Category::Float, 16},
    {"bfloat16", "ct.BFloat16", Category::Float, 16},
    {"tfloat32", "ct.TFloat32", Category::Float, 19},
    {"float32", "Float32", Category::Float, 32},
    {"float64", "Float64", Category::Float, 64},
    {"float8_e4m3fn", "Float8_E4M3FN", Category::Float, 8},
    {"float8_e5m2", "Float8_E5M2", Category::Float, 8},
    {"float8_e8m0fnu", "Float8_E8M0FNU", Category::Float, 8},
    {"float4_e2m1fn", "Float4_E2M1FN", Category::Float, 4},
};

const DType* wider(const DType* a, const DType* b) {
  if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
  return std::pair(a->category, a->bits) < std::pair(b->category, b->bits) ? b : a;
}

}  // namespace

std::span<const DType> all_dtypes() { return kDTypes; }

const DType* dtype_named(std::string_view python) {
  if (python == "bool_") python = "bool";
  for (const DType& dtype : kDTypes)
    if (dtype.python == python) return &dtype;
  return nullptr;
}

Element Element::of(std::string_view python) {
  const DType* dtype = dtype_named(python);
  if (dtype == nullptr) throw UserError(cat("there is no dtype '", python, "'"));
  return {dtype->category, dtype};
}

Element Element::default_for(Category category) {
  return of(category == Category::Bool ? "bool" : category == Category::Integer ? "int32" : "float32");
}

Element promote(const Element& a, const Element& b) {
  if (a.category > b.category) return promote(b, a);
  if (a.category == Category::Bool && b.category != Category::Bool) return b;
  if (a.category == Category::Integer && b.category == Category::Float) return b;

  Element result{b.category, wider(a.known, b.known), a.unknown};
  result.unknown.insert(b.unknown.begin(), b.unknown.end());
  if (result.known == nullptr) return result;
  if (result.category == Category::Float && result.known->category != Category::Float)
    result.known = nullptr;
  else if (result.category == Category::Float && result.known->bits >= 32)
    result.unknown.erase(Element::kWord);
  else if (result.known->python == "int32" && result.is_word())
    result.known = nullptr;
  return result;
}

}  // namespace tilewright::translate
