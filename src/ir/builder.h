// builder.h: inserts ops into a block.
#pragma once

#include "ir/ir.h"

namespace tilewright {

class Builder {
 public:
  /// Appends to `block`.
  explicit Builder(Block& block, Location location = {});
  /// These two give new ops the location of `op`.
  static Builder before(Op& op);
  static Builder after(Op& op);

  Op& create(Opcode opcode, Values operands, const std::vector<Type>& results = {},
             Attributes attributes = {});
  /// An op with one result.
  Value* value(Opcode opcode, Values operands, Type type, Attributes attributes = {});
  /// Copies `op` and its regions, reading operands through `map` and adding the new values to it.
  Op& clone(const Op& op, ValueMap& map);

  /// Constants, splatted if `type` has a shape. An integer is wrapped to the type's width.
  Value* integer(const Type& type, int64_t number);
  Value* real(const Type& type, double number);
  Value* zero(const Type& type);
  Value* i32(int64_t number) { return integer(Type::of(Scalar::I32), number); }
  Value* i64(int64_t number) { return integer(Type::of(Scalar::I64), number); }

  /// Gives `scalar` back for an empty shape.
  Value* splat(Value* scalar, const Shape& shape);
  /// An op whose result has the type of `lhs`.
  Value* binary(Opcode opcode, Value* lhs, Value* rhs);
  Value* compare(const std::string& predicate, Value* lhs, Value* rhs);
  /// Sign-extends or truncates an integer, or gives it back.
  Value* resize(Value* integer, Scalar to);

  Location location;

 private:
  Block* block_;
  OpList::iterator position_;
};

/// `number` as an integer of that type holds it: sign-extended, but 0 or 1 for an i1.
int64_t wrap_to(Scalar scalar, int64_t number);

/// For an ftos or ftou to i32, what one to i16 would give, still as an i32.
Value* saturate_to_short(Builder& builder, const Op& cast);

Kernel clone(const Kernel& kernel);

}  // namespace tilewright
