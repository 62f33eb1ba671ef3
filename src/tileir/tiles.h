// tiles.h: builds our IR from expressions, for the ops that become many.
#pragma once

#include "ir/builder.h"

namespace tilewright::tileir {

/// A value and the place where the ops that use it go. A number as an operand takes the type of the other.
/// Operators read integers as signed. C++ does not fix the order in which it evaluates operands, so the order
/// of the ops that one expression makes is the same only within one build.
class Term {
 public:
  Term(Builder& builder, Value* value) : builder_(&builder), value_(value) {}
  operator Value*() const { return value_; }
  Builder& builder() const { return *builder_; }
  const Type& type() const { return value_->type; }
  const Shape& shape() const { return value_->type.shape; }

  Term with(Value* other) const { return {*builder_, other}; }
  Term integer(int64_t number) const { return with(builder_->integer(type(), number)); }
  Term real(double number) const { return with(builder_->real(type(), number)); }
  Term apply(Opcode opcode) const { return with(builder_->value(opcode, {value_}, type())); }
  Term apply(Opcode opcode, Value* rhs) const { return with(builder_->binary(opcode, value_, rhs)); }
  Term compare(const std::string& predicate, Value* rhs) const;
  /// For a mask.
  Term choose(Value* if_true, Value* if_false) const;
  /// Whether any element of a mask is set, as a scalar.
  Term any() const;

  /// Gives the value back if it has that type already.
  Term cast(Opcode opcode, Scalar to) const;
  /// Between integers, or between floats.
  Term to(Scalar scalar, bool is_signed = true) const;
  /// As integers of the same width, and back.
  Term bits() const;
  Term from_bits(const Type& type) const;

  Term reshape(const Shape& shape) const;
  Term flat() const { return reshape({type().elements()}); }
  /// Repeats a scalar, or the axes of extent 1.
  Term broadcast(const Shape& shape) const;
  Term transpose(const Shape& order) const;
  /// Repeats a vector along every axis of `shape` but `axis`.
  Term spread(size_t axis, const Shape& shape) const;
  /// Grows to `shape` by repeating each element in place, or if `whole` the tile as a whole.
  Term repeat(const Shape& shape, bool whole) const;
  /// Combines along `axis`.
  Term reduce(Opcode combine, int64_t axis) const;

 private:
  Builder* builder_;
  Value* value_;
};

/// 0, 1, 2 and so on, as i32.
Term iota(Builder& builder, int64_t count);
/// A vector of the elements of `parts` in turn, and the reverse. Their count is a power of two.
Term interleave(std::vector<Term> parts);
std::vector<Term> deinterleave(Term all, int count);

#define TW_OPERATOR(symbol, for_integers, for_floats)                                      \
  inline Term operator symbol(Term a, Term b) {                                            \
    return a.type().is_float() ? (for_floats) : (for_integers);                            \
  }                                                                                        \
  inline Term operator symbol(Term a, double b) {                                          \
    return a symbol(a.type().is_float() ? a.real(b) : a.integer(static_cast<int64_t>(b))); \
  }
TW_OPERATOR(+, a.apply(a.type().pointer ? Opcode::AddPtr : Opcode::Add, b), a.apply(Opcode::FAdd, b))
TW_OPERATOR(-, a.apply(Opcode::Sub, b), a.apply(Opcode::FSub, b))
TW_OPERATOR(*, a.apply(Opcode::Mul, b), a.apply(Opcode::FMul, b))
TW_OPERATOR(/, a.apply(Opcode::DivS, b), a.apply(Opcode::FDivPrecise, b))
TW_OPERATOR(<, a.compare("slt", b), a.compare("olt", b))
TW_OPERATOR(>, a.compare("sgt", b), a.compare("ogt", b))
TW_OPERATOR(>=, a.compare("sge", b), a.compare("oge", b))
TW_OPERATOR(==, a.compare("eq", b), a.compare("oeq", b))
TW_OPERATOR(!=, a.compare("ne", b), a.compare("une", b))
#undef TW_OPERATOR

#define TW_OPERATOR(symbol, opcode)                                                  \
  inline Term operator symbol(Term a, Term b) { return a.apply(Opcode::opcode, b); } \
  inline Term operator symbol(Term a, int64_t b) { return a symbol a.integer(b); }
TW_OPERATOR(&, And)
TW_OPERATOR(|, Or)
TW_OPERATOR(^, Xor)
TW_OPERATOR(<<, Shl)
TW_OPERATOR(>>, ShrU)
#undef TW_OPERATOR

/// A compare-and-swap of the lanes in `mask`, of which there must be one. Ours has no mask, so the other
/// lanes go to the address of such a lane, and swap a value for itself. They give what they expected.
Term swap_where(Term mask, Value* pointers, Value* expected, Value* values, const Attributes& attributes);

/// The elements of a strided array at the product of some indices.
struct Box {
  Value* pointers = nullptr;
  Value* mask = nullptr;  ///< Holds where each index is at least 0 and below its extent.
};

struct BoxAxis {
  Value* indices = nullptr;  ///< A vector of i64.
  Value* stride = nullptr;   ///< These two are i64.
  Value* extent = nullptr;
};

Box access_box(Builder& builder, Value* base, const std::vector<BoxAxis>& axes);
/// The i64 indices `start`, `start` + 1, and so on.
Term count_from(Term start, int64_t count);

}  // namespace tilewright::tileir
