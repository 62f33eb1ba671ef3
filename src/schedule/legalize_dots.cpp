#include "schedule/legalize_dots.h"

#include "ir/builder.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

Value* cast_to(Builder& builder, Value* value, Scalar scalar) {
  const Type type = value->type.with_scalar(scalar);
  return is_zero(*value) ? builder.zero(type) : builder.value(Opcode::FCast, {value}, type);
}

/// The nearest tf32 to each element, and what that leaves.
std::pair<Value*, Value*> split_tf32(Builder& builder, Value* value) {
  const Type words = value->type.with_scalar(Scalar::I32);
  Value* bits = builder.value(Opcode::Bitcast, {value}, words);
  bits = builder.binary(Opcode::And, builder.binary(Opcode::Add, bits, builder.integer(words, 0x1000)),
                        builder.integer(words, ~0x1FFF));
  // Rounding must not carry out of the greatest finite numbers, nor out of a NaN.
  Value* ordinary = builder.value(
      Opcode::FCmp, {builder.value(Opcode::FAbs, {value}, value->type), builder.real(value->type, 0x1p127)},
      value->type.with_scalar(Scalar::I1), {{"predicate", "olt"}});
  Value* high = builder.value(
      Opcode::Select, {ordinary, builder.value(Opcode::Bitcast, {bits}, value->type), value}, value->type);
  return {high, builder.binary(Opcode::FSub, value, high)};
}

// Three tf32 products, the small ones first. They are NaN where a factor is infinite, and then do not count.
void expand_tf32x3(Op& dot) {
  Builder builder = Builder::before(dot);
  const Type& type = dot.result()->type;
  const auto [a, a_rest] = split_tf32(builder, dot.operands[0]);
  const auto [b, b_rest] = split_tf32(builder, dot.operands[1]);
  dot.attributes["precision"] = std::string("tf32");
  Value* small = builder.value(Opcode::Dot, {a_rest, b, builder.zero(type)}, type, dot.attributes);
  small = builder.value(Opcode::Dot, {a, b_rest, small}, type, dot.attributes);
  Value* ordered =
      builder.value(Opcode::FCmp, {small, small}, type.with_scalar(Scalar::I1), {{"predicate", "ord"}});
  small = builder.value(Opcode::Select, {ordered, small, builder.zero(type)}, type);
  dot.operands = {a, b, small};
}

/// Lets `finish` turn what the dot gives into what its users get.
void after_dot(Op& dot, const std::function<Value*(Builder&, Value*)>& finish) {
  Builder builder = Builder::after(dot);
  const Type type = dot.operands[2]->type;
  Value* product = builder.value(Opcode::Dot, dot.operands, type, dot.attributes);
  Value* result = finish(builder, product);
  result->name = dot.result()->name;
  replace_uses(*dot.parent, {{dot.result(), result}});
  dot.erase();
}

void legalize(Op& dot, int sm) {
  Builder builder = Builder::before(dot);
  const Type& factor = dot.operands[0]->type;
  const Scalar sums = dot.result()->type.scalar;
  const int64_t depth = dot_shape(dot).depth;
  Value* addend = dot.operands[2];
  bool adds_apart = false;

  if (is_float(factor.scalar) && factor.element_bytes() == 1) {
    const int64_t imprecise = dot.attributes.contains("imprecise") ? dot.integer("imprecise") : INT64_MAX;
    if (sm < 89 || (sm == 90 && imprecise < depth)) {
      for (size_t i = 0; i < 2; ++i) dot.operands[i] = cast_to(builder, dot.operands[i], Scalar::F16);
    } else {
      adds_apart = sm == 90 && imprecise == depth && !is_zero(*addend);
    }
  }
  if (dot.attributes.contains("precision") && dot.text("precision") == "tf32x3") {
    expand_tf32x3(dot);
    adds_apart = !is_zero(*addend);
  } else if (adds_apart) {
    dot.operands[2] = builder.zero(addend->type);
  }
  const bool narrow = is_float(sums) && bits_of(sums) < 32;
  if (narrow) dot.operands[2] = cast_to(builder, dot.operands[2], Scalar::F32);
  if (!narrow && !adds_apart) return;
  after_dot(dot, [&](Builder& after, Value* product) {
    if (narrow) product = cast_to(after, product, sums);
    return adds_apart ? after.binary(Opcode::FAdd, addend, product) : product;
  });
}

}  // namespace

void legalize_dots(Kernel& kernel, int sm) {
  for (Op* op : all_ops(*kernel.body))
    if (op->opcode == Opcode::Dot) legalize(*op, sm);
}

}  // namespace tilewright
