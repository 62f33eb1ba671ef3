// constants.cpp: arith.constant, as scalars that hold exactly the value of their type.
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "ir/floats.h"
#include "triton/reader.h"

namespace tilewright::ttir {
namespace {

using generic::Attribute;

Value* scalar_constant(Source& source, const Attribute& number, const Type& type) {
  Builder& builder = source.builder;
  if (number.kind == Attribute::Kind::String) source.unsupported("a large table of constants");
  source.require(number.kind == Attribute::Kind::Number && !type.pointer, "needs a number");
  if (type.is_integer()) return builder.integer(type, source.integer(number));

  // MLIR writes the bits of a float in hexadecimal where decimals would not do.
  if (number.text.starts_with("0x")) {
    const int64_t bits = source.integer(number);
    const double value = decode_float(type.scalar, bits);
    if (!std::isnan(value)) return builder.real(type, value);
    const Scalar word = integer_of_width(bits_of(type.scalar));
    if (wrap_to(word, bits) == wrap_to(word, static_cast<int64_t>(quiet_nan_bits(type.scalar))))
      return builder.real(type, std::numeric_limits<double>::quiet_NaN());
    // Any other NaN was folded from a bitcast, so its bits matter.
    return builder.value(Opcode::Bitcast, {builder.integer(Type::of(word), bits)}, type);
  }
  double value = 0;
  const char* last = number.text.data() + number.text.size();
  const auto [end, error] = std::from_chars(number.text.data(), last, value);
  if (error != std::errc() || end != last)
    source.fail(cat("expected a float, but found '", number.text, "'"));
  return builder.real(type, decode_float(type.scalar, encode_float(type.scalar, value)));
}

void flatten(const Attribute& attribute, std::vector<const Attribute*>& numbers) {
  if (attribute.kind != Attribute::Kind::List) numbers.push_back(&attribute);
  for (const Attribute& item : attribute.items) flatten(item, numbers);
}

/// Every `step`-th of `elements`, from `first` on, with an axis of extent 2 for each halving.
Value* interleave(Builder& builder, const Values& elements, size_t first, size_t step) {
  if (step == elements.size()) return elements[first];
  Value* even = interleave(builder, elements, first, 2 * step);
  Value* odd = interleave(builder, elements, first + step, 2 * step);
  return builder.value(Opcode::Join, {even, odd}, even->type.with_shape(Shape(even->type.rank() + 1, 2)));
}

}  // namespace

Value* read_constant(Source& source) {
  const Type& type = source.result_type();
  std::vector<const Attribute*> numbers;
  flatten(source.attribute("value"), numbers);
  source.check(kOpLimit, numbers.size());
  Values elements;
  for (const Attribute* number : numbers)
    elements.push_back(scalar_constant(source, *number, type.element()));
  if (elements.size() == 1) return source.builder.splat(elements[0], type.shape);
  source.require(std::ssize(elements) == type.elements(), "needs one number, or one for each element");
  return source.builder.value(Opcode::Reshape, {interleave(source.builder, elements, 0, 1)}, type);
}

}  // namespace tilewright::ttir
